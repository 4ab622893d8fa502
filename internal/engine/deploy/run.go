package deploy

import (
	"context"
	"errors"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
	"github.com/waypost-mesh/waypost/internal/engine/snapshot"
	"github.com/waypost-mesh/waypost/internal/mesh/declaration"
)

// RunOptions are the choices of `waypost run` that are not Nomad's.
type RunOptions struct {
	Adopt  bool
	Detach bool // return once Nomad has the job
}

// Run writes the job's entries, submits it, follows its deployment and then
// removes what is no longer needed.
func (d *Deployer) Run(ctx context.Context, s nomad.Submission, options RunOptions) (Outcome, error) {
	outcome := Outcome{Entries: []plan.Change{}}
	var broken diag.List
	var brokenErr error
	sub, err := d.prepareAnd(ctx, s, options.Adopt, snapshot.ToWrite, func(ctx context.Context, sub submission) { broken, brokenErr = d.brokenBy(ctx, sub) })
	if err != nil {
		return outcome, err
	}
	if s.CheckIndex != nil && *s.CheckIndex != sub.dryRun.JobModifyIndex {
		return outcome, codeCheckIndex.Errorf("Job %q has modify index %d, not %d, so it was changed after the plan that you saw. Plan again.", s.ID(), sub.dryRun.JobModifyIndex, *s.CheckIndex)
	}

	followed, routed := d.servicesToRoute(ctx, sub, snapshot.ToWrite)
	sub.routed = routed
	if declaration.Declares(s.Job) && d.strict.On { // otherwise the plan's warnings come under the lock
		if _, _, err := d.preview(ctx, &sub, map[string]bool{plan.EveryName: true}); err != nil {
			return outcome, err
		}
	}
	if err := d.judgeCalls(ctx, sub, broken, brokenErr); err != nil {
		return outcome, err
	}
	after, err := d.begin(ctx, sub, followed, options, &outcome)
	if err != nil {
		return outcome, err
	}
	var failure error
	if !options.Detach {
		after, failure = d.await(ctx, sub, after, &outcome)
	}
	err = d.finish(ctx, after, &outcome)
	return outcome, errors.Join(failure, err)
}

// begin writes the job's entries and submits it. It returns the clean-up that is due after that.
func (d *Deployer) begin(ctx context.Context, sub submission, followed []string, options RunOptions, outcome *Outcome) (cleanUp, error) {
	after, declares := cleanUp{id: sub.ID(), followed: followed}, declaration.Declares(sub.Job)
	if !declares {
		after.need = d.cleanUpNeed(ctx, sub.registered.State)
	}
	if !declares && len(sub.routed) == 0 {
		return after, d.submitAlone(ctx, sub, outcome)
	}
	written, err := d.writeAndSubmit(ctx, sub, outcome)
	after.wasInEffect = written.replaced
	if declares && (written.needsCleanUp || !options.Detach) { // a deployment may end in a revert
		after.need = required
	}
	return after, err
}

// await follows the deployment, and waits for the allocations that it replaces. It
// returns the clean-up that is still due, which after an interrupt is none.
func (d *Deployer) await(ctx context.Context, sub submission, after cleanUp, outcome *Outcome) (cleanUp, error) {
	failure := d.follow(ctx, sub, after, outcome)
	if ctx.Err() != nil && after.need != skip {
		return cleanUp{}, errors.Join(failure, leftBehind(sub.ID(), "The deployment goes on"))
	}
	if after.need == required {
		d.awaitReplaced(ctx, sub.ID())
	}
	return after, failure
}

// finish removes what the job no longer needs, and says what has to stay for now.
func (d *Deployer) finish(ctx context.Context, after cleanUp, outcome *Outcome) error {
	if after.need == skip {
		return nil
	}
	job, cleaned, err := d.cleanUp(ctx, after)
	outcome.Entries = append(outcome.Entries, cleaned.Changes...)
	switch {
	case err != nil:
		return errors.Join(err, leftBehind(after.id, "Nomad has the job, but the clean-up after it did not finish"))
	case job.Hidden != nil && after.need == required:
		d.observer.Found(diag.List{cannotSee(job)})
	case runsEarlierSelectors(job):
		d.observer.Found(diag.List{leftBehind(after.id, "Running allocations still use earlier selectors")})
	}
	return nil
}

// runsEarlierSelectors reports whether names are retained for allocations alone.
func runsEarlierSelectors(job snapshot.Job) bool {
	if job.Stopped() {
		return false
	}
	wanted := snapshot.NamesOf(job.Job, job.Previous())
	for name := range snapshot.NamesOf(job.Running...) {
		if !wanted[name] && !wanted[plan.EveryName] {
			return true
		}
	}
	return false
}
