package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
	"github.com/waypost-mesh/waypost/internal/mesh/pattern"
	"github.com/waypost-mesh/waypost/internal/mesh/selector"
)

// Hundreds of jobs may select from one service, or share one virtual name. This file
// sorts them into those that are alike, of which sample.go gives a plan just one.

// use is what a record has to do with a name that only its plain selectors mention.
type use struct {
	service string // folded; it is the name itself, unless that is a virtual one

	// parts describes what the record declares and owns: for each subset of a service,
	// and under wholeName for the rest. Records with equal descriptions are alike there.
	parts map[string]string
}

// wholeName is the part of a name that is no subset.
const wholeName = ""

// isPlain reports whether a selector's claims follow from its declaration alone, and
// lead to no subset but its own and the one that it names.
func isPlain(name string, s selector.Selector) bool {
	namesSubset := func(f selector.Filter) bool { return f.Subset != "" }
	return !pattern.PerAllocation(name) && !s.IsPattern() && !s.IsLive() &&
		!slices.ContainsFunc(s.Legs(), func(leg selector.Selection) bool { return slices.ContainsFunc(leg.Fallback, namesSubset) })
}

// usesOf returns a record's uses, by folded name.
func usesOf(r ledger.Record) map[string]use {
	otherwise := nameSet{} // the names that something else mentions too
	otherwise.add(slices.AppendSeq(slices.Clone(r.Rewriting), maps.Keys(r.Declaration.Services))...)
	for _, e := range r.Declaration.Entries {
		otherwise.add(e.Name)
	}
	for _, id := range r.Gateways {
		otherwise.add(id.Name)
	}

	uses := map[string]use{}
	useOf := func(name, service string) use {
		if _, known := uses[name]; !known {
			uses[name] = use{service, map[string]string{wholeName: ""}}
		}
		if uses[name].service != service {
			otherwise.add(name)
		}
		return uses[name]
	}
	claimed := map[ledger.Field]bool{} // by folded name
	for name, v := range r.Virtuals() {
		if v.From != name {
			otherwise.add(name)
		}
	}
	written := r.Written()
	for _, name := range slices.Sorted(maps.Keys(written)) {
		s, service := written[name], entry.FoldName(written[name].Service)
		retained, isRetained := r.Retained[name]
		if !isPlain(name, s) || retained.ForOthers || name == service {
			otherwise.add(name, service)
			continue
		}
		useOf(name, service).parts[wholeName] = fmt.Sprintln(isRetained, entry.ValueOf(s))
		parts, resolver := useOf(service, service).parts, entry.ID{Kind: entry.ServiceResolver, Name: service}
		for _, leg := range s.Legs() {
			subset := leg.OwnSubsetName()
			parts[subset] += fmt.Sprintln(isRetained, "selects", entry.ValueOf(leg))
			if leg.Subset != "" || !s.Selects() {
				continue
			}
			parts[wholeName] = "has subsets"
			for _, path := range []entry.Path{ledger.Exists, subsetPath(subset), failoverPath(subset)} {
				claimed[ledger.FieldOf(resolver, path)] = true
			}
			for _, f := range leg.Fallback {
				parts[f.FallbackName()] += fmt.Sprintln(isRetained, "falls back to", entry.ValueOf(f))
				claimed[ledger.FieldOf(resolver, subsetPath(f.FallbackName()))] = true
			}
		}
	}

	for _, f := range r.Owned {
		name := entry.FoldName(f.Name)
		u, used := uses[name]
		if !used || f.Kept || len(f.Values) != 1 || u.service == name && !claimed[ledger.FieldOf(f.ID().Folded(), f.Path)] {
			otherwise.add(name)
			continue
		}
		part := wholeName
		if u.service == name {
			part = subsetIn(f.Path)
		}
		u.parts[part] += fmt.Sprintln("owns", f.Field, f.Values)
	}
	maps.DeleteFunc(uses, func(name string, _ use) bool { return otherwise.has(name) })
	return uses
}

// subsetIn returns the subset that a resolver's field is about, or wholeName.
func subsetIn(path entry.Path) string {
	if path == ledger.Exists || !isSubsetField(path) {
		return wholeName
	}
	return path.Keys()[1]
}

// callers sorts the records and entries that mention one name.
type callers struct {
	service string // that their uses all have

	// alike has the jobs with a use of the name, in order, by part and description.
	alike map[string]map[string][]ledger.Owner

	// leading has the virtual names that only lead to the service, and that nothing leads to.
	// They are listed under wholeName, and under each subset that they need.
	leading map[string][]string

	// The rest, which every snapshot has.
	otherJobs    []ledger.Owner
	otherEntries []entry.ID
	otherSubsets []string // that those own or need

	resolver entry.ID
	fields   entry.Fields // of the service's resolver
	rest     entry.Fields // those of them that no job in alike wrote
}

