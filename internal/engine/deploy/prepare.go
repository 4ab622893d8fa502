package deploy

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/lint"
	"github.com/waypost-mesh/waypost/internal/engine/snapshot"
	"github.com/waypost-mesh/waypost/internal/job/compile"
	"github.com/waypost-mesh/waypost/internal/mesh/declaration"
)

// submission is a job on its way to Nomad, with what Nomad says of it so far.
type submission struct {
	nomad.Submission
	adopt      bool
	registered snapshot.Job // the job as Nomad has it so far
	routed     []string     // see [Deployer.servicesToRoute]
	dryRun     *nomad.Plan
	warnings   diag.List // that have been shown

	// What the job asks of Consul, or why that cannot be read. The plan reports the error.
	asks    snapshot.Request
	asksErr error
}

// prepare has Nomad validate the job, and makes sure that both agents answer,
// so that one run reports the trouble with either. access tells a plan from a run.
func (d *Deployer) prepare(ctx context.Context, s nomad.Submission, adopt bool, access snapshot.Access) (submission, error) {
	return d.prepareAnd(ctx, s, adopt, access, func(context.Context, submission) {})
}

// prepareAnd is [Deployer.prepare] with something to read while Nomad is at work. That gets no
// dry run, must show nothing, and is cut short if Nomad refuses the job.
func (d *Deployer) prepareAnd(ctx context.Context, s nomad.Submission, adopt bool, access snapshot.Access, meanwhile func(context.Context, submission)) (submission, error) {
	if err := d.checkDestination(s); err != nil {
		return submission{}, err
	}
	var reaching errgroup.Group
	if declaration.Declares(s.Job) {
		reaching.Go(func() error { _, err := d.consul.Agent(ctx); return err })
	}
	sub := submission{Submission: s, adopt: adopt, registered: d.reader.ReadJob(ctx, d.ref(s.ID()))}
	var dryRun *nomad.Plan
	validating, unrefused := errgroup.WithContext(ctx)
	validating.Go(func() (err error) {
		dryRun, err = d.dryRun(ctx, s, sub.registered, access)
		return err
	})
	sub.asks, sub.asksErr = d.reader.Submitting(sub.registered, s.Job)
	consulErr := reaching.Wait()
	if sub.registered.Err == nil && consulErr == nil {
		meanwhile(unrefused, sub)
	}
	if err := errors.Join(cmp.Or(validating.Wait(), sub.registered.Err), consulErr); err != nil {
		return submission{}, err
	}
	sub.dryRun = dryRun

	found := nomadWarnings(sub.dryRun.Warnings)
	if !sub.registered.Stopped() {
		_, moved := lint.PortMoves(sub.registered.Job, s.Job, d.nomad.Namespace())
		found.Add(moved...)
		found.Add(compile.RestartNeeded(sub.registered.Job, s.Job)...)
	}
	d.observer.Found(found)
	sub.warnings = found
	return sub, nil
}

func (d *Deployer) dryRun(ctx context.Context, s nomad.Submission, registered snapshot.Job, access snapshot.Access) (*nomad.Plan, error) {
	if access == snapshot.ToRead {
		return d.nomad.Plan(ctx, s)
	}
	return d.nomad.DryRun(ctx, s, registered.Job)
}

// checkDestination refuses a job whose entries could not be kept in step with it.
func (d *Deployer) checkDestination(s nomad.Submission) error {
	if !declaration.Declares(s.Job) {
		return nil
	}
	var found diag.List
	if !nomad.Addressable(s.ID()) {
		found.Add(codeJobID.Errorf("Nomad takes the end of the ID %q for one of its endpoints, so `nomad job stop` cannot stop the job, and nothing can purge it. "+
			"Its entries would be stuck with it. Give the job another ID.", s.ID()).About(diag.WholeJob))
	}
	if services := s.Job.ConsulNamespace; services != nil && *services != "" && *services != d.consul.Namespace() {
		found.Add(codeNamespace.Errorf("The job's services go to Consul namespace %q, and its entries would go to %q. Set CONSUL_NAMESPACE=%[1]s, for this and every later command about the job.",
			*services, d.consul.Namespace()))
	}
	return found.Err()
}

// request returns what a submission asks of Consul. The region's identity must have been read.
func (d *Deployer) request(sub submission) (snapshot.Request, error) {
	req := sub.asks
	req.Owner, req.Adopt, req.Provides = d.reader.Owner(d.ref(sub.ID())), sub.adopt, sub.routed
	return req, sub.asksErr
}

func nomadWarnings(text string) diag.List {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	return diag.List{codeNomadWarns.Warnf("%s", strings.TrimSpace(text))}
}
