package deploy

import (
	"context"
	"errors"
	"fmt"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/client/request"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/apply"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
	"github.com/waypost-mesh/waypost/internal/engine/reconcile"
	"github.com/waypost-mesh/waypost/internal/engine/snapshot"
	"github.com/waypost-mesh/waypost/internal/mesh/declaration"
)

// written is what the clean-up after a run needs to know of its entries.
type written struct {
	needsCleanUp bool                    // see [plan.Plan]
	replaced     declaration.Declaration // as the ledger had it before the run
}

// unknownOutcome is a failure after which Nomad may have the job or may not.
type unknownOutcome struct{ error }

func (e unknownOutcome) Unwrap() error { return e.error }

func isUnknownOutcome(err error) bool {
	_, unknown := errors.AsType[unknownOutcome](err)
	return unknown
}

// writeAndSubmit writes the entries and submits the job, unless both are as they should be.
func (d *Deployer) writeAndSubmit(ctx context.Context, sub submission, outcome *Outcome) (written, error) {
	needless, err := d.nomad.Needless(ctx, sub.Submission, sub.dryRun, sub.registered.Job)
	if err != nil {
		return written{}, err
	}
	if needless {
		if p, _, err := d.preview(ctx, &sub, map[string]bool{plan.EveryName: true}); err == nil && p.Empty() {
			d.observer.Step(fmt.Sprintf("Job %q and its entries are up to date", sub.ID()))
			return written{p.NeedsCleanUp, p.Record.Declaration}, nil
		}
	}
	if err := d.requireLedger(ctx, sub.asks.Declaration); err != nil {
		return written{}, err
	}
	if err := d.readAhead(ctx, sub); err != nil {
		return written{}, err
	}

	p, err := d.underLock(ctx, sub, outcome)
	if isUnknownOutcome(err) {
		err = d.resume(ctx, sub, outcome, err)
		hasEntries := len(p.RecordsBefore) > 0 || !p.Record.Empty() // an earlier run may have written them
		if err != nil && !outcome.Submitted && hasEntries && !diag.From(err).Has(apply.CodeUndone) {
			err = errors.Join(err, apply.HalfDone(sub.ID(), "The job's entries stay, since Nomad may have taken it"))
		}
	}
	return written{p.NeedsCleanUp, p.Record.Declaration}, err
}

// readAhead plans without the lock, if the cluster is large. Should that take all entries and records,
// Consul then only has to confirm under the lock that none has changed.
func (d *Deployer) readAhead(ctx context.Context, sub submission) error {
	if err := d.reader.Refresh(ctx, d.ref(sub.ID())); err != nil || !d.reader.Ledger.IsPart() {
		return err
	}
	req, err := d.request(sub)
	if err == nil {
		req.Narrow = true
		_, _ = d.reader.Preview(ctx, req, snapshot.ToRead) // a conflict may be another run's work in progress
	}
	return err
}

// underLock writes the entries, and submits the job unless Nomad has it already.
// If Nomad refuses the job, the entries are put back. If it may have taken the job,
// they stay, and the error is an [unknownOutcome].
func (d *Deployer) underLock(ctx context.Context, sub submission, outcome *Outcome) (plan.Plan, error) {
	req, err := d.request(sub)
	if err != nil {
		return plan.Plan{}, err
	}
	return reconcile.InScope(d.ref(sub.ID()), req.Names(d.reader.Record(req.Owner)), func(scope reconcile.Scope) (plan.Plan, error) {
		return d.inScope(ctx, scope, sub, req, outcome)
	})
}

func (d *Deployer) inScope(ctx context.Context, scope reconcile.Scope, sub submission, req snapshot.Request, outcome *Outcome) (_ plan.Plan, err error) {
	pass, err := d.takeTurn(ctx, scope, sub)
	if err != nil {
		return plan.Plan{}, err
	}
	defer func() { d.endTurn(err) }()
	req.Owner = d.reader.Owner(d.ref(sub.ID())) // the region's identity may not have been known before
	result := pass.Reconcile(ctx, req)[0]
	if result.Err != nil {
		return plan.Plan{}, result.Err
	}
	d.wrote(result.Plan.Changes)

	err = pass.Err()
	if err == nil && !outcome.Submitted {
		limited, cancel := d.reader.WithNomadLimit(ctx)
		defer cancel()
		err = d.submit(limited, sub, outcome)
	}
	if err != nil && !isUnknownOutcome(err) && !outcome.Submitted {
		return plan.Plan{}, result.Transaction.RollBack(err)
	}
	outcome.Entries = append(outcome.Entries, result.Plan.Changes...)
	if err == nil {
		err = result.Transaction.Commit()
	}
	return result.Plan, err
}

// resume takes up a submission whose outcome was still unknown when the lock had
// to be let go. It waits for Nomad without the lock, and then takes it again: to
// submit the job if Nomad does not have it, and in any case to restore what a
// controller has undone meanwhile and to commit.
func (d *Deployer) resume(ctx context.Context, sub submission, outcome *Outcome, cause error) error {
	const attempts = 3
	for attempt := 0; attempt < attempts && isUnknownOutcome(cause); attempt++ {
		registered, found, err := d.nomad.FindSubmission(ctx, sub.Submission, sub.dryRun.JobModifyIndex)
		if err != nil {
			break
		}
		if found {
			d.submitted(sub, registered, outcome)
		}
		_, cause = d.underLock(ctx, sub, outcome)
	}
	switch {
	case !outcome.Submitted:
		return errors.Join(cause, mayHaveTaken(sub.ID()))
	case cause != nil && !diag.From(cause).Has(apply.CodeHalfDone):
		return errors.Join(cause, leftBehind(sub.ID(), "Nomad has the job, but its entries could not be checked after that"))
	default:
		return cause
	}
}

// submitAlone submits a job that declares nothing, and so needs nothing in Consul first.
func (d *Deployer) submitAlone(ctx context.Context, sub submission, outcome *Outcome) error {
	err := d.submit(ctx, sub, outcome)
	if isUnknownOutcome(err) {
		return errors.Join(err, mayHaveTaken(sub.ID()))
	}
	return err
}

// submit hands the job to Nomad. Its error is an [unknownOutcome] unless Nomad is
// known not to have it.
func (d *Deployer) submit(ctx context.Context, sub submission, outcome *Outcome) error {
	registered, err := d.nomad.Register(ctx, sub.Submission, sub.dryRun.JobModifyIndex)
	if request.IsInDoubt(err) {
		return unknownOutcome{err}
	}
	if err == nil {
		d.submitted(sub, registered, outcome)
	}
	return err
}

func (d *Deployer) submitted(sub submission, registered nomad.Registered, outcome *Outcome) {
	outcome.Submitted, outcome.EvaluationID = true, registered.EvalID
	d.observer.Found(nomadWarnings(registered.Warnings))
	sentence := fmt.Sprintf("Submitted job %q", sub.ID())
	if registered.EvalID != "" {
		sentence += ", evaluation " + registered.EvalID
	}
	d.observer.Step(sentence)
}

func mayHaveTaken(id string) diag.Diagnostic {
	return codeUnknown.Errorf("Nomad may have taken job %q, or may yet. `nomad job status` shows whether it has, and running the job again is safe.", id)
}