// fewCallers is as many as a plan may as well look at.
const fewCallers = 4

// callersOf returns those of a name, or nil if they are few or cannot be sorted.
func (x *Index) callersOf(name string) *callers {
	if len(x.recordNames.under(name)) <= fewCallers {
		return nil
	}
	if _, known := x.callers[name]; !known {
		if x.callers == nil {
			x.callers = map[string]*callers{}
		}
		x.callers[name] = x.sortCallers(name)
	}
	return x.callers[name]
}

func (x *Index) usesOf(job ledger.Owner) map[string]use {
	if _, known := x.uses[job]; !known {
		if x.uses == nil {
			x.uses = map[ledger.Owner]map[string]use{}
		}
		x.uses[job] = usesOf(x.Record(job))
	}
	return x.uses[job]
}

func (x *Index) sortCallers(name string) *callers {
	c := &callers{alike: map[string]map[string][]ledger.Owner{}, leading: map[string][]string{}}
	var jobs []ledger.Owner // those in alike
	for _, job := range slices.SortedFunc(maps.Keys(x.recordNames.under(name)), ledger.Owner.Compare) {
		u, plain := x.usesOf(job)[name]
		if !plain {
			c.otherJobs = append(c.otherJobs, job)
			continue
		}
		if c.service != "" && c.service != u.service {
			return nil
		}
		c.service, jobs = u.service, append(jobs, job)
		for part, description := range u.parts {
			if c.alike[part] == nil {
				c.alike[part] = map[string][]ledger.Owner{}
			}
			c.alike[part][description] = append(c.alike[part][description], job)
		}
	}
	if len(jobs) == 0 {
		return nil
	}
	if c.service != name {
		c.otherEntries = slices.Collect(maps.Keys(x.entryNames().under(name)))
		return c
	}

	x.sortEntries(c, jobs)
	if c.fields == nil { // the jobs decide how its name is spelt
		return nil
	}
	c.rest = maps.Clone(c.fields)
	for _, job := range jobs {
		for _, f := range x.records[job].Owned {
			if f.ID().Same(c.resolver) && f.Path != ledger.Exists && f.Values[0] == c.fields[f.Path] {
				delete(c.rest, f.Path)
			}
		}
	}
	for _, job := range c.otherJobs {
		for _, f := range x.records[job].Owned {
			if f.ID().Same(c.resolver) {
				c.otherSubsets = append(c.otherSubsets, subsetIn(f.Path))
			}
		}
	}
	return c
}

// sortEntries fills in the entries of a service's callers.
func (x *Index) sortEntries(c *callers, jobs []ledger.Owner) {
	leads := nameSet{}
	for _, job := range jobs {
		for _, name := range x.recordNames.names[job] {
			if name == c.service || leads[name] || x.usesOf(job)[name].service != c.service || !x.onlyLeadsTo(name, c.service) {
				continue
			}
			leads[name] = true
			for id := range x.entryNames().under(name) {
				for _, subset := range x.subsetsNeeded(id, c.service) {
					c.leading[subset] = append(c.leading[subset], name)
					c.leading[wholeName] = append(c.leading[wholeName], name)
				}
			}
		}
	}
	for id := range x.entryNames().under(c.service) {
		switch {
		case leads.has(id.Name):
			continue
		case id.Same(entry.ID{Kind: entry.ServiceResolver, Name: c.service}):
			c.resolver, c.fields = id, fieldsOf(x.entries[id])
		default:
			c.otherSubsets = append(c.otherSubsets, x.subsetsNeeded(id, c.service)...)
		}
		c.otherEntries = append(c.otherEntries, id)
	}
}

// subsetsNeeded returns those of a service that an entry leads to, with wholeName for the service itself.
func (x *Index) subsetsNeeded(id entry.ID, service string) (subsets []string) {
	for _, dep := range dependenciesOf(id, x.entries[id].Fields()) {
		if entry.SameName(dep.service, service) {
			subsets = append(subsets, dep.subset)
		}
	}
	return subsets
}

// onlyLeadsTo reports whether a virtual name links nothing to a service but its own jobs and entries.
func (x *Index) onlyLeadsTo(name, service string) bool {
	for id := range x.entryNames().under(name) {
		elsewhere := func(other string) bool { return other != name && other != service }
		if !entry.SameName(id.Name, name) || slices.ContainsFunc(x.entryNames().names[id], elsewhere) {
			return false
		}
	}
	for job := range x.recordNames.under(name) {
		if x.usesOf(job)[name].service != service {
			return false
		}
	}
	return true
}
