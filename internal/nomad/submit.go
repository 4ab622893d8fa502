package nomad

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/waypost-mesh/waypost/internal/stock"
)

// Parse has the agent evaluate a jobspec, for machines with no nomad binary.
func (c *Client) Parse(ctx context.Context, hcl, variables string) (json.RawMessage, error) {
	var job json.RawMessage
	err := c.put(ctx, request{doing: "parsing the job, as there is no nomad binary on PATH", right: "parse-job", path: "/v1/jobs/parse"},
		api.JobsParseRequest{JobHCL: hcl, Variables: variables}, &job)
	return job, err
}

// Submission is a job with the options of `nomad job run`.
type Submission struct {
	Job    *stock.Job
	JSON   json.RawMessage // of Job
	Tokens stock.Tokens    // sent in the job, which has none
	Source api.JobSubmission

	CheckIndex        *uint64 // the JobModifyIndex that the job must have; 0 for a new one
	EvalPriority      int
	PolicyOverride    bool
	PreserveCounts    bool
	PreserveResources bool
}

// ID returns the job's ID, which defaults to its name.
func (s Submission) ID() string { return cmp.Or(s.Job.ID, s.Job.Name) }

// with returns the job's JSON with tokens in it.
func (s Submission) with(tokens stock.Tokens) json.RawMessage {
	if tokens == (stock.Tokens{}) {
		return s.JSON
	}
	job := *s.Job
	job.Tokens = tokens
	return job.JSON()
}

// Plan is Nomad's dry run of a submission.
type Plan struct {
	api.JobPlanResponse
	launches bool // the placements are those of a child, which no submission makes
}

// Plan validates a job on the servers and says what submitting it would do.
func (c *Client) Plan(ctx context.Context, s Submission) (*Plan, error) {
	body := struct {
		Job                  json.RawMessage
		Diff, PolicyOverride bool
	}{s.with(stock.Tokens{VaultToken: s.Tokens.VaultToken}), true, s.PolicyOverride} // the diff would show the Consul token
	plan := Plan{launches: s.Job.Launches()}
	err := c.put(ctx, request{doing: fmt.Sprintf("planning job %q", s.ID()), right: "submit-job", path: jobPath(s.ID()) + "/plan"}, body, &plan)
	if err != nil {
		return nil, err
	}
	return &plan, nil
}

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

// Needless reports whether submitting the job would change nothing. Nomad's diff
// leaves out a few fields, and shows a change to those only as an in-place
// update. With ACLs it always shows one, and for a job that launches others
// never. Then the source that it keeps has to tell.
func (c *Client) Needless(ctx context.Context, s Submission, p *Plan, registered *stock.Job) (bool, error) {
	unsure := p.launches || p.updates(func(u *api.DesiredUpdates) uint64 { return u.InPlaceUpdate })
	if !p.Idle() || !unsure || !selfContained(s.Source) || registered == nil {
		return p.Idle() && !unsure, nil
	}
	var kept api.JobSubmission
	err := c.get(ctx, reading(s.ID(), fmt.Sprint("/submission?version=", registered.Version)), &kept)
	if notFound(err, "job") { // Nomad keeps no source that is too large
		return false, nil
	}
	return kept.Source == s.Source.Source && kept.Variables == s.Source.Variables && maps.Equal(kept.VariableFlags, s.Source.VariableFlags), err
}

var fileFunction = regexp.MustCompile(`\bfile\w*\s*\(`)

// selfContained reports whether a source with its variables is the whole job.
func selfContained(source api.JobSubmission) bool {
	return source.Format == "json" || !fileFunction.MatchString(source.Source)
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

// Registered is Nomad's answer to a submission.
type Registered struct {
	EvalID   string // "" for a job that only launches others
	Warnings string
}

// Register submits a job.
func (c *Client) Register(ctx context.Context, s Submission) (Registered, error) {
	body := struct {
		Job               json.RawMessage
		Submission        api.JobSubmission
		EnforceIndex      bool    `json:",omitempty"`
		JobModifyIndex    *uint64 `json:",omitempty"`
		EvalPriority      int     `json:",omitempty"`
		PolicyOverride    bool    `json:",omitempty"`
		PreserveCounts    bool    `json:",omitempty"`
		PreserveResources bool    `json:",omitempty"`
	}{s.with(s.Tokens), s.Source, s.CheckIndex != nil, s.CheckIndex, s.EvalPriority, s.PolicyOverride, s.PreserveCounts, s.PreserveResources}
	var reply Registered
	err := c.put(ctx, request{doing: fmt.Sprintf("submitting job %q", s.ID()), right: "submit-job", path: "/v1/jobs"}, body, &reply)
	return reply, err
}

// StopOptions are those of `nomad job stop`.
type StopOptions = api.DeregisterOptions

// Stop stops a job. It does not wait for the allocations.
func (c *Client) Stop(ctx context.Context, id string, options StopOptions) error {
	limited, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	_, _, err := c.api.Jobs().DeregisterOpts(id, &options, c.writeOptions(limited))
	return c.explain(ctx, request{doing: fmt.Sprintf("stopping job %q", id), right: "submit-job"}, err)
}
