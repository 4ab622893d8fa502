// Package jobstate says where a job that Nomad has stands with Consul: in sync,
// pending, in conflict and so on. `status`, `sync` and the controller share it.
// It writes nothing.
package jobstate

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
	"github.com/waypost-mesh/waypost/internal/engine/snapshot"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// State is where a job stands with Consul.
type State string

// The states.
const (
	InSync   State = "in sync"
	Pending  State = "pending"  // nobody has acted on its current declaration
	Drifted  State = "drifted"  // entries have moved away from it since
	Stopping State = "stopping" // its claims wait for its allocations, or for the grace period
	Released State = "released" // `waypost release` has left its entries to someone else
	Conflict State = "conflict" // it wants what someone else has
	Refused  State = "refused"  // its declaration is invalid or against the policy
	Failed   State = "failed"   // an agent or the job's record could not be read, or a write failed
)

// Troubled reports whether the state calls for someone's attention.
func (s State) Troubled() bool { return s != InSync && s != Stopping && s != Released }

// Due reports whether there are changes that only wait to be written.
func (s State) Due() bool { return s == Pending || s == Drifted }

// Job is what a read of a registered job says about its state.
type Job struct {
	nomad.JobRef
	Request snapshot.Request

	Stopping bool      // it is stopped, but its claims have to stay for now
	Refusal  diag.List // what is wrong with its declaration
	Err      error     // it could not be read
}

// NewJob returns what a job asks for, as if no user had run it.
func NewJob(reader *snapshot.Reader, read snapshot.Job) Job {
	job := Job{JobRef: read.JobRef, Err: cmp.Or(read.Err, read.Hidden, read.CheckParent())}
	if job.Err == nil {
		req, err := reader.Current(read, nil)
		req.Guarded = true
		job.Request, job.Refusal, job.Stopping = req, diag.From(err), read.Stopped() && len(read.Running) > 0
	}
	return job
}

// Result is where one job stands after a check or a sync.
type Result struct {
	nomad.JobRef
	State   State     `json:"state"`
	Reasons diag.List `json:"reasons,omitempty"`

	// Changes were made, if the state is InSync. Otherwise they are due.
	Changes []plan.Change `json:"changes,omitempty"`

	Record   ledger.Record `json:"-"` // the job's, which may be empty
	Names    []string      `json:"-"` // of the entries whose changes call for another look
	Services []string      `json:"-"` // whose instances do so, since its routes follow them
	Counted  []string      `json:"-"` // those among them whose health does so too
	Nodes    bool          `json:"-"` // whether a change to a node does so

	Running bool       `json:"-"` // Nomad has the job, and it is not stopped
	Entries []entry.ID `json:"-"` // those that its plan found in Consul, or creates

	Values map[string][]plan.Value `json:"-"` // see [plan.Plan]
	Limits map[string]int          `json:"-"` // see [plan.Plan]

	unread bool // the job or its record could not be read, which the record must not hear of
}

// Gone reports whether Waypost has nothing more to do with the job.
func (r Result) Gone() bool { return r.State == InSync && r.Record.Empty() }

// Trouble returns what the job's record should say is wrong with it, or nil.
func (r Result) Trouble() *ledger.Trouble {
	if r.unread || r.State != Conflict && r.State != Refused && r.State != Failed {
		return nil
	}
	const most = 20
	return &ledger.Trouble{State: string(r.State), Reasons: r.Reasons[:min(len(r.Reasons), most)]}
}

// Check plans a job, and says where it stands.
func Check(ctx context.Context, reader *snapshot.Reader, job Job) Result {
	r, known := WithoutPlan(reader, job)
	if known {
		return r
	}
	job.Request.Narrow = true
	p, err := reader.Preview(ctx, job.Request, snapshot.ToRead)
	r = r.After(p, err)
	switch {
	case err != nil || p.Empty():
	case r.Record.Declaration.Digest() != job.Request.Declaration.Digest():
		r.State = Pending
	default:
		r.State = Drifted
	}
	return r
}

// WithoutPlan returns a job's result, and whether its state is known without a
// plan. If it is not, [Result.After] completes it.
func WithoutPlan(reader *snapshot.Reader, job Job) (r Result, known bool) {
	owner := reader.Owner(job.JobRef)
	r = Result{JobRef: job.JobRef, Record: reader.Record(owner), Running: job.Err == nil && job.Request.Stage != plan.Stopped}
	r.Names, r.Nodes = job.Request.Names(r.Record), job.Request.FollowsNodes()
	declared := ledger.Record{Declaration: job.Request.Declaration}
	r.Services = slices.Concat(plan.FollowedServices(r.Record), plan.FollowedServices(declared))
	r.Counted = slices.Concat(plan.CountedServices(r.Record), plan.CountedServices(declared))
	unreadable, isUnreadable := reader.UnreadableRecord(owner)
	switch {
	case job.Err != nil:
		r.State, r.Reasons, r.unread = Failed, diag.From(job.Err).Sorted(), true
	case isUnreadable:
		r.State, r.Reasons, r.unread = Failed, diag.List{unreadable.Finding(owner)}, true
	case job.Request.Stage == plan.Stopped && r.Record.Empty():
		r.State = InSync
	case job.Request.StaysReleased(r.Record):
		r.State = Released
	case job.Stopping:
		r.State = Stopping
	case job.Refusal.HasErrors():
		r.State, r.Reasons = Refused, job.Refusal.Sorted()
	}
	return r, r.State != ""
}

// After returns the result of a job whose plan has been carried out, or has ended in err.
func (r Result) After(p plan.Plan, err error) Result {
	r.Changes, r.Values, r.Limits = p.Changes, p.Values, p.Limits
	r.Entries = slices.Collect(maps.Keys(p.Stored))
	for _, c := range p.Changes {
		if c.Action == plan.Create {
			r.Entries = append(r.Entries, c.ID())
		}
	}
	for _, values := range p.Values {
		for _, v := range values {
			r.Names = append(r.Names, v.Name)
		}
	}
	switch {
	case p.Found.HasErrors():
		r.State, r.Reasons = Conflict, p.Found
	case err != nil:
		r.State, r.Reasons = Failed, diag.From(err).Sorted()
	default:
		r.State, r.Reasons = InSync, p.Found
	}
	return r
}
