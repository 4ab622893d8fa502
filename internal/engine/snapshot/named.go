package snapshot

import (
	"context"
	"slices"

	"github.com/waypost-mesh/waypost/internal/base/fanout"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
	"github.com/waypost-mesh/waypost/internal/mesh/route"
)

// maxNamed is for how many names entries are read one by one. For more, listings cost less.
const maxNamed = 64

// anyService names the intentions for every destination, which each snapshot has.
const anyService = "*"

// selectByName is [plan.Index.Select] without a listing of the kinds that grow with the
// cluster. ok is false if one is needed after all, is cheaper, or has been made.
func (r *Reader) selectByName(ctx context.Context, req Request, allocations map[string]plan.Allocations) (snap plan.Snapshot, ok bool) {
	names := req.Names(r.Record(req.Owner))
	if req.Job != nil { // a lint looks at the callers' own service defaults
		for _, d := range route.Dials(req.Job, req.Owner.Namespace) {
			names = append(names, d.Caller)
		}
	}
	// An earlier listing shows which entries may lead to those names.
	names = append(names, r.whole.Select(req.Request, allocations).Names...)
	for !slices.ContainsFunc(names, plan.Universal) && r.readByName(ctx, slices.Concat(names, []string{anyService})) {
		if _, err := r.extendRecords(ctx, names); err != nil || !r.Ledger.IsPart() {
			break // reading all of them says what is wrong, if anything
		}
		snap = r.index.Select(req.Request, allocations)
		if !slices.ContainsFunc(snap.Names, func(name string) bool { return plan.Universal(name) || !slices.Contains(names, name) }) {
			snap.Unlisted = true
			return snap, true
		}
		names = append(names, snap.Names...)
	}
	return plan.Snapshot{}, false
}

// unread returns, folded, the names whose entries have not been read since the ledger was.
func (r *Reader) unread(names []string) []string {
	var unread []string
	for _, name := range names {
		if name = entry.FoldName(name); name != "" && !r.named[name] {
			unread = append(unread, name)
		}
	}
	slices.Sort(unread)
	return slices.Compact(unread)
}

// readByName reads the entries that some names have of the [plan.UnlistedKinds]. It reports
// false if those kinds are better listed. That goes for a failed read too: Consul refuses a
// name that the token may not see, where a listing only leaves it out.
func (r *Reader) readByName(ctx context.Context, names []string) bool {
	var short, long []entry.Kind
	for _, kind := range plan.UnlistedKinds {
		switch _, listed := r.listed[kind]; {
		case r.Consul.HadFew(kind): // one listing costs less than a read for each name
			short = append(short, kind)
		case listed:
			return false
		default:
			long = append(long, kind)
		}
	}
	names = r.unread(names)
	if !r.Ledger.IsPart() || len(r.named)+len(names) > maxNamed || r.list(ctx, short) != nil {
		return false
	}
	var ids []entry.ID
	for _, name := range names {
		if !entry.Addressable(name) {
			return false
		}
		for _, kind := range long {
			if name != anyService || kind == entry.ServiceIntentions {
				ids = append(ids, entry.ID{Kind: kind, Name: name})
			}
		}
	}
	read, err := fanout.Fetch(ctx, ids, r.Consul.Entry)
	if err != nil {
		return false
	}
	for id, e := range read {
		r.index.SetNamed(id, e)
		r.everListed[id.Kind] = true
	}
	for _, name := range names {
		r.named[name] = true
	}
	return true
}

// Entries returns the content of the entries of some kinds that have one of the names, and perhaps of others.
func (r *Reader) Entries(ctx context.Context, kinds []entry.Kind, names []string) (map[entry.ID]entry.Fields, error) {
	if err := r.listUnless(ctx, kinds, r.readByName(ctx, names)); err != nil {
		return nil, err
	}
	return r.index.Entries(kinds), nil
}

// listUnless lists kinds, but not the [plan.UnlistedKinds] if byName is set.
func (r *Reader) listUnless(ctx context.Context, kinds []entry.Kind, byName bool) error {
	return r.list(ctx, slices.DeleteFunc(slices.Clone(kinds), func(kind entry.Kind) bool { return byName && slices.Contains(plan.UnlistedKinds, kind) }))
}
