package controller

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/waypost-mesh/waypost/internal/base/fanout"
	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/controller/policy"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/jobstate"
	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
	"github.com/waypost-mesh/waypost/internal/engine/reconcile"
	"github.com/waypost-mesh/waypost/internal/engine/snapshot"
)

// Syncer brings Consul in step with jobs that are already in Nomad, many at a
// time and in any namespace. It is one pass of the controller, and all of
// `waypost sync`. It is not safe for concurrent use.
type Syncer struct {
	SyncOptions
	reader   *snapshot.Reader
	observer reconcile.Observer

	// jobs saves reading a job again when only entries have changed. Nothing is
	// ever written from it.
	jobs      map[nomad.JobRef]judgedJob
	idleSince map[nomad.JobRef]time.Time // of stopped jobs with no allocations
}

// SyncOptions say how far a [Syncer] goes.
type SyncOptions struct {
	Policy *policy.Policy // for declarations that no user has run; nil for the default
	Grace  time.Duration  // how long a stopped job keeps its claims after its allocations
	Adopt  bool
}

// judgedJob is a job with what the policy has against it.
type judgedJob struct {
	jobstate.Job
	forbidden diag.List
}

// NewSyncer returns a syncer for the reader's Nomad region.
func NewSyncer(reader *snapshot.Reader, observer reconcile.Observer, options SyncOptions) *Syncer {
	return &Syncer{options, reader, observer, map[nomad.JobRef]judgedJob{}, map[nomad.JobRef]time.Time{}}
}

// Sync checks jobs, and takes the lock only if one of them needs it.
func (s *Syncer) Sync(ctx context.Context, jobs []nomad.JobRef) ([]jobstate.Result, error) {
	if err := s.reader.Refresh(ctx, jobs...); err != nil {
		return nil, err
	}
	return s.syncFrom(ctx, s.reader, jobs, func() bool { return false })
}

// syncFrom is [Syncer.Sync] with a reader that has read the ledger. Once yield
// says yes, which it is asked every few jobs, the remaining ones get no result.
func (s *Syncer) syncFrom(ctx context.Context, reader *snapshot.Reader, jobs []nomad.JobRef, yield func() bool) ([]jobstate.Result, error) {
	var results []jobstate.Result
	var due []nomad.JobRef
	for few := range slices.Chunk(jobs, fanout.Width) {
		unread := slices.DeleteFunc(slices.Clone(few), func(job nomad.JobRef) bool { _, known := s.jobs[job]; return known })
		s.remember(s.reader.ReadJobs(ctx, unread))
		for _, job := range few {
			r := jobstate.Check(ctx, reader, s.current(reader, job))
			if r.State.Due() || r.Trouble() != nil && !r.Trouble().Same(r.Record.Trouble) {
				due = append(due, job)
			} else {
				results = append(results, r)
			}
		}
		if ctx.Err() != nil || yield() {
			break
		}
	}
	s.forgetPassing(results)
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}

	written, err := s.write(ctx, due, everything)
	return sorted(append(results, written...)), err
}

// extent says how much of what a job needs is written.
type extent int

const (
	everything extent = iota

	// urgent leaves a running job's old names for later if the cluster is large. Only a
	// listing of all entries shows whether they can go, and its new names should not wait for that.
	urgent
)

// write takes the lock, reads the jobs afresh and writes what they need. If Nomad
// is too slow to give all the jobs in one pass, others get the lock in between.
func (s *Syncer) write(ctx context.Context, jobs []nomad.JobRef, extent extent) ([]jobstate.Result, error) {
	results := map[nomad.JobRef]jobstate.Result{}
	done := func(job nomad.JobRef) bool { _, ok := results[job]; return ok }
	for len(jobs) > 0 {
		// A Nomad that does not answer at all is waited for without the lock.
		if _, err := s.reader.Nomad.Cluster(ctx); err != nil {
			return nil, err
		}
		more, err := s.pass(ctx, jobs, extent)
		if err != nil {
			return nil, err
		}
		maps.Copy(results, more)
		jobs = slices.DeleteFunc(slices.Clone(jobs), done)
	}
	all := sorted(slices.Collect(maps.Values(results)))
	s.forgetPassing(all)
	return all, nil
}

// pass is one turn with the lock. It has no result for a job that it could not read in time.
func (s *Syncer) pass(ctx context.Context, jobs []nomad.JobRef, extent extent) (map[nomad.JobRef]jobstate.Result, error) {
	pass, err := reconcile.Begin(ctx, s.reader, s.observer, "a sync", jobs...)
	if err != nil {
		clear(s.jobs) // this may be another Nomad
		return nil, err
	}
	defer pass.End()
	s.remember(maps.Values(pass.Jobs))
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(job nomad.JobRef) bool { _, read := pass.Jobs[job]; return !read })
	pass.Jobs = nil // in a pass for all jobs, their versions would be a quarter of the heap

	results := map[nomad.JobRef]jobstate.Result{}
	for queue := jobs; len(queue) > 0; {
		var progress bool
		for _, batch := range s.batches(queue, extent) {
			done, err := s.reconcile(ctx, pass, batch)
			if err != nil {
				return nil, err
			}
			for _, r := range done {
				results[r.JobRef], progress = r, progress || r.State == jobstate.InSync && len(r.Changes) > 0
			}
		}
		// A job in conflict may succeed now that another job's entries are written.
		queue = nil
		if progress {
			queue = slices.DeleteFunc(slices.Clone(jobs), func(job nomad.JobRef) bool { return results[job].State != jobstate.Conflict })
		}
	}

	troubles := map[ledger.Owner]*ledger.Trouble{}
	for _, r := range results {
		if trouble := r.Trouble(); trouble != nil {
			troubles[r.Record.Owner] = trouble
		}
	}
	err = pass.RecordTrouble(ctx, troubles)
	for job, r := range results {
		r.Record = s.reader.Record(r.Record.Owner)
		results[job] = r
	}
	return results, err
}

// batches puts jobs in the order of writing.
func (s *Syncer) batches(refs []nomad.JobRef, extent extent) [][]jobstate.Job {
	var jobs []jobstate.Job
	for _, ref := range refs {
		job := s.current(s.reader, ref)
		if extent == urgent && s.reader.Ledger.IsPart() && job.Request.Stage == plan.Registered {
			job.Request.InUse = map[string]bool{plan.EveryName: true}
		}
		jobs = append(jobs, job)
	}
	return providersFirst(jobs)
}

// reconcile writes a batch of jobs. It returns an error only if the pass cannot go on.
func (s *Syncer) reconcile(ctx context.Context, pass *reconcile.Pass, jobs []jobstate.Job) ([]jobstate.Result, error) {
	var done, open []jobstate.Result
	var requests []snapshot.Request
	for _, job := range jobs {
		if r, known := jobstate.WithoutPlan(s.reader, job); known {
			done = append(done, r)
		} else {
			open, requests = append(open, r), append(requests, job.Request)
		}
	}
	var failures []error
	for i, result := range pass.Reconcile(ctx, requests...) {
		done, failures = append(done, open[i].After(result.Plan, result.Err)), append(failures, result.Err)
	}
	if err := cmp.Or(context.Cause(ctx), pass.Err()); err != nil {
		return nil, errors.Join(append(failures, err)...) // those say what is left half done
	}
	return done, nil
}

func sorted(results []jobstate.Result) []jobstate.Result {
	slices.SortFunc(results, func(a, b jobstate.Result) int { return a.Compare(b.JobRef) })
	return results
}
