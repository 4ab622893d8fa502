package nomad

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/waypost-mesh/waypost/internal/client/request"
	"github.com/waypost-mesh/waypost/internal/job/stock"
)

// Registered is Nomad's answer to a submission.
type Registered struct {
	EvalID   string // "" for a periodic or parameterized job
	Warnings string
}

// registration is the body of a submission.
type registration struct {
	Job               json.RawMessage
	Submission        *api.JobSubmission `json:",omitempty"`
	EnforceIndex      bool               `json:",omitempty"`
	JobModifyIndex    *uint64            `json:",omitempty"`
	EvalPriority      int                `json:",omitempty"`
	PolicyOverride    bool               `json:",omitempty"`
	PreserveCounts    bool               `json:",omitempty"`
	PreserveResources bool               `json:",omitempty"`
}

func (s Submission) registration() registration {
	return registration{s.with(s.Tokens), s.source(), s.CheckIndex != nil, s.CheckIndex, s.EvalPriority, s.PolicyOverride, s.PreserveCounts, s.PreserveResources}
}

func (s Submission) submitting() call {
	return call{doing: fmt.Sprintf("submitting job %q", s.ID()), right: "register-job or submit-job", path: "/v1/jobs"}
}

// Register submits a job. since is the job's JobModifyIndex before the submission. If the
// reply is lost, Register reads the job, and sends it again only if Nomad does not have it. If
// that read fails, the error is [request.InDoubt].
func (c *Client) Register(ctx context.Context, s Submission, since uint64) (Registered, error) {
	var registered Registered
	r, body := s.submitting(), any(s.registration())
	if s.replaces != nil {
		r = call{doing: fmt.Sprintf("reverting job %q", s.ID()), right: "submit-job", path: jobPath(s.ID()) + "/revert"}
		body = api.JobRevertRequest{JobID: s.ID(), JobVersion: s.Job.Version, EnforcePriorVersion: &s.replaces.Version}
	}
	err := c.write(ctx, r, func(q *api.WriteOptions) error {
		var reply api.JobRegisterResponse
		_, err := c.api.Raw().Write(r.path, body, &reply, q)
		if err == nil && reply.JobModifyIndex == 0 {
			return errEmptyReply
		}
		registered = Registered{reply.EvalID, reply.Warnings}
		return err
	}, func(ctx context.Context) (found bool, err error) {
		registered, found, err = c.FindSubmission(ctx, s, since)
		return found, err
	})
	return registered, err
}

// FindSubmission looks for a version of the job that was made from s and whose JobModifyIndex
// is above since. If there is one, it returns what Nomad's reply to that submission would have
// been.
func (c *Client) FindSubmission(ctx context.Context, s Submission, since uint64) (_ Registered, found bool, _ error) {
	versions, err := c.versions(ctx, s.ID())
	if err != nil {
		return Registered{}, false, err
	}
	for _, version := range slices.Backward(versions) {
		if version.JobModifyIndex <= since || version.Stop != s.Job.Stop || !maps.Equal(version.Meta, s.Job.Meta) {
			continue
		}
		// Someone else may have submitted the job meanwhile. Where Nomad has not
		// kept the source, the meta and its declaration are all there is to go by.
		source, err := c.source(ctx, version)
		if err != nil {
			return Registered{}, false, err
		}
		if source != nil && !s.hasSource(*source) {
			continue
		}
		evalID, err := c.evaluationOf(ctx, version)
		if err != nil || evalID != "" || version.Launches() { // a version with no such evaluation came from scaling
			return Registered{EvalID: evalID}, err == nil, err
		}
	}
	return Registered{}, false, nil
}

// evaluationOf returns the evaluation that came with the submission of a version, or "".
func (c *Client) evaluationOf(ctx context.Context, version *stock.Job) (string, error) {
	var evals []api.Evaluation
	err := c.get(ctx, reading(version.ID, "/evaluations"), &evals)
	for _, e := range evals {
		if e.TriggeredBy == "job-register" && e.JobModifyIndex == version.JobModifyIndex {
			return e.ID, nil
		}
	}
	return "", err
}

// StopOptions are those of `nomad job stop`.
type StopOptions = api.DeregisterOptions

// Stop stops a job, and does not wait for its allocations. A lost reply is
// handled as by [Client.Register]. A job that is not [Addressable] is submitted
// as stopped, and cannot be purged.
func (c *Client) Stop(ctx context.Context, job *stock.Job, options StopOptions) error {
	r := call{doing: fmt.Sprintf("stopping job %q", job.ID), right: "deregister-job or submit-job"}
	if options.Purge {
		r.right = "purge-job or submit-job"
	}
	send := func(q *api.WriteOptions) error {
		_, _, err := c.api.Jobs().DeregisterOpts(job.ID, &options, q)
		return err
	}
	if !Addressable(job.ID) {
		stopped := *job
		stopped.Stop, options.Purge, r.right = true, false, "register-job or submit-job, for a job with this ID,"
		send = func(q *api.WriteOptions) error {
			_, err := c.api.Raw().Write("/v1/jobs", registration{Job: stopped.JSON(), EvalPriority: options.EvalPriority}, nil, q)
			return err
		}
	}
	return c.write(ctx, r, send, func(ctx context.Context) (bool, error) {
		now, err := c.Job(ctx, job.ID)
		return err == nil && (now == nil || now.Stop && !options.Purge), err
	})
}

// CheckPurge returns an error if Nomad says that the token may not purge a job.
// It asks to purge the empty ID, which Nomad refuses after checking the token.
// Any other failure is left for the real request to report.
func (c *Client) CheckPurge(ctx context.Context, id string) error {
	r := call{doing: fmt.Sprintf("purging job %q", id), right: "purge-job or submit-job"}
	err := c.send(ctx, r, request.Request{Send: func(ctx context.Context, _ time.Duration) error {
		_, _, err := c.api.Jobs().Deregister("", true, c.writeOptions(ctx))
		return err
	}})
	if Denied(err) {
		return err
	}
	return nil
}
