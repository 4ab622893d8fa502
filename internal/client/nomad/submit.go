package nomad

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/hashicorp/nomad/api"

	"github.com/waypost-mesh/waypost/internal/job/stock"
)

// Parse has the agent evaluate a jobspec, for machines with no nomad binary.
func (c *Client) Parse(ctx context.Context, hcl, variables string) (json.RawMessage, error) {
	var job json.RawMessage
	err := c.put(ctx, call{doing: "parsing the job, as there is no nomad binary on PATH", right: "parse-job or submit-job", path: "/v1/jobs/parse"},
		api.JobsParseRequest{JobHCL: hcl, Variables: variables}, &job)
	return job, err
}

// Submission is a job with the options of `nomad job run`. It comes from [NewSubmission].
type Submission struct {
	Job    *stock.Job
	Tokens stock.Tokens       // kept out of Job, and put back only in the request
	Source *api.JobSubmission // for Nomad to keep beside the job; nil for the job's own JSON

	CheckIndex        *uint64 // the JobModifyIndex that the job must have; 0 for a new one
	EvalPriority      int
	PolicyOverride    bool
	PreserveCounts    bool
	PreserveResources bool

	json     func() json.RawMessage // of Job
	wrapped  func() []byte          // see [stock.Wrap]
	replaces *stock.Job             // the current version, if Job is an earlier one to revert to
}

// NewSubmission returns that of a job, which must not change any more. The job is encoded
// in the background, so that other work can go on meanwhile.
func NewSubmission(job *stock.Job) Submission {
	bare := sync.OnceValue(job.JSON)
	wrapped := sync.OnceValue(func() []byte { return stock.Wrap(bare()) })
	go wrapped()
	return Submission{Job: job, json: bare, wrapped: wrapped}
}

// Reverting returns the submission that takes a job from its current version back to an earlier one.
func (c *Client) Reverting(ctx context.Context, current, earlier *stock.Job) (Submission, error) {
	s := NewSubmission(earlier)
	source, err := c.source(ctx, earlier)
	s.Source, s.replaces = cmp.Or(source, new(api.JobSubmission)), current
	return s, err
}

// ID returns the job's ID, which defaults to its name.
func (s Submission) ID() string { return cmp.Or(s.Job.ID, s.Job.Name) }

// with returns the job's JSON with tokens in it.
func (s Submission) with(tokens stock.Tokens) json.RawMessage {
	if tokens == (stock.Tokens{}) {
		return s.json()
	}
	job := *s.Job
	job.Tokens = tokens
	return job.JSON()
}

// source returns what Nomad is to keep beside the job.
func (s Submission) source() *api.JobSubmission {
	if s.Source != nil {
		return s.Source
	}
	return &api.JobSubmission{Source: string(s.wrapped()), Format: "json"}
}

// Plan is Nomad's dry run of a submission.
type Plan struct {
	api.JobPlanResponse
	launches bool // the job is periodic or parameterized, so submitting it places nothing
}

// Plan validates a job on the servers and says what submitting it would do.
func (c *Client) Plan(ctx context.Context, s Submission) (*Plan, error) {
	return c.plan(ctx, s, true)
}

func (c *Client) plan(ctx context.Context, s Submission, diff bool) (*Plan, error) {
	body := struct {
		Job                  json.RawMessage
		Diff, PolicyOverride bool
	}{s.with(stock.Tokens{VaultToken: s.Tokens.VaultToken}), diff, s.PolicyOverride} // the diff would show the Consul token
	plan := Plan{launches: s.Job.Launches()}
	err := c.put(ctx, call{doing: fmt.Sprintf("planning job %q", s.ID()), right: "plan-job or submit-job", path: jobPath(s.ID()) + "/plan"}, body, &plan)
	if err != nil {
		return nil, err
	}
	return &plan, nil
}

