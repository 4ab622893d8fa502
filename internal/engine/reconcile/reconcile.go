// Package reconcile brings Consul's config entries in step with what jobs declare.
// It is the one write path: `waypost run`, `stop`, `sync` and the controller all
// use it, by calling [Begin], [Pass.Reconcile] and [Pass.End].
//
// Begin takes a lock that all Waypost processes of a Consul federation share. A run
// locks only its job and the names of its entries, which is a [Scope]. Begin also reads
// the ledger, which has a record for each job of the values that Waypost wrote for it.
// If a plan needs more than its scope, [InScope] begins again with a wider one.
//
// A job claims fields of entries: a selector, for one, claims a subset with a filter in
// its service's resolver. Reconcile takes each job through three steps:
//
//  1. Snapshot: read the entries and records that the job can affect.
//  2. Plan: work out the changes, and check that they can be made.
//  3. Apply: record the old and the new values, write the entries one by one, and
//     commit, which drops the old values from the record.
//
// Consul cannot change several entries at once. So when a write fails, apply puts
// back the earlier ones. If it cannot, or the process dies, the record still has
// both values, and the job's next pass finishes the change or undoes it.
package reconcile

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/waypost-mesh/waypost/internal/base/fanout"
	"github.com/waypost-mesh/waypost/internal/engine/apply"
	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
	"github.com/waypost-mesh/waypost/internal/engine/snapshot"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// Result is what came of one request.
type Result struct {
	Plan plan.Plan // as written, if Err is nil; after a conflict, Plan.Found has the details
	Err  error

	// Transaction is set if the job is about to be submitted to Nomad. Its entries
	// are then written but not committed. The caller commits if Nomad takes the job,
	// rolls back if Nomad refuses it, and does neither if it cannot tell.
	Transaction *apply.Transaction
}

// task is a request on its way to its result.
type task struct {
	request       snapshot.Request
	result        *Result
	writeAttempts int
	alone         bool // its plan must not be merged with others

	transaction *apply.Transaction // of its plan in this round, once writing has begun
}

// maxAttempts limits the writes for a job whose plan someone else's edits keep outdating.
const maxAttempts = 3

// Reconcile carries out requests, and returns a result for each, in their order.
// One job's failure holds up no other.
//
// It works in rounds. Jobs that have no entry in common are written side by side
// in one round. Jobs with the same upstream service share one write to its resolver if
// they are all new, or have all stopped. Any other job waits for a later round, and is
// planned from what the earlier ones wrote. A round's first job never waits.
func (p *Pass) Reconcile(ctx context.Context, requests ...snapshot.Request) []Result {
	results := make([]Result, len(requests))
	var waiting []*task
	for i, req := range requests {
		// A narrow snapshot is cheaper: it avoids listing all entries, and one job, the sample,
		// stands for all that have the same claims. The planner says if it needs the whole.
		req.Narrow = true
		waiting = append(waiting, &task{request: req, result: &results[i]})
	}
	sortStoppedJobs(waiting)

	for len(waiting) > 0 {
		if err := p.rereadIfOutdated(ctx); err != nil { // also if the lock is lost
			for _, t := range waiting {
				t.result.Err = errors.Join(t.result.Err, err)
			}
			break
		}
		round := newRound()
		var postponed []*task
		for _, t := range waiting {
			if mustWait := p.planTask(ctx, t, round); mustWait {
				postponed = append(postponed, t)
			}
		}
		retries := p.writeRound(ctx, round)
		waiting = slices.Concat(retries, postponed)
	}
	return results
}

// planTask takes a task's snapshot and plans it. If that gives something to write,
// it adds the task to the round. mustWait says that the task overlaps with the round.
func (p *Pass) planTask(ctx context.Context, t *task, round *round) (mustWait bool) {
	req, record := t.request, p.reader.Record(t.request.Owner)
	merging := mergingOf(t, record) // which shared write it may join, if any

	if round.overlaps(req.Names(record), merging) { // a cheap check, before the snapshot
		return true
	}
	if merging == withRemovals && round.keepers[req.Owner] { // another removal relies on this job's claims
		return true
	}

	snap, err := p.reader.Snapshot(ctx, req)
	if err != nil {
		*t.result = Result{Err: err}
		return false
	}
	if merging == withRemovals && !snap.Sampled() {
		merging = unmerged
	}
	if round.overlaps(snap.Names, merging) {
		return true
	}

	changes := plan.Make(req.Request, snap)
	if changes.NeedsWhole {
		t.request.Narrow = false
		return p.planTask(ctx, t, round)
	}
	if err := p.scope.check(snap, changes); err != nil { // InScope then tries again with more of the lock
		*t.result = Result{Err: err}
		return false
	}
	*t.result, t.transaction = Result{Plan: changes}, nil

	// A job that is about to be submitted gets its warnings and its transaction
	// even if there is nothing to write.
	if changes.Empty() && !changes.Found.HasErrors() && req.Stage != plan.Submitting {
		return false
	}
	if err := p.reader.CheckRights(ctx, changes, snapshot.ToWrite); err != nil {
		*t.result = Result{Err: err}
		return false
	}
	t.result.Err = p.checkPlan(ctx, req, changes)
	if t.result.Err != nil {
		return false
	}
	added := round.tryAdd(t, snap, merging)
	return !added
}

