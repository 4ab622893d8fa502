package deploy

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/waypost-mesh/waypost/internal/base/fanout"
	"github.com/waypost-mesh/waypost/internal/client/consul"
	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
	"github.com/waypost-mesh/waypost/internal/engine/snapshot"
	"github.com/waypost-mesh/waypost/internal/job/stock"
	"github.com/waypost-mesh/waypost/internal/mesh/declaration"
)

var codeNotStarted = diag.Define("WP763", "Job was not started")

// Batch is several jobs that are planned or run by one command. Each takes the steps that it
// would alone, but they share their reads of Consul and their turns with the lock.
type Batch struct {
	Consul *consul.Client
	Strict Strict
	Jobs   []*BatchJob

	// Planned is called after each job's plan, for progress.
	Planned func()
}

// BatchJob is one job of a batch. The observers of different jobs may be called at the same time.
type BatchJob struct {
	Nomad      *nomad.Client // for the job's namespace and region
	Submission nomad.Submission
	Observer   Observer

	// What came of it.
	Preview Preview
	Outcome Outcome
	Started bool // its turn in the run has come
	Err     error

	deployer *Deployer
	sub      submission
	after    cleanUp
}

// followWidth is how many deployments are followed at once. Nomad allows each address 100
// connections, and the other deployments go on meanwhile.
const followWidth = 32

// Plan fills in each job's Preview or Err, and returns the jobs in the order of running.
// A job is planned as if those before it had been run.
func (b Batch) Plan(ctx context.Context, adopt bool) []*BatchJob {
	jobs := b.inOrder()
	b.prepare(ctx, jobs, adopt, snapshot.ToRead)
	b.rehearse(ctx, jobs, func(j *BatchJob) (p plan.Plan, err error) {
		j.Preview, err = j.deployer.planPrepared(ctx, j.sub)
		return j.Preview.plan, err
	})
	return jobs
}

// Check plans the jobs as [Batch.Run] would write them, and fills in the Err of each that it would refuse.
func (b Batch) Check(ctx context.Context, adopt bool) {
	jobs := b.inOrder()
	b.prepare(ctx, jobs, adopt, snapshot.ToWrite)
	b.rehearse(ctx, jobs, func(j *BatchJob) (plan.Plan, error) { return j.deployer.checkRun(ctx, j.sub) })
}

// Run runs jobs that have all passed [Batch.Check], stage by stage, and fills in each
// one's Outcome and Err. A job that fails holds up only those that need it.
func (b Batch) Run(ctx context.Context, options RunOptions) {
	sequence := b.order()
	for n, stage := range sequence.Stages {
		var jobs []*BatchJob
		for _, i := range stage {
			b.Jobs[i].Err = b.obstacle(sequence.Needs[i])
			if b.Jobs[i].Err == nil {
				jobs = append(jobs, b.Jobs[i])
			}
		}
		if n > 0 && !options.Detach { // what Nomad said of them is older than the last deployments
			b.prepare(ctx, jobs, options.Adopt, snapshot.ToWrite)
		}
		jobs = b.begin(ctx, jobs, options)
		if !options.Detach {
			b.await(ctx, jobs)
		}
		b.shareReaders(jobs)
		for _, j := range jobs {
			j.Err = errors.Join(j.Err, j.deployer.finish(ctx, j.after, &j.Outcome))
		}
		if ctx.Err() != nil {
			return
		}
	}
}

func (b Batch) order() plan.Sequence {
	var jobs []*stock.Job
	for _, j := range b.Jobs {
		jobs = append(jobs, j.Submission.Job)
	}
	return plan.Order(jobs)
}

func (b Batch) inOrder() (jobs []*BatchJob) {
	for _, i := range slices.Concat(b.order().Stages...) {
		jobs = append(jobs, b.Jobs[i])
	}
	return jobs
}

// obstacle returns why a job that needs some others cannot start, or nil.
func (b Batch) obstacle(needs []int) error {
	for _, i := range needs {
		if needed := b.Jobs[i]; needed.Err != nil || needed.Outcome.Unschedulable() {
			return codeNotStarted.Errorf("It needs job %q, whose run did not succeed. Correct that, and run the files again.", needed.Submission.ID()).About(diag.WholeJob)
		}
	}
	return nil
}