// DryRun is [Client.Plan] for a token that may submit the job, but perhaps not
// plan it: one with just register-job, or a workload identity before Nomad 2.0.4
// (hashicorp/nomad#28139). For those the plan has only its JobModifyIndex.
//
// If no version is registered the plan has no diff, which would only repeat the whole job.
func (c *Client) DryRun(ctx context.Context, s Submission, registered *stock.Job) (*Plan, error) {
	plan, err := c.plan(ctx, s, registered != nil)
	if !Denied(err) && !refusedWith(err, "acl token lookup failed") {
		return plan, err
	}

	// Submit with an index that no job has. Nomad checks the token and validates the job
	// first, and then refuses the index without having written anything.
	s.CheckIndex = new(uint64(math.MaxUint64))
	err = c.put(ctx, s.submitting(), s.registration(), nil)
	if !refusedWith(err, api.RegisterEnforceIndexErrPrefix) {
		return nil, cmp.Or(err, errEmptyReply)
	}
	plan = new(Plan)
	if found := conflictingIndex.FindStringSubmatch(err.Error()); found != nil {
		plan.JobModifyIndex, _ = strconv.ParseUint(found[1], 10, 64) // it is digits
	}
	return plan, nil
}

var conflictingIndex = regexp.MustCompile(`conflicting job modify index: (\d+)`)

// NewVersion reports whether the job differs from the registered one.
func (p *Plan) NewVersion() bool { return p.Diff == nil || p.Diff.Type != "None" }

// Replaced returns the groups whose running allocations would be replaced.
func (p *Plan) Replaced() []string {
	var groups []string
	if p.Annotations != nil {
		for name, u := range p.Annotations.DesiredTGUpdates {
			if u.DestructiveUpdate+u.Canary > 0 {
				groups = append(groups, name)
			}
		}
	}
	slices.Sort(groups)
	return groups
}

// Idle reports whether the plan shows nothing to change. An in-place update
// with no diff does not count: with ACLs every plan has one, since only a real
// submission carries its token's accessor.
func (p *Plan) Idle() bool {
	schedules := len(p.FailedTGAllocs) > 0 || p.updates(func(u *api.DesiredUpdates) uint64 {
		return u.Place + u.Migrate + u.Stop + u.DestructiveUpdate + u.Canary + u.Preemptions
	})
	return !p.NewVersion() && (p.launches || !schedules)
}

// Needless reports whether submitting the job would change nothing. Nomad's diff leaves out a
// few fields, and shows a change to those only as an in-place update. That sign is useless
// with ACLs, where every plan has one, and for a periodic or parameterized job, where none
// has. In those cases Needless compares the job's source with the one that Nomad has stored.
func (c *Client) Needless(ctx context.Context, s Submission, p *Plan, registered *stock.Job) (bool, error) {
	if s.replaces != nil { // a revert makes a new version, even of the same job
		return false, nil
	}
	unsure := p.launches || p.updates(func(u *api.DesiredUpdates) uint64 { return u.InPlaceUpdate })
	if !p.Idle() || !unsure || !s.selfContained() || registered == nil {
		return p.Idle() && !unsure, nil
	}
	kept, err := c.source(ctx, registered)
	return kept != nil && s.hasSource(*kept), err
}

// source returns the source that Nomad has stored for a version. It is nil if the version was
// submitted without source, or the source was too large.
func (c *Client) source(ctx context.Context, version *stock.Job) (kept *api.JobSubmission, err error) {
	err = c.get(ctx, reading(version.ID, fmt.Sprint("/submission?version=", version.Version)), &kept)
	if notFound(err, "job") {
		return nil, nil
	}
	return kept, err
}

func (s Submission) hasSource(kept api.JobSubmission) bool {
	own := s.source()
	return kept.Source == own.Source && kept.Variables == own.Variables && maps.Equal(kept.VariableFlags, own.VariableFlags)
}

var fileFunction = regexp.MustCompile(`\bfile\w*\s*\(`)

// selfContained reports whether the source and its variables determine the job. They do not if
// the source calls a function that reads files.
func (s Submission) selfContained() bool {
	return s.Source == nil || s.Source.Format == "json" || !fileFunction.MatchString(s.Source.Source)
}

func (p *Plan) updates(count func(*api.DesiredUpdates) uint64) bool {
	if p.Annotations != nil {
		for _, u := range p.Annotations.DesiredTGUpdates {
			if count(u) > 0 {
				return true
			}
		}
	}
	return false
}
