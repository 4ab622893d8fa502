package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// Writes come in three phases:
//
//  1. Lift: take away the dependencies that would block a change of protocol.
//  2. Build: write what is claimed, each entry after those that it leads to.
//  3. Clear: remove what is released, in the opposite order.
//
// Most entries take part in one phase and are written once.

// lift returns the content that blocking entries have between the first two
// phases. Consul checks a whole chain on every write and takes one entry at a
// time, so no order changes the protocol at both ends of a dependency.
func lift(in *input, want desired) (lifted state, found diag.List) {
	lifted, built := state{}, state{}
	for id := range want.entries {
		if id.Kind == entry.ServiceDefaults || id.Kind == entry.ProxyDefaults { // only they set protocols
			built[id] = withReleased(want.decisions, id, in.before.state[id], always)
		}
	}
	mid := in.before.with(built)
	early := in.before.with(state{proxyDefaults: mid.state[proxyDefaults]}) // they are written first
	changes := func(service string) bool {
		was := in.before.protocol(service)
		return was != early.protocol(service) || was != mid.protocol(service)
	}
	inherits := func(service string) bool {
		return !in.before.has(in.defaultsOf(service)) && !mid.has(in.defaultsOf(service))
	}
	staysHTTP := func(service string) bool { return early.protocol(service).IsHTTP() && mid.protocol(service).IsHTTP() }
	blocks := func(dep dependency) bool {
		if dep.sameProtocol {
			// One write to the proxy defaults changes both ends together.
			together := inherits(dep.service) && inherits(dep.from.Name)
			return (changes(dep.service) || changes(dep.from.Name)) && !together
		}
		return changes(dep.service) && (dep.protocol != "" || dep.http && !staysHTTP(dep.service))
	}

	for id, dependencies := range in.before.dependencies {
		blocking := slices.DeleteFunc(slices.Clone(dependencies), func(dep dependency) bool { return !blocks(dep) })
		if len(blocking) == 0 {
			continue
		}
		// Intentions end up valid under both protocols, and a gap would change who
		// gets in. A resolver that is going keeps its subsets for now.
		if id.Kind == entry.ServiceIntentions || !want.graph.has(id) && id.Kind != entry.ServiceResolver {
			lifted[id] = want.after(id)
			continue
		}
		fields := maps.Clone(in.before.state[id])
		for _, dep := range blocking {
			if _, decided := want.fields[dep.from]; !decided || !isOurs(in, want.claims, dep.from) && !in.Adopt {
				found.Add(codeInTheWay.Errorf("The protocol of %q cannot change while %s leads to it, and that entry is not this job's to lift. Remove it, deploy, and put it back; or declare it in this job and run with -adopt.",
					dep.service, id).About(subjectOf(in, want, dep)))
			}
			delete(fields, dep.from.Path)
		}
		if len(fields) == 1 {
			delete(fields, ledger.Exists)
		}
		lifted[id] = fields
	}
	return lifted, found
}

// putBack returns the lifted entries that come back.
func putBack(want desired, lifted state) []entry.ID {
	var ids []entry.ID
	for id, fields := range lifted {
		if want.graph.has(id) && !maps.Equal(fields, want.after(id)) {
			ids = append(ids, id)
		}
	}
	return sortedIDs(ids)
}

func warnOfOutage(lifted []entry.ID) diag.Diagnostic {
	var names []string
	for _, id := range lifted {
		names = append(names, id.Name)
	}
	return CodeOutage.Warnf("Consul cannot change a protocol while entries lead to the service, so Waypost lifts its own, changes both sides and puts them back. New calls to %s fail in between, for a moment, or for a few seconds if secondary datacenters have to follow.",
		diag.Quote(sortedSet(names)))
}

// withReleased returns an entry's final content, plus those of its released
// fields that are in from and that should wait.
func withReleased(d decisions, id entry.ID, from entry.Fields, wait func(entry.Path) bool) entry.Fields {
	fields := entry.Fields{}
	maps.Copy(fields, d.after(id))
	for path, value := range from {
		if d.fields[ledger.FieldOf(id, path)].released && wait(path) {
			fields[path], fields[ledger.Exists] = value, present
		}
	}
	return fields
}

func always(entry.Path) bool { return true }

// step is a write with its place in a phase.
type step struct {
	Change
	rank int
}

func newStep(c Change, leads bool) step { return step{c, rankOf(c.Kind, leads)} }

