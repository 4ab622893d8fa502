package apply

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/waypost-mesh/waypost/internal/base/fanout"
	"github.com/waypost-mesh/waypost/internal/client/consul"
	"github.com/waypost-mesh/waypost/internal/client/request"
	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// writer changes entries with check-and-set.
type writer struct {
	consul *consul.Client
	locked context.Context          // ends when the lock is lost
	stored map[entry.ID]entry.Entry // as the plan saw them

	mu      sync.Mutex                // guards the rest
	tried   map[entry.ID]bool         // stored no longer has the index of these
	latest  map[entry.ID]*entry.Entry // after a write; nil for a deleted one
	inDoubt []string                  // the entries whose writes may yet take effect
}

func newWriter(locked context.Context, client *consul.Client, stored map[entry.ID]entry.Entry) *writer {
	return &writer{consul: client, locked: locked, stored: stored, tried: map[entry.ID]bool{}, latest: map[entry.ID]*entry.Entry{}}
}

// writeAll makes changes side by side. Even after an error, it returns the changes
// that undo those which took effect, or may have.
func (w *writer) writeAll(ctx context.Context, changes []plan.Change) (undo []plan.Change, err error) {
	// The largest takes longest, and must not be left to run alone at the end.
	bySize := slices.SortedStableFunc(slices.Values(changes), func(a, b plan.Change) int { return len(b.Edits) - len(a.Edits) })
	err = fanout.EachAtMost(ctx, consul.MaxSwaps, bySize, func(_ context.Context, c plan.Change) error {
		back, err := w.write(c)
		w.mu.Lock()
		defer w.mu.Unlock()
		if back != nil {
			undo = append(undo, *back)
		}
		if request.IsInDoubt(err) && back != nil {
			w.inDoubt = append(w.inDoubt, c.ID().String())
		}
		return err
	})
	return undo, err
}

// write makes one change. If someone else changed the entry first, it applies the
// change to their version. undo is nil if the entry is known to be untouched.
func (w *writer) write(c plan.Change) (undo *plan.Change, err error) {
	const attempts = 100
	for attempt := range attempts {
		live, err := w.read(c.ID())
		if err != nil {
			return nil, err
		}
		if live != nil && live.ID != c.ID() { // made since the plan, under the name in another case
			return nil, plan.StaleError{Field: ledger.FieldOf(live.ID, ledger.Exists)}
		}
		next, err := c.Apply(live)
		if err != nil {
			return nil, err
		}
		back, differs := plan.Undo(c.ID(), live, next)
		if !differs {
			w.remember(c.ID(), live)
			return nil, nil
		}
		switch won, err := w.consul.Swap(w.locked, c.ID(), live, next, c.IsIn); {
		case won:
			w.remember(c.ID(), next)
			return &back, nil
		case request.IsInDoubt(err):
			return &back, err
		case err != nil:
			return nil, err
		}
		time.Sleep(rand.N(time.Duration(attempt+1) * time.Millisecond))
	}
	return nil, fmt.Errorf("someone else changed %s before each of %d attempts to write it", c.ID(), attempts)
}

// read returns an entry as the plan saw it the first time, and afresh after that.
func (w *writer) read(id entry.ID) (*entry.Entry, error) {
	w.mu.Lock()
	again := w.tried[id]
	w.tried[id] = true
	w.mu.Unlock()
	switch stored, exists := w.stored[id]; {
	case again || exists && stored.Index == 0:
		return w.consul.Entry(w.locked, id)
	case exists:
		return &stored, nil
	default:
		return nil, nil
	}
}

// remember notes an entry's content without an index, since a write does not tell the new one.
func (w *writer) remember(id entry.ID, e *entry.Entry) {
	if e != nil {
		e = new(*e)
		e.Index = 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest[id] = e
}

func (w *writer) written() map[entry.ID]*entry.Entry {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.latest)
}

func (w *writer) unanswered() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.inDoubt)
}
