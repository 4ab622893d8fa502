package controller

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/waypost-mesh/waypost/internal/client/consul"
)

// maxPauses bounds the wait for a burst: a watch or a check waits at most this many times its own pause.
const maxPauses = 30

// burst follows submissions that come close together. Each changes the lists of jobs, entries and
// records, and listing those again would slow down the next submission, only to show what the
// controller did itself. So listings wait for the burst to end, unless someone else edits an entry.
// This type does that for the watches, and [schedule.awaitBurst] for checks.
type burst struct {
	passes atomic.Uint64 // how many passes have written submissions
	edits  atomic.Uint64 // how often entries changed between two of those, be it by a check's repair

	index uint64 // Consul's for entries, after the last pass; only the loop uses it
}

// count runs a pass for submissions, and counts it and any edit since the last. An edit during
// the pass looks like one of its own writes, and is found when the burst ends.
func (b *burst) count(ctx context.Context, client *consul.Client, pass func() error) error {
	before, err := client.EntriesIndex(ctx)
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
	b.index, err = client.EntriesIndex(ctx)
	return err
}

// wait sleeps for a pause, and for another as long as each has a submission and mayWait agrees.
func (b *burst) wait(ctx context.Context, pause time.Duration, mayWait func() bool) {
	for range maxPauses {
		before := b.passes.Load()
		sleep(ctx, pause)
		if b.passes.Load() == before || !mayWait() {
			return
		}
	}
}
