package deploy

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/waypost-mesh/waypost/internal/consul"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/entry"
	"github.com/waypost-mesh/waypost/internal/fanout"
	"github.com/waypost-mesh/waypost/internal/ledger"
	"github.com/waypost-mesh/waypost/internal/ledger/store"
	"github.com/waypost-mesh/waypost/internal/plan"
)

// writer carries out one plan under the lock, and can take it back.
type writer struct {
	consul *consul.Client
	lock   *store.Lock
	plan   planned

	recorded bool // the plan's Ahead is in the ledger already

	mu      sync.Mutex
	live    map[entry.ID]*entry.Entry // as last seen, by the plan or by a write; nil for none
	touched map[entry.ID]bool         // their index in live is out of date
	undo    [][]plan.Change           // by wave
}

func newWriter(client *consul.Client, lock *store.Lock, p planned) *writer {
	return &writer{consul: client, lock: lock, plan: p, live: byID(p.cluster.Entries), touched: map[entry.ID]bool{}}
}

func byID(entries []entry.Entry) map[entry.ID]*entry.Entry {
	index := make(map[entry.ID]*entry.Entry, len(entries))
	for i, e := range entries {
		index[e.ID] = &entries[i]
	}
	return index
}

// carryOut writes the plan and calls then, if there is one. If either fails it
// puts the entries back, unless the error is an unknownOutcome.
func (w *writer) carryOut(ctx context.Context, then func() error) error {
	err := w.apply(ctx)
	if err == nil && then != nil {
		if err = context.Cause(w.lock.Context()); err == nil {
			err = then()
		}
	}
	if _, unknown := errors.AsType[unknownOutcome](err); unknown && len(w.plan.Ahead) > 0 {
		return errors.Join(err, w.unfinished("They stay, since Nomad may have taken the job"))
	}
	if err != nil {
		return w.rollBack(err)
	}
	if err := w.lock.Write(w.plan.Final); err != nil {
		return errors.Join(err, w.unfinished("The ledger could not be closed after them"))
	}
	return nil
}

// update tells world of what was written.
func (w *writer) update(world *plan.World) {
	for id := range w.touched {
		world.SetEntry(id, w.live[id])
	}
	for _, r := range slices.Concat(w.plan.Ahead, w.plan.Final) {
		world.SetRecord(r)
	}
}

// apply writes the ledger and then the entries. When ctx ends it starts no more
// writes, but sees those under way through.
func (w *writer) apply(ctx context.Context) error {
	secondaries, err := w.secondaries(ctx)
	if err != nil {
		return err
	}
	if !w.recorded {
		if err := w.lock.Write(w.plan.Ahead); err != nil {
			return err
		}
	}
	earlier := len(w.undo)
	for i, wave := range w.plan.Waves {
		w.undo = append(w.undo, nil)
		err := w.wave(ctx, wave, func(undo plan.Change) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.undo[earlier+i] = append(w.undo[earlier+i], undo)
		})
		if err == nil && i+1 == w.plan.LiftWaves {
			err = w.awaitLift(ctx, secondaries)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rollBack puts back what apply changed, and adds to cause what came of that.
func (w *writer) rollBack(cause error) error {
	var err error
	for _, wave := range slices.Backward(w.undo) {
		if err = w.wave(w.lock.Context(), wave, func(plan.Change) {}); err != nil {
			break
		}
	}
	if err == nil {
		err = w.lock.Write(w.earlierRecords())
	}
	if err != nil {
		return errors.Join(cause, w.unfinished("Putting them back failed: "+err.Error()))
	}
	changed := map[entry.ID]bool{}
	for _, c := range slices.Concat(w.undo...) {
		changed[c.ID()] = true
	}
	if len(changed) == 0 {
		return cause
	}
	return errors.Join(cause, codeUndone.Notef("%s had been changed by then. Consul is as it was before.", diag.Count(len(changed), "entry", "entries")))
}

func (w *writer) unfinished(why string) diag.Diagnostic {
	return codeUnfinished.Errorf("Changes were made to Consul's entries. %s. The ledger knows of them, so the next run or stop of job %q finishes or undoes them.",
		why, w.plan.request.Owner.Job)
}

// earlierRecords returns the records that the plan's Ahead replaced.
func (w *writer) earlierRecords() []ledger.Record {
	var records []ledger.Record
	for _, ahead := range w.plan.Ahead {
		records = append(records, w.plan.record(ahead.Owner))
	}
	return records
}

func (w *writer) wave(ctx context.Context, changes []plan.Change, record func(undo plan.Change)) error {
	return fanout.Each(ctx, changes, func(_ context.Context, c plan.Change) error { return w.write(c, record) })
}

// write makes one change with check-and-set. If someone else got there first,
// it applies the change to their version.
func (w *writer) write(c plan.Change, record func(undo plan.Change)) error {
	const attempts = 100
	ctx := w.lock.Context()
	var lost *plan.Change // undoes the last attempt, which Consul said came too late
	for attempt := range attempts {
		live, err := w.read(ctx, c.ID())
		if err != nil {
			return err
		}
		if live != nil && live.ID != c.ID() { // made since the plan, under the name in another case
			return plan.StaleError{Field: ledger.FieldOf(live.ID, ledger.Exists)}
		}
		next, err := c.Apply(live)
		if err != nil {
			return err
		}
		undo, differs := plan.Undo(c.ID(), live, next)
		if !differs {
			if lost != nil { // it had got through, and what came too late was its repeat
				record(*lost)
			}
			w.saw(c.ID(), live)
			return nil
		}
		won, err := w.consul.Swap(ctx, c.ID(), live, next)
		if won || err != nil && !consul.Declined(err) { // with no answer, it may have got through
			record(undo)
		}
		if won {
			w.saw(c.ID(), next)
		}
		if won || err != nil {
			return err
		}
		lost = &undo
		time.Sleep(rand.N(time.Duration(attempt+1) * time.Millisecond))
	}
	return fmt.Errorf("someone else changed %s before each of %d attempts to write it", c.ID(), attempts)
}

// read returns an entry as the plan saw it the first time, and afresh after that.
func (w *writer) read(ctx context.Context, id entry.ID) (*entry.Entry, error) {
	w.mu.Lock()
	live, stale := w.live[id], w.touched[id]
	w.touched[id] = true
	w.mu.Unlock()
	if stale || live != nil && live.Index == 0 {
		return w.consul.Entry(ctx, id)
	}
	return live, nil
}

// saw notes an entry's content. A write does not tell the new index.
func (w *writer) saw(id entry.ID, e *entry.Entry) {
	if e != nil {
		e = new(*e)
		e.Index = 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.live[id] = e
}
