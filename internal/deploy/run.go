package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/intent"
	"github.com/waypost-mesh/waypost/internal/nomad"
	"github.com/waypost-mesh/waypost/internal/plan"
	"github.com/waypost-mesh/waypost/internal/survey"
)

// RunOptions are the choices of `waypost run` that are not Nomad's.
type RunOptions struct {
	Adopt  bool
	Detach bool // return once Nomad has the job
}

// Outcome is what a command did, as far as it got.
type Outcome struct {
	Entries      []plan.Change       `json:"entries"`
	Submitted    bool                `json:"submitted"`
	EvaluationID string              `json:"evaluation_id,omitempty"`
	Unplaced     map[string][]string `json:"unplaced,omitempty"` // by group, why
	Deployment   *nomad.Deployment   `json:"deployment,omitempty"`
}

// Run writes the job's entries, submits it, follows its deployment and then
// prunes what is no longer needed.
func (d *Deployer) Run(ctx context.Context, s nomad.Submission, options RunOptions) (Outcome, error) {
	outcome := Outcome{Entries: []plan.Change{}}
	sub, err := d.prepare(ctx, s, options.Adopt)
	if err != nil {
		return outcome, err
	}
	if s.CheckIndex != nil && *s.CheckIndex != sub.dryRun.JobModifyIndex {
		return outcome, codeCheckIndex.Errorf("Job %q has modify index %d, not %d, so it was changed after the plan that you saw. Plan again.", s.ID(), sub.dryRun.JobModifyIndex, *s.CheckIndex)
	}

	// A job that declares nothing needs nothing in Consul before it is submitted.
	var maybe, surely bool // whether there is anything to settle afterwards
	var before past
	if intent.Declares(s.Job) {
		var p planned
		p, err = d.submit(ctx, sub, &outcome)
		before.declared = p.record(p.request.Owner).Declaration
		maybe, surely = p.Provisional || !options.Detach, true // a deployment may end in a revert
	} else {
		maybe, surely = d.concerned(ctx, sub.state)
		err = d.register(ctx, sub, &outcome)
	}
	if err != nil {
		return outcome, err
	}

	var failure error
	if !options.Detach {
		if failure = d.follow(ctx, sub, &outcome); ctx.Err() != nil {
			return outcome, errors.Join(failure, leftBehind(s.ID(), "The deployment goes on"))
		}
	}
	if !maybe {
		return outcome, failure
	}
	if surely && !options.Detach {
		d.awaitReplaced(ctx, s.ID())
	}
	after, err := d.settleIfAble(ctx, s.ID(), before, surely)
	outcome.Entries = append(outcome.Entries, after.Changes...)
	if err == nil {
		d.observer.Found(after.Found)
		if after.lingers() {
			d.observer.Found(diag.List{leftBehind(s.ID(), "Running allocations still use earlier selectors")})
		}
	}
	return outcome, errors.Join(failure, err)
}

// submit writes the entries and registers the job, unless both are as they should be.
func (d *Deployer) submit(ctx context.Context, sub submission, outcome *Outcome) (planned, error) {
	// Nothing is pruned yet: Nomad may still refuse the job.
	t := d.submitting(ctx, sub, func(nomad.State) func(string) bool { return everyName }, new([]survey.Match))
	t.purpose = fmt.Sprintf("the run of job %q", sub.ID())
	needless, err := d.nomad.Needless(ctx, sub.Submission, sub.dryRun, sub.state.Job)
	if err != nil {
		return planned{}, err
	}
	if needless {
		if p, err := d.look(ctx, t, true); err == nil && p.Empty() {
			d.observer.Step(fmt.Sprintf("Job %q and its entries are up to date", sub.ID()))
			return p, nil
		}
	}
	if err := d.requireLedger(ctx, sub.Job); err != nil {
		return planned{}, err
	}
	t.then = func() error { return d.register(ctx, sub, outcome) }
	p, err := d.converge(ctx, t)
	outcome.Entries = append(outcome.Entries, p.Changes...)
	return p, err
}