// rankOf goes by kind. Among resolvers, one that leads to another service comes after the rest.
func rankOf(kind entry.Kind, leads bool) int {
	rank := 2 * entry.Rank(kind)
	if leads {
		rank++
	}
	return rank
}

// order returns the writes of the first phase, and those of the other two.
func order(in *input, want desired, lifted state) (first, rest [][]Change) {
	touched := maps.Clone(want.entries)
	maps.Copy(touched, lifted)
	usedBefore, usedAfter := in.before.subsetsUsedBy(touched), want.graph.subsetsUsedBy(touched)

	var lifts, builds, clears []step
	add := func(phase *[]step, id entry.ID, from, to entry.Fields, leads bool) {
		if c, ok := between(id, from, to); ok {
			*phase = append(*phase, newStep(c, leads))
		}
	}
	for id := range touched {
		from, final := in.before.state[id], want.after(id)
		if fields, ok := lifted[id]; ok {
			add(&lifts, id, from, fields, in.before.leads(id))
			from = fields
		}

		// What is only released waits for the last phase. Otherwise a release
		// goes with the other edits, unless something may still need the field.
		built := withReleased(want.decisions, id, from, always)
		if !maps.Equal(built, from) {
			built = withReleased(want.decisions, id, from, func(path entry.Path) bool {
				return path == pathProtocol || path == pathGlobalProtocol || len(usedBefore[id]) > 0 && isSubsetField(path)
			})
		}

		// Resolvers may lead to each other's subsets, so those come first and go last.
		if want.graph.leads(id) && len(usedAfter[id]) > 0 {
			early := withFields(from, built, usedAfter[id])
			add(&builds, id, from, early, false)
			from = early
		}
		add(&builds, id, from, built, want.graph.leads(id))
		if in.before.leads(id) && len(usedBefore[id]) > 0 {
			late := withFields(final, built, usedBefore[id])
			add(&clears, id, built, late, true)
			add(&clears, id, late, final, false)
			continue
		}
		add(&clears, id, built, final, in.before.leads(id))
	}
	// Only its redirect needs a new virtual name's defaults. So they are written while
	// Consul checks the subsets, which is slow if there are many.
	for i, s := range builds {
		if s.Kind == entry.ServiceDefaults && s.Action == Create && want.virtual.has(s.Name) {
			builds[i].rank = rankOf(entry.ServiceResolver, false)
		}
	}
	return group(lifts, -1), slices.Concat(group(builds, +1), group(clears, -1))
}

// withFields returns base, with those of the paths that it lacks taken from source.
func withFields(base, source entry.Fields, paths []entry.Path) entry.Fields {
	fields := entry.Fields{}
	maps.Copy(fields, base)
	for _, path := range paths {
		if fields[path] == entry.Absent && source[path] != entry.Absent {
			fields[path], fields[ledger.Exists] = source[path], present
		}
	}
	return fields
}

// leads reports whether id is a resolver that leads to another service.
func (g graph) leads(id entry.ID) bool {
	return id.Kind == entry.ServiceResolver && slices.ContainsFunc(g.dependencies[id], func(dep dependency) bool { return dep.sameProtocol })
}

// subsetsUsedBy returns, by resolver, the subsets that some other entries lead to.
func (g graph) subsetsUsedBy(entries state) map[entry.ID][]entry.Path {
	used := map[entry.ID][]entry.Path{}
	for id, dependencies := range g.dependencies {
		if entries[id] == nil {
			continue
		}
		for _, dep := range dependencies {
			if resolver := g.resolverOf(dep.service); dep.subset != "" && resolver != id {
				used[resolver] = append(used[resolver], subsetPath(dep.subset))
			}
		}
	}
	return used
}

func isSubsetField(path entry.Path) bool {
	keys := path.Keys()
	return len(keys) == 2 && (keys[0] == "Subsets" || keys[0] == "Failover" && keys[1] != wildcard)
}

// group sorts a phase's steps by rank, rising or falling, into one wave a rank.
func group(steps []step, direction int) [][]Change {
	slices.SortFunc(steps, func(a, b step) int {
		return cmp.Or(direction*cmp.Compare(a.rank, b.rank), a.ID().Compare(b.ID()))
	})
	var waves [][]Change
	for i, s := range steps {
		if i == 0 || s.rank != steps[i-1].rank {
			waves = append(waves, nil)
		}
		waves[len(waves)-1] = append(waves[len(waves)-1], s.Change)
	}
	return waves
}
