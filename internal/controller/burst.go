package controller

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/waypost-mesh/waypost/internal/client/consul"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// maxPauses is how many of its usual pauses any work waits for a burst to end.
const maxPauses = 30

// burst follows submissions that come close together. Each changes the lists of jobs, entries and
// records, and listing those again would slow down the next submission, only to show what the
// controller did itself. So listings wait for the burst to end, unless someone else edits an entry.
type burst struct {
	passes atomic.Uint64 // for submissions, so far
	edits  atomic.Uint64 // how often someone else has changed entries between two of those

	index uint64 // Consul's for entries, after the last pass; only the loop uses it
}

// around runs a pass for submissions. An edit during the pass looks like one of its own
// writes, and is found when the burst ends.
func (b *burst) around(ctx context.Context, client *consul.Client, pass func() error) error {
	before, err := entriesIndex(ctx, client)
	if err != nil {
		return err
	}
	if before != b.index {
		b.edits.Add(1)
	}
	if err := pass(); err != nil {
		return err
	}
	b.passes.Add(1)
	b.index, err = entriesIndex(ctx, client)
	return err
}

// entriesIndex lists a kind that has at most one entry, since Consul has one index for all kinds.
func entriesIndex(ctx context.Context, client *consul.Client) (uint64, error) {
	_, index, err := client.EntryIndexes(ctx, entry.ProxyDefaults, 0)
	return index, err
}

// sleep waits for a pause, and for another as long as each has a submission and mayWait agrees.
func (b *burst) sleep(ctx context.Context, pause time.Duration, mayWait func() bool) {
	for range maxPauses {
		before := b.passes.Load()
		sleep(ctx, pause)
		if b.passes.Load() == before || !mayWait() {
			return
		}
	}
}
