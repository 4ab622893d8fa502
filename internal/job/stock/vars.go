package stock

import (
	"cmp"
	"maps"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// variable matches what Nomad's client replaces at run time.
var variable = regexp.MustCompile(`\$\{[a-zA-Z0-9_.-]+\}`)

// Vars are run-time variables with their values.
type Vars map[string]string

// Expand replaces the variables that v has, and returns the names of the rest,
// which it leaves as they are.
func (v Vars) Expand(text string) (expanded string, unknown []string) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	expanded = variable.ReplaceAllStringFunc(text, func(ref string) string {
		name := ref[2 : len(ref)-1]
		if value, ok := v[name]; ok {
			return value
		}
		unknown = append(unknown, name)
		return ref
	})
	return expanded, unknown
}

// CleanName returns the spelling that Nomad gives a variable in a task's
// environment: underscores for all but letters, digits and dots.
func CleanName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '.' || r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			return r
		}
		return '_'
	}, name)
}

// Vars returns the run-time variables whose values are the same for every
// allocation of g, or of the whole job if g is nil. namespace is where the job
// goes if it names none.
func (j *Job) Vars(g *Group, namespace string) Vars {
	vars := Vars{"NOMAD_NAMESPACE": cmp.Or(j.Namespace, namespace, "default")}
	if !j.Launches() { // each child has its own name
		vars["NOMAD_JOB_ID"] = j.ID
		vars["NOMAD_JOB_NAME"] = j.DisplayName()
	}
	meta := map[string]string{}
	maps.Copy(meta, j.Meta)
	if g != nil {
		vars["NOMAD_GROUP_NAME"] = g.Name
		maps.Copy(meta, g.Meta)
	}
	names := maps.Clone(vars)
	for key, value := range meta {
		if value, unknown := names.Expand(value); len(unknown) == 0 {
			for _, spelling := range []string{key, strings.ToUpper(key)} {
				vars["NOMAD_META_"+spelling] = value
				vars["NOMAD_META_"+CleanName(spelling)] = value
			}
		}
	}
	return vars
}

// DeclaredName returns a group service's name as the server stores it, with
// the default and the server's own placeholders filled in. Run-time variables
// remain; see [Job.Vars].
func (j *Job) DeclaredName(g *Group, s *Service) string {
	base := j.DisplayName() + "-" + g.Name
	name, _ := Vars{"JOB": j.DisplayName(), "TASKGROUP": g.Name, "TASK": "group", "BASE": base + "-group"}.Expand(cmp.Or(s.Name, base))
	return name
}

// ServiceName returns the name that Consul will see for a group service, and
// the variables in it that only a running allocation knows.
func (j *Job) ServiceName(g *Group, s *Service, namespace string) (name string, unknown []string) {
	return j.Vars(g, namespace).Expand(j.DeclaredName(g, s))
}

// TaskVars is [Job.Vars] for the services of one task, which also see its name
// and its meta.
func (j *Job) TaskVars(g *Group, t *Task, namespace string) Vars {
	combined := Group{Name: g.Name, Meta: map[string]string{}}
	maps.Copy(combined.Meta, g.Meta)
	maps.Copy(combined.Meta, t.Meta)
	vars := j.Vars(&combined, namespace)
	vars["NOMAD_TASK_NAME"] = t.Name
	return vars
}

// DeclaredTaskName is [Job.DeclaredName] for a service of a task.
func (j *Job) DeclaredTaskName(g *Group, t *Task, s *Service) string {
	base := j.DisplayName() + "-" + g.Name + "-" + t.Name
	name, _ := Vars{"JOB": j.DisplayName(), "TASKGROUP": g.Name, "TASK": t.Name, "BASE": base}.Expand(cmp.Or(s.Name, base))
	return name
}
