package parse

import (
	"cmp"
	"slices"

	"github.com/tidwall/pretty"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/job/compile"
	"github.com/waypost-mesh/waypost/internal/job/stock"
	"github.com/waypost-mesh/waypost/internal/mesh/declaration"
)

func newInput(job *stock.Job, pos diag.Pos) compile.Input {
	return compile.Input{
		Job:       job,
		Connects:  map[*stock.Service]compile.Connect{},
		Upstreams: map[*stock.Upstream]compile.Destination{},
		Ingress:   map[*stock.IngressService]compile.Destination{},
		Positions: compile.Positions{
			Job:            pos,
			Groups:         map[*stock.Group]diag.Pos{},
			GroupMeta:      map[*stock.Group]diag.Pos{},
			Services:       map[*stock.Service]diag.Pos{},
			Upstreams:      map[*stock.Upstream]diag.Pos{},
			Mentions:       map[string][]diag.Pos{},
			ProxyConfig:    map[*stock.Service]map[string]diag.Pos{},
			UpstreamConfig: map[*stock.Upstream]map[string]diag.Pos{},
		},
	}
}

// assembly matches each block of a job with its additions and its source. It walks the job
// beside its twin, the same job with the carriers (see rewrite.go) still in it. Where there
// are no carriers, it uses [align].
type assembly struct {
	decoder
	input    compile.Input
	patterns []filePattern // from config_entry_files
	carriers map[string]*value
}

// assemble turns the parser's output for r into the next step's input.
func assemble(r *rewritten, output []byte) (*assembly, error) {
	if len(r.hosts) > 0 { // it is then read several times, and most of it is indentation
		output = pretty.Ugly(output)
	}
	twin, err := stock.Decode(output)
	if err != nil {
		return nil, err
	}
	a, job := new(assembly), twin
	if len(r.hosts) > 0 {
		u, err := r.unpack(output)
		if err != nil {
			return nil, err
		}
		job, err = stock.Decode(u.job)
		if err != nil {
			return nil, err
		}
		a.carriers, a.found = u.carriers, u.found
	}
	a.input = newInput(job, r.source.whole())
	for _, at := range compile.Mention.FindAllSubmatchIndex(r.source.text, -1) {
		variable := string(r.source.text[at[4]:at[5]])
		a.input.Positions.Mentions[variable] = append(a.input.Positions.Mentions[variable], r.source.pos(at[4]))
	}
	if n := r.source.root.find("job"); n != nil {
		a.job(n, twin)
	}
	return a, nil
}

func (a *assembly) job(n *node, twin *stock.Job) {
	a.input.Positions.Job = n.pos()
	a.input.Positions.Meta = n.find("meta").keyPos(declaration.MetaKey)
	if v := a.carriers[twin.Type]; v != nil {
		a.jobAdditions(v)
	}
	// Nomad makes a group of each task that has none, and lists those first.
	groups := a.input.Job.TaskGroups
	blocks := align(append(n.blocks("task"), n.blocks("group")...), groups, func(g *stock.Group) string { return g.Name })
	for i, g := range groups {
		a.group(blocks[i], g, twin.TaskGroups[i])
	}
}

func (a *assembly) jobAdditions(job *value) {
	for _, v := range job.values {
		switch v.name {
		case "selector":
			if s, sound := a.selector(v); sound {
				a.input.Selectors = append(a.input.Selectors, s)
			}
		case "config_entry":
			if e, sound := a.entry(v); sound {
				a.input.Entries = append(a.input.Entries, e)
			}
		case "config_entry_files":
			a.patterns = a.filePatterns(v)
		}
	}
}

func (a *assembly) group(n *node, g, twin *stock.Group) {
	tasks := n.blocks("task")
	if n != nil && n.place == inTask {
		tasks = []*node{n}
	}
	exact := a.services(n, g.Services, twin.Services)
	for i, task := range align(tasks, g.Tasks, func(t *stock.Task) string { return t.Name }) {
		exact = cmp.Or(a.services(task, g.Tasks[i].Services, twin.Tasks[i].Services), exact)
	}
	for ; exact != nil && exact.place != inJob; exact = exact.parent {
		n = exact
	}
	if n != nil {
		a.input.Positions.Groups[g] = n.pos()
		a.input.Positions.GroupMeta[g] = n.find("meta").keyPos(declaration.MetaKey)
	}
}

// services returns the source block of one of the services, if a carrier identifies it.
func (a *assembly) services(parent *node, services, twins []*stock.Service) (exact *node) {
	for i, n := range align(parent.blocks("service"), services, func(s *stock.Service) string { return s.Name }) {
		s := services[i]
		if v := a.carriers[twins[i].Name]; v != nil {
			n, exact = v.node, v.node
			if c, set := a.connect(v); set {
				a.input.Connects[s] = c
			}
		}
		if n == nil {
			continue
		}
		a.input.Positions.Services[s] = n.pos()
		a.input.Positions.ProxyConfig[s] = keysOf(slices.Concat(
			n.blocks("connect", "sidecar_service", "proxy", "config"), n.blocks("connect", "gateway", "proxy", "config")))
		a.upstreams(n.find("connect", "sidecar_service", "proxy"), s.Upstreams(), twins[i].Upstreams())
		a.listeners(s.Listeners(), twins[i].Listeners())
	}
	return exact
}

func (a *assembly) upstreams(proxy *node, upstreams, twins []*stock.Upstream) {
	for i, n := range align(proxy.blocks("upstreams"), upstreams, func(u *stock.Upstream) string { return u.DestinationName }) {
		u := upstreams[i]
		if v := a.carriers[twins[i].DestinationName]; v != nil {
			n = v.node
			if d, set := a.destination(v); set {
				a.input.Upstreams[u] = d
			}
		}
		if n == nil {
			continue
		}
		a.input.Positions.Upstreams[u] = n.pos()
		a.input.Positions.UpstreamConfig[u] = keysOf(n.blocks("config"))
	}
}

func (a *assembly) listeners(listeners, twins []*stock.Listener) {
	for i, l := range listeners {
		for j, s := range l.Services {
			if v := a.carriers[twins[i].Services[j].Name]; v != nil {
				if d, set := a.destination(v); set {
					a.input.Ingress[s] = d
				}
			}
		}
	}
}