// checkPlan returns a plan's conflicts, or an error if Consul cannot evaluate its
// filters. Otherwise it shows the warnings, so that they come before any write.
func (p *Pass) checkPlan(ctx context.Context, req snapshot.Request, changes plan.Plan) error {
	if err := changes.Found.Err(); err != nil {
		return err
	}
	_, warnings, err := p.reader.Lint(ctx, req, changes)
	if err == nil {
		p.observer.Found(warnings)
	}
	return err
}

// writeRound applies a round's plans side by side, and returns the tasks to try again.
func (p *Pass) writeRound(ctx context.Context, round *round) (retries []*task) {
	tasks := slices.Concat(round.tasks[withAdditions], round.tasks[withRemovals], round.tasks[unmerged])
	for _, t := range tasks {
		if t.result.Plan.ChangesLedger() { // records are keyed by the Nomad region's ID
			t.result.Err = p.StoreIdentity(ctx)
		}
	}
	retries = slices.Concat(p.writeMerged(ctx, round.tasks[withAdditions]), p.writeMerged(ctx, round.tasks[withRemovals]))

	var group errgroup.Group
	group.SetLimit(fanout.Width)
	for _, t := range tasks {
		if t.result.Err == nil {
			group.Go(func() error {
				t.result.Err = p.write(ctx, t)
				return nil // each task has its own error
			})
		}
	}
	_ = group.Wait()

	entries, records := map[entry.ID]*entry.Entry{}, []ledger.Record{}
	for _, t := range tasks {
		t.writeAttempts++
		if t.result.Err == nil {
			maps.Copy(entries, t.transaction.Entries())
			// A plan writes records before and after its entries, the second time only if they differ.
			records = append(append(records, t.result.Plan.RecordsBefore...), t.result.Plan.RecordsAfter...)
			continue
		}
		p.outdated = true // so the next round reads Consul again
		_, editedMeanwhile := errors.AsType[plan.StaleError](t.result.Err)
		queued := slices.Contains(retries, t) // by a merged write that failed
		if editedMeanwhile && t.writeAttempts < maxAttempts && !queued {
			retries = append(retries, t)
		}
	}
	p.reader.Update(entries, records)
	return retries
}

// writeMerged adds or removes the subsets of several tasks with one write to each resolver. If
// that fails it returns the tasks, to try each alone and find out whose fault it was.
func (p *Pass) writeMerged(ctx context.Context, tasks []*task) (retries []*task) {
	if len(tasks) < 2 || slices.ContainsFunc(tasks, func(t *task) bool { return t.result.Err != nil }) {
		return nil
	}
	var plans []plan.Plan
	for _, t := range tasks {
		plans = append(plans, t.result.Plan)
	}
	transactions, err := apply.WriteMerged(ctx, p.reader.Consul, p.lock, plans)
	for i, t := range tasks {
		if err == nil {
			t.transaction = transactions[i]
		} else {
			t.result.Err, t.alone, retries = err, true, append(retries, t)
		}
	}
	return retries
}

// write applies a task's plan, and commits it unless Nomad has yet to take the job.
func (p *Pass) write(ctx context.Context, t *task) (err error) {
	if t.transaction == nil {
		t.transaction, err = apply.Write(ctx, p.reader.Consul, p.lock, t.result.Plan)
	} else {
		err = t.transaction.WriteRest(ctx) // writeMerged has written the shared resolvers
	}
	if err != nil {
		return err
	}
	if t.request.Stage == plan.Submitting {
		t.result.Transaction = t.transaction
		return nil
	}
	return t.transaction.Commit()
}
