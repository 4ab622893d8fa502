package compile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/job/stock"
)

var codeLostVariable = diag.Define("WP243", "Variable no longer names one upstream")

// provide puts vars into the env of each task of g. Nomad's own upstream
// variables are also visible where a task's env is not, so references there
// are replaced by the value.
func (c *compiler) provide(g *stock.Group, vars stock.Vars) {
	in := inliner(vars)
	in.values(g.Meta)
	for key, value := range c.Job.Meta {
		// Other groups may mean other upstreams by the same name.
		if _, masked := g.Meta[key]; !masked && in.text(value) != value {
			set(&g.Meta, key, in.text(value))
		}
	}
	for _, s := range g.Services {
		in.service(s)
	}
	for _, t := range g.Tasks {
		in.task(t)
		for name, value := range vars {
			if _, own := t.Env[name]; !own {
				set(&t.Env, name, value)
			}
		}
	}
}

// inliner replaces references to its variables by their values.
type inliner stock.Vars

func (in inliner) text(s string) string {
	expanded, _ := stock.Vars(in).Expand(s)
	return expanded
}

func (in inliner) fields(fields ...*string) {
	for _, field := range fields {
		*field = in.text(*field)
	}
}

func (in inliner) lists(lists ...[]string) {
	for _, list := range lists {
		for i := range list {
			list[i] = in.text(list[i])
		}
	}
}

func (in inliner) values(all ...map[string]string) {
	for _, m := range all {
		for key, value := range m {
			m[key] = in.text(value)
		}
	}
}

func (in inliner) config(config stock.Config) {
	for key, value := range config {
		config[key] = mapStrings(value, in.text)
	}
}

// task covers meta, which Nomad expands before env, and env itself, whose
// values it expands in no fixed order. It returns the variables as the task
// sees them: its own entry of the same name wins.
func (in inliner) task(t *stock.Task) inliner {
	in.values(t.Meta)
	own := inliner{}
	for name, value := range t.Env {
		if _, ours := in[name]; ours {
			own[name] = in.text(value)
		}
	}
	if len(own) > 0 {
		in = maps.Clone(in)
		maps.Copy(in, own)
	}
	in.values(t.Env)
	maps.Copy(t.Env, own)
	return in
}

func (in inliner) service(s *stock.Service) {
	in.fields(&s.Address)
	in.lists(s.Tags, s.CanaryTags)
	in.values(s.Meta, s.CanaryMeta, s.TaggedAddresses)
	for i := range s.Checks {
		check := &s.Checks[i]
		in.fields(&check.Name, &check.Command, &check.Path, &check.Body, &check.GRPCService, &check.TLSServerName)
		in.lists(check.Args)
		for _, values := range check.Header {
			in.lists(values)
		}
	}
	if s.Connect != nil && s.Connect.SidecarTask != nil {
		in.task(s.Connect.SidecarTask).config(s.Connect.SidecarTask.Config)
	}
	if s.Sidecar() != nil {
		in.lists(s.Sidecar().Tags)
	}
	if s.Proxy() != nil {
		in.fields(&s.Proxy().LocalServiceAddress)
	}
	in.config(s.ProxyConfig())
	for _, u := range s.Upstreams() {
		in.config(u.Config)
	}
}

// Mention matches one of Nomad's upstream variables, also in a template or a shell
// script. Its groups are any opening "${", the variable, and what follows its prefix.
var Mention = regexp.MustCompile(`(\$\{)?(` + upstreamPrefix + `(?:ADDR|IP|PORT)_([\w.-]*\w))`)

// mentionPos returns where a group has a variable, or else where the file first has it.
func (c *compiler) mentionPos(g *stock.Group, variable string) diag.Pos {
	all := c.Positions.Mentions[variable]
	if len(all) == 0 {
		return c.groupPos(g)
	}
	return all[max(0, slices.IndexFunc(all, func(pos diag.Pos) bool { return pos.Line >= c.groupPos(g).Line }))]
}

// checkLostVariables finds uses of the variables that a selection has taken away: those
// of a service that the group now selects from more than once, and those named after
// tags that no longer describe an upstream. Only ${...} in the group is surely a use.
func (c *compiler) checkLostVariables(g *stock.Group, names upstreamNames, dials []dial) {
	search := func(where string, part any, env map[string]string, sure bool) {
		text := jsonText(part)
		if !strings.Contains(text, upstreamPrefix) { // which is far quicker than the search
			return
		}
		for _, m := range Mention.FindAllStringSubmatch(text, -1) {
			braced, variable, suffix := m[1] != "", m[2], m[3]
			_, own := env[variable]
			switch meant := names.meantBy(suffix, dials); {
			case own:
			case names.lost[stock.CleanName(suffix)]:
				report := codeLostVariable.Warnf
				if sure && braced {
					report = codeLostVariable.Errorf
				}
				c.found.Add(report("%s uses %s, but group %q has several selections of that service and no plain upstream to it, so the variable is not set. "+
					"Put alias = %q on the one that is meant, or use the variables named after its tags.", where, variable, g.Name, suffix).At(c.groupPos(g)))
			case meant != nil:
				c.found.Add(codeLostVariable.Warnf("%s uses %s, which names nothing in group %q. Only a selection by tags alone gets variables named after its tags, and the one on port %d is %s. "+
					"Put alias = %q on the upstream that is meant.", where, variable, g.Name, meant.LocalBindPort, meant.selection.Filter, suffix).At(c.mentionPos(g, variable)))
			}
		}
	}
	search("The job's meta", c.Job.Meta, nil, false)
	search("The group's meta", g.Meta, nil, true)
	for _, s := range g.Services {
		search(fmt.Sprintf("Service %q", c.serviceName(g, s)), s, nil, true)
	}
	for _, t := range g.Tasks {
		written := *t // without the variables that Waypost provides, which may be thousands
		written.Env = maps.Clone(t.Env)
		maps.DeleteFunc(written.Env, func(name, value string) bool { return value != "" && names.vars[name] == value })
		search(fmt.Sprintf("Task %q", t.Name), written, t.Env, true)
	}
}
