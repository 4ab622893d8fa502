package deploy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/lint"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
	"github.com/waypost-mesh/waypost/internal/engine/snapshot"
)

// checkCalls shows which working calls a submission would break, and then has -strict judge
// those together with its other warnings.
//
// Without -strict it is only advice. So it does not hold up a job that needs no Consul,
// and whatever goes wrong in it is left to the later steps.
func (d *Deployer) checkCalls(ctx context.Context, sub submission) error {
	found, err := d.brokenBy(ctx, sub)
	return d.judgeCalls(ctx, sub, found, err)
}

// judgeCalls is [Deployer.checkCalls] for what [Deployer.brokenBy] has returned.
func (d *Deployer) judgeCalls(ctx context.Context, sub submission, found diag.List, err error) error {
	if err != nil && d.strict.On {
		return err
	}
	d.observer.Found(found)
	found = isNew(slices.Concat(sub.warnings, found), sub)
	if d.strict.On && found.Has(plan.CodeOutage) {
		called, err := d.hasInstances(ctx, sub)
		if err != nil {
			return err
		}
		found = slices.DeleteFunc(found, func(d diag.Diagnostic) bool { return d.Code == plan.CodeOutage && !called })
	}
	return d.strict.Judge(found)
}

// hasInstances reports whether some service runs whose protocol a submission may change.
// If none does, no call works that the change could interrupt.
func (d *Deployer) hasInstances(ctx context.Context, sub submission) (bool, error) {
	declared := sub.asks.Declaration
	if sub.registered.ForLint().Spec != nil || len(declared.Entries) > 0 {
		return true, nil
	}
	for service := range declared.Services {
		if running, err := d.reader.Instances(ctx, service, "", nil); err != nil || len(running) > 0 {
			return true, err
		}
	}
	return false, nil
}

func (d *Deployer) brokenBy(ctx context.Context, sub submission) (diag.List, error) {
	declared := sub.asks.Declaration
	was, next := sub.registered.ForLint(), lint.Job{Spec: sub.Job, Namespace: d.nomad.Namespace(), Declaration: declared}
	if lint.SameCalls(was, next) {
		return nil, nil
	}
	if !d.strict.On {
		if declared.Empty() && (d.reader.Identify(ctx) != nil || d.reader.Cluster.ID == "") {
			return nil, nil
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, adviceLimit)
		defer cancel()
	}
	found := d.reader.Misspelt(ctx, was, next)
	if was.Spec == nil && declared.OnlySelects() { // it only adds names and instances
		return found, nil
	}
	if err := d.reader.Refresh(ctx, d.ref(sub.ID())); err != nil {
		return found, err
	}
	req, err := d.request(sub)
	if err != nil {
		return found, err
	}
	broken, err := d.reader.Breaks(ctx, req, sub.registered, nil)
	if errors.Is(err, context.DeadlineExceeded) {
		found.Add(snapshot.CodeCouldNotLook.Warnf("Consul did not say within %v which calls the change would break. With -strict, Waypost waits for that.", adviceLimit))
	}
	return append(found, broken...), err
}

// adviceLimit is how long a run without -strict waits to learn what it would break.
const adviceLimit = 20 * time.Second

// checkStops has -strict judge the calls that would fail once all of some jobs have stopped.
func (d *Deployer) checkStops(ctx context.Context, ids []string) error {
	if !d.strict.On {
		return nil
	}
	if err := d.reader.Refresh(ctx); err != nil {
		return err
	}
	var jobs []snapshot.Job
	var leaving []nomad.Alloc
	for _, id := range ids {
		job := d.reader.ReadJob(ctx, d.ref(id))
		if err := cmp.Or(job.Err, job.Hidden); err != nil {
			return err
		}
		jobs, leaving = append(jobs, job), append(leaving, job.Live...)
	}
	var found diag.List
	for _, job := range jobs {
		req, err := d.reader.Stopping(job, job.Job)
		if err != nil {
			return err
		}
		broken, err := d.reader.Breaks(ctx, req, job, leaving)
		if err != nil {
			return err
		}
		found.Add(broken...)
	}
	d.observer.Found(found)
	return d.strict.Judge(found)
}