// prepare gives each job its deployer, and has Nomad validate the jobs side by side.
func (b Batch) prepare(ctx context.Context, jobs []*BatchJob, adopt bool, access snapshot.Access) {
	sideBySide(jobs, fanout.Width, func(j *BatchJob) {
		j.deployer, j.Outcome = New(j.Nomad, b.Consul, j.Observer), Outcome{Entries: []plan.Change{}}
		j.deployer.SetStrict(b.Strict)
		j.sub, j.Err = j.deployer.prepare(ctx, j.Submission, adopt, access)
	})
}

// shareReaders gives the jobs of each region one new, pinned reader and one turn.
func (b Batch) shareReaders(jobs []*BatchJob) {
	first := map[string]*Deployer{}
	for _, j := range jobs {
		region := j.Nomad.NamedRegion()
		if first[region] == nil {
			first[region] = j.deployer
			j.deployer.reader, j.deployer.turn = snapshot.New(j.Nomad, b.Consul), &turn{shared: true}
			j.deployer.reader.Pin()
		}
		j.deployer.reader, j.deployer.turn = first[region].reader, first[region].turn
	}
}

// rehearse plans one job after the other, each on top of the earlier ones' plans, and writes nothing.
func (b Batch) rehearse(ctx context.Context, jobs []*BatchJob, planJob func(*BatchJob) (plan.Plan, error)) {
	b.shareReaders(jobs)
	for _, j := range jobs {
		if j.Err == nil && ctx.Err() == nil {
			p, err := planJob(j)
			j.Err = errors.Join(err, j.deployer.reader.Assume(p))
		}
		b.Planned()
	}
}

// checkRun makes the checks that a run makes before its first write, and returns the plan.
func (d *Deployer) checkRun(ctx context.Context, sub submission) (p plan.Plan, err error) {
	_, sub.routed = d.servicesToRoute(ctx, sub, snapshot.ToWrite)
	if declaration.Declares(sub.Job) || len(sub.routed) > 0 {
		p, _, err = d.preview(ctx, &sub, map[string]bool{plan.EveryName: true})
	}
	if err == nil && !p.Empty() {
		err = errors.Join(d.requireLedger(ctx, sub.asks.Declaration), d.reader.CheckRights(ctx, p, snapshot.ToWrite))
	}
	if err != nil {
		return p, err
	}
	return p, d.checkCalls(ctx, sub)
}

// begin writes the entries of one job after the other and submits it. It returns the jobs for which that worked.
func (b Batch) begin(ctx context.Context, jobs []*BatchJob, options RunOptions) (begun []*BatchJob) {
	b.shareReaders(jobs)
	current := new(turn)
	defer func() { current.end() }()
	for _, j := range jobs {
		if j.Err != nil || ctx.Err() != nil {
			continue
		}
		d := j.deployer
		if d.turn != current { // all regions have the same lock
			current.end()
		}
		current = d.turn
		current.yield()

		var followed []string
		followed, j.sub.routed = d.servicesToRoute(ctx, j.sub, snapshot.ToWrite)
		j.Started = true
		j.after, j.Err = d.begin(ctx, j.sub, followed, options, &j.Outcome)
		if j.Err == nil {
			begun = append(begun, j)
		}
	}
	return begun
}

// await follows the jobs' deployments side by side. Each needs a reader of its own for that.
func (b Batch) await(ctx context.Context, jobs []*BatchJob) {
	sideBySide(jobs, followWidth, func(j *BatchJob) {
		j.deployer.reader = snapshot.New(j.Nomad, b.Consul)
		j.after, j.Err = j.deployer.await(ctx, j.sub, j.after, &j.Outcome)
	})
}

func sideBySide(jobs []*BatchJob, width int, do func(*BatchJob)) {
	var group errgroup.Group
	group.SetLimit(width)
	for _, j := range jobs {
		group.Go(func() error {
			do(j)
			return nil // each job has its own error
		})
	}
	_ = group.Wait()
}
