package controller

import (
	"context"
	"time"

	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// Each watch is a blocking query, and leaves what it learns in the queue.

// watchPause is the least time between two watches of Consul; a longer list adds to it.
// Repairing drift is not urgent, and each answer lists a whole kind, which would compete with
// the writes that caused it.
const watchPause = 500 * time.Millisecond

func (l *loop) watchLedger(ctx context.Context) {
	var index uint64
	repeat(ctx, l.health, "the ledger", func(ctx context.Context) error {
		next, err := l.Consul.KeysIndex(ctx, ledger.OwnersPrefix, index)
		if err == nil && next != index {
			l.queue.add(func(e *events) { e.ledger = true })
			sleep(ctx, watchPause)
		}
		index = next
		return err
	})
}

func (l *loop) watchEntries(ctx context.Context, kind entry.Kind) {
	var known map[string]uint64
	var index, reportedEdits uint64
	repeat(ctx, l.health, string(kind)+" entries", func(ctx context.Context) error {
		edits := l.burst.edits.Load()
		listed, next, err := l.Consul.EntryIndexes(ctx, kind, index)
		index = next
		if err != nil {
			return err
		}
		l.queue.add(func(e *events) {
			// The watch starts after the pass that first read this kind, and
			// cannot tell what happened in between.
			e.everything = e.everything || known == nil
			e.edited = e.edited || edits != reportedEdits
			e.listings.entries[kind] = listed
			for name, is := range listed {
				if known[name] != is {
					e.names[entry.FoldName(name)] = true
				}
			}
			for name := range known {
				if _, still := listed[name]; !still {
					e.names[entry.FoldName(name)] = true
				}
			}
		})
		known, reportedEdits = listed, edits
		l.burst.wait(ctx, watchPause+time.Duration(len(listed))*time.Millisecond, func() bool { return l.burst.edits.Load() == edits })
		return nil
	})
}
