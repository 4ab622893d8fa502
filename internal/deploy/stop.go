package deploy

import (
	"context"
	"errors"
	"fmt"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/intent"
	"github.com/waypost-mesh/waypost/internal/ledger"
	"github.com/waypost-mesh/waypost/internal/ledger/store"
	"github.com/waypost-mesh/waypost/internal/nomad"
	"github.com/waypost-mesh/waypost/internal/plan"
	"github.com/waypost-mesh/waypost/internal/stock"
)

// StopOptions are the choices of `waypost stop`.
type StopOptions struct {
	nomad.StopOptions
	Detach bool // do not wait for the allocations
}

// Stop stops a job, waits for its allocations and releases what it owned. It
// also finishes the release for a job that is already stopped or gone.
func (d *Deployer) Stop(ctx context.Context, id string, options StopOptions) (Outcome, error) {
	outcome := Outcome{Entries: []plan.Change{}}
	state, err := d.nomad.State(ctx, id)
	if err != nil {
		return outcome, err
	}
	maybe, surely := d.concerned(ctx, state)
	if surely {
		if err := d.checkRelease(ctx, id, state.Job); err != nil {
			return outcome, errors.Join(err, codeLeftBehind.Notef("Job %q was not stopped. To stop it regardless, use `nomad job stop`, and `waypost stop` later for its entries.", id))
		}
	}
	hasGateway := state.Job != nil && len(intent.GatewayIDs(state.Job)) > 0

	// A purge makes Nomad forget allocations whose tasks are still winding down,
	// so it comes last unless nobody is going to wait for them.
	first := options.StopOptions
	first.Purge = options.Purge && options.Detach
	if !state.Stopped() || state.Job != nil && first.Purge {
		if err := d.nomad.Stop(ctx, id, first); err != nil {
			return outcome, err
		}
		d.observer.Step(fmt.Sprintf("Stopped job %q", id))
	} else if state.Job != nil {
		d.observer.Step(fmt.Sprintf("Job %q is already stopped", id))
	}
	if !options.Detach {
		if err := d.nomad.AwaitStopped(ctx, id, true, d.countdown()); err != nil {
			return outcome, errors.Join(err, leftBehind(id, "Its allocations are still stopping"))
		}
	}

	var after settled
	forgotten := first.Purge && len(state.Running) > 0
	if (maybe || hasGateway) && !forgotten {
		// For a job that is gone, the ledger is all there is to go by.
		if after, err = d.settleIfAble(ctx, id, past{job: state.Job}, surely || state.Job == nil); err != nil {
			return outcome, err
		}
		outcome.Entries = append(outcome.Entries, after.Changes...)
		d.observer.Found(after.Found)
	}
	switch {
	case state.Job == nil && len(state.Running) == 0 && after.record(after.request.Owner).Empty():
		return outcome, d.noSuchJob(ctx, id)
	case surely && forgotten, (surely || hasGateway) && len(after.state.Running) > 0:
		d.observer.Found(diag.List{leftBehind(id, "Allocations or child jobs are still running")})
	}

	if state.Job != nil && options.Purge && !first.Purge {
		if err := d.nomad.Stop(ctx, id, options.StopOptions); err != nil {
			return outcome, err
		}
		d.observer.Step(fmt.Sprintf("Purged job %q", id))
	}
	return outcome, nil
}

// checkRelease makes sure that the token could release the job's claims, before
// the job is stopped.
func (d *Deployer) checkRelease(ctx context.Context, id string, job *stock.Job) error {
	if err := d.consul.Require(ctx, store.Rights(true)); err != nil {
		return err
	}
	_, err := d.look(ctx, task{job: id, request: func(nomad.State, ledger.Record) (plan.Request, bool, error) {
		req, err := requestFor(job, plan.Stopped)
		return req, true, err
	}}, true)
	return err
}

func (d *Deployer) noSuchJob(ctx context.Context, id string) error {
	return codeNoJob.Errorf("Namespace %q has no job %q, and nothing is left of one in Consul.%s Give the job's full ID, and -namespace if it is elsewhere.",
		d.nomad.Namespace(), id, d.nomad.DidYouMean(ctx, id))
}
