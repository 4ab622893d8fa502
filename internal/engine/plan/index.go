package plan

import (
	"maps"
	"slices"
	"sync"

	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// Index is all entries and ledger records, indexed by the names that they
// mention. It selects the part that can bear on one job, so that the time to plan
// follows the size of that part and not of the cluster. The zero value is
// empty. It is not safe for concurrent use.
type Index struct {
	entries map[entry.ID]entry.Entry
	records map[ledger.Owner]ledger.Record

	recordNames nameIndex[ledger.Owner]

	// Both are for [Index.entryNames]. A command's last writes are never looked up, so
	// entries are indexed only then.
	indexed   nameIndex[entry.ID]
	unindexed []entry.ID

	// Worked out when first needed, and forgotten on a change.
	callers map[string]*callers
	uses    map[ledger.Owner]map[string]use
}

// nameIndex relates keys and folded names in both directions.
type nameIndex[K comparable] struct {
	names map[K][]string
	keys  map[string]map[K]bool
}

func (x *nameIndex[K]) set(key K, names []string) {
	if slices.Equal(x.names[key], names) {
		return
	}
	if x.names == nil {
		x.names, x.keys = map[K][]string{}, map[string]map[K]bool{}
	}
	for _, name := range x.names[key] {
		delete(x.keys[name], key)
		if len(x.keys[name]) == 0 {
			delete(x.keys, name)
		}
	}
	delete(x.names, key)
	for _, name := range names {
		if x.keys[name] == nil {
			x.keys[name] = map[K]bool{}
		}
		x.keys[name][key], x.names[key] = true, names
	}
}

func (x *nameIndex[K]) under(name string) map[K]bool { return x.keys[name] }

// SetEntries replaces all entries of a kind.
func (x *Index) SetEntries(kind entry.Kind, entries []entry.Entry) {
	listed := make(map[entry.ID]bool, len(entries))
	for i, e := range entries {
		listed[e.ID] = true
		if e.Index == 0 || e.Index != x.entries[e.ID].Index {
			x.SetEntry(e.ID, &entries[i])
		}
	}
	for id := range x.entries {
		if id.Kind == kind && !listed[id] {
			x.SetEntry(id, nil)
		}
	}
}

// SetEntry replaces one entry, or removes it if e is nil.
func (x *Index) SetEntry(id entry.ID, e *entry.Entry) {
	x.callers, x.unindexed = nil, append(x.unindexed, id)
	if e == nil {
		delete(x.entries, id)
		return
	}
	if x.entries == nil {
		x.entries = map[entry.ID]entry.Entry{}
	}
	x.entries[id] = *e
}

func (x *Index) entryNames() *nameIndex[entry.ID] {
	for _, id := range x.unindexed {
		var names []string
		if e, exists := x.entries[id]; exists {
			names = NamesInEntry(e)
		}
		x.indexed.set(id, names)
	}
	x.unindexed = nil
	return &x.indexed
}

// SetNamed replaces the entry that has an ID in any spelling, or removes it if e is nil.
func (x *Index) SetNamed(id entry.ID, e *entry.Entry) {
	for known := range x.entryNames().under(entry.FoldName(id.Name)) {
		if known.Same(id) && (e == nil || known != e.ID) {
			x.SetEntry(known, nil)
		}
	}
	if e != nil && (e.Index == 0 || e.Index != x.entries[e.ID].Index) {
		x.SetEntry(e.ID, e)
	}
}

// SetLedger replaces all records.
func (x *Index) SetLedger(records []ledger.Record) {
	earlier := x.records
	x.records = make(map[ledger.Owner]ledger.Record, len(records))
	for _, r := range records {
		if was, known := earlier[r.Owner]; known && ledger.Equal(was, r) {
			x.records[r.Owner] = was // and its names are indexed
		} else {
			x.SetRecord(r)
		}
	}
	for owner := range earlier {
		if _, stays := x.records[owner]; !stays {
			x.SetRecord(ledger.Record{Owner: owner})
		}
	}
}

// SetRecord replaces one record, or removes it if it is empty. It must come
// after [Index.SetLedger].
func (x *Index) SetRecord(r ledger.Record) {
	x.records[r.Owner], x.callers = r, nil
	delete(x.uses, r.Owner)
	if r.Empty() {
		delete(x.records, r.Owner)
	}
	x.recordNames.set(r.Owner, r.Names())
}

// Entry returns the content of the entry that is spelt just so, or nil.
func (x *Index) Entry(id entry.ID) entry.Fields {
	if e, exists := x.entries[id]; exists {
		return fieldsOf(e)
	}
	return nil
}

// Entries returns the content of those of some kinds.
func (x *Index) Entries(kinds []entry.Kind) map[entry.ID]entry.Fields {
	content := map[entry.ID]entry.Fields{}
	for id, e := range x.entries {
		if slices.Contains(kinds, id.Kind) {
			content[id] = e.Fields()
		}
	}
	return content
}

// Record returns an owner's record, which is empty if it has none.
func (x *Index) Record(owner ledger.Owner) ledger.Record {
	if r, ok := x.records[owner]; ok {
		return r
	}
	return ledger.Record{Owner: owner}
}

// Records returns all records.
func (x *Index) Records() []ledger.Record { return slices.Collect(maps.Values(x.records)) }

// NamesInEntry returns an entry's own name and those of the services that it refers to, folded.
func NamesInEntry(e entry.Entry) []string {
	names := []string{e.Name}
	for _, dep := range dependenciesOf(e.ID, e.Fields()) {
		names = append(names, dep.service)
	}
	return foldedSet(names)
}

// Names returns the names that the request or the job's record mentions, folded
// by [entry.FoldName]. A change to an entry of any other name does not change
// what the job needs, unless the entry is [Universal].
func (r Request) Names(own ledger.Record) []string {
	names := slices.Concat(r.Dials, r.Provides, own.Names(), ledger.Record{Declaration: r.Declaration}.Names())
	for _, e := range slices.Concat(r.Declaration.Entries, r.Gateways) {
		names = append(names, NamesInEntry(e)...)
	}
	return foldedSet(names)
}

// Universal reports whether an entry with this name may apply to every service.
func Universal(name string) bool { return name == proxyDefaultsName || name == wildcard }

// Select returns the entries and records that are linked to a request by any chain
// of names. Requests whose snapshots have no name in common can be carried out at
// the same time, unless one has a name that is [Universal].
//
// With [Request.Narrow], it leaves out most of the callers of a name that has many.
func (x *Index) Select(req Request, allocations map[string]Allocations) Snapshot {
	names := append(req.Names(x.Record(req.Owner)), namesIn(allocations).sorted()...)
	if slices.ContainsFunc(names, Universal) || req.Stage == Stopped && x.keepsGlobal() {
		return Snapshot{Names: append(names, wildcard), Entries: slices.Collect(maps.Values(x.entries)), Ledger: x.Records(), Allocations: allocations}
	}

	snap := Snapshot{Allocations: allocations, samples: map[string]sample{}}
	reached, entries, owners := map[string]bool{}, map[entry.ID]bool{}, map[ledger.Owner]bool{req.Owner: true}
	reach := func(more ...string) {
		for _, name := range more {
			if !reached[name] {
				reached[name], names = true, append(names, name)
			}
		}
	}
	first := names
	names = nil
	reach(first...)
	declared := map[string][]string{} // links in the records seen so far, whose entries may not be there yet
	link := func(r ledger.Record) {
		for name, s := range r.Virtuals() {
			service := entry.FoldName(s.Service)
			declared[name], declared[service] = append(declared[name], service), append(declared[service], name)
		}
		for _, e := range r.Declaration.Entries {
			if e.Kind == entry.ServiceRouter { // the only kind that is written on another job's behalf
				name := entry.FoldName(e.Name)
				declared[name] = append(declared[name], NamesInEntry(e)...)
			}
		}
	}
	sampler := sync.OnceValue(func() sampler { return x.newSampler(req, allocations) })
	for i := 0; i < len(names); i++ { // names grows
		ids, jobs := maps.Keys(x.entryNames().under(names[i])), maps.Keys(x.recordNames.under(names[i]))
		if req.Narrow && x.callersOf(names[i]) != nil {
			if taken, ok := sampler().take(names[i]); ok {
				snap.samples[names[i]], ids, jobs = taken, slices.Values(taken.otherEntries), slices.Values(taken.otherJobs)
				reach(taken.names...)
			}
		}
		for id := range ids {
			if !entries[id] {
				entries[id] = true
				reach(x.entryNames().names[id]...)
			}
		}
		for owner := range jobs {
			if !owners[owner] {
				owners[owner] = true
				link(x.records[owner])
			}
		}
		reach(declared[names[i]]...)
	}
	for _, taken := range snap.samples {
		for _, job := range taken.jobs {
			owners[job] = true
		}
	}
	entries[proxyDefaults], entries[wildcardIntentions] = true, true
	for id := range entries {
		if e, ok := x.entries[id]; ok {
			snap.Entries = append(snap.Entries, e)
		}
	}
	for owner := range owners {
		if r, ok := x.records[owner]; ok {
			snap.Ledger = append(snap.Ledger, r)
		}
	}
	snap.Names = names
	return snap
}

// keepsGlobal reports whether a field of the proxy defaults is waiting for its
// last user to go, who may be anyone.
func (x *Index) keepsGlobal() bool {
	for owner := range x.recordNames.under(proxyDefaultsName) {
		if slices.ContainsFunc(x.records[owner].Owned, func(f ledger.OwnedField) bool { return f.Kept && f.ID() == proxyDefaults }) {
			return true
		}
	}
	return false
}