func (d *Deployer) register(ctx context.Context, sub submission, outcome *Outcome) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	// Once it is sent, an interrupt must not hide whether it arrived.
	ctx = context.WithoutCancel(ctx)
	registered, err := d.nomad.Register(ctx, sub.Submission)
	if err != nil {
		if !nomad.Declined(err) {
			return unknownOutcome{err}
		}
		return err
	}
	outcome.Submitted, outcome.EvaluationID = true, registered.EvalID
	if warnings := strings.TrimSpace(registered.Warnings); warnings != "" {
		d.observer.Found(diag.List{codeNomadWarns.Warnf("%s", warnings)})
	}
	sentence := fmt.Sprintf("Submitted job %q", sub.ID())
	if registered.EvalID != "" {
		sentence += ", evaluation " + registered.EvalID
	}
	d.observer.Step(sentence)
	return nil
}

// follow watches the deployment, and the one that rolls it back if it fails.
func (d *Deployer) follow(ctx context.Context, sub submission, outcome *Outcome) error {
	var id string
	switch {
	case outcome.EvaluationID != "":
		scheduled, err := d.nomad.AwaitEval(ctx, outcome.EvaluationID)
		if err != nil {
			return err
		}
		id, outcome.Unplaced = scheduled.DeploymentID, scheduled.Unplaced
		d.observer.Found(unplaced(scheduled.Unplaced))
	case !outcome.Submitted: // an earlier run may have left one going, or failed
		latest, err := d.nomad.LatestDeployment(ctx, sub.state.Job)
		if err != nil {
			return err
		}
		if latest != nil && !latest.Succeeded() {
			id = latest.ID
		}
	}
	if id == "" {
		return nil
	}

	deployment, err := d.nomad.AwaitDeployment(ctx, id, d.observer.Deployment)
	if err != nil {
		return err
	}
	if outcome.Deployment = &deployment; deployment.Succeeded() {
		return nil
	}
	troubles, err := d.nomad.Troubles(ctx, id)
	failure := codeFailed.Errorf("%s", strings.Join(slices.Concat([]string{fmt.Sprintf("Deployment %.8s of version %d is %s: %s.", id, deployment.JobVersion, deployment.Status, deployment.Description)}, troubles), "\n"))
	if err == nil && deployment.RollsBack() {
		if id, err = d.nomad.AwaitRollback(ctx, sub.ID(), deployment); id != "" {
			_, err = d.nomad.AwaitDeployment(ctx, id, d.observer.Deployment)
		}
	}
	return errors.Join(failure, err)
}

// awaitReplaced gives allocations that were told to stop some time to do so,
// since their names cannot be pruned before. If they take longer, the names stay.
func (d *Deployer) awaitReplaced(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	_ = d.nomad.AwaitStopped(ctx, id, false, d.countdown())
}

// countdown returns a function that reports how many allocations are left.
func (d *Deployer) countdown() func(int) {
	var last int
	return func(left int) {
		switch {
		case left == last:
		case left > 0:
			d.observer.Step("Waiting for " + diag.Count(left, "allocation", "allocations") + " to stop")
		default:
			d.observer.Step("No allocation is left to stop")
		}
		last = left
	}
}

// lingers reports whether names are retained for allocations alone.
func (s settled) lingers() bool {
	if s.state.Stopped() {
		return false
	}
	wanted := namesOf(s.state.Job, s.state.Previous())
	for _, job := range s.state.Running {
		declaration, _ := intent.Read(job)
		if slices.ContainsFunc(declaration.SelectorNames(), func(name string) bool { return !wanted(name) }) {
			return true
		}
	}
	return false
}

func leftBehind(id, why string) diag.Diagnostic {
	return codeLeftBehind.Notef("%s. What job %q no longer needs in Consul is removed by its next run or stop.", why, id)
}
