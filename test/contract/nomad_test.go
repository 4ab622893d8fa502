package contract

import (
	"errors"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/waypost-mesh/waypost/internal/client/consul"
	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/test/fake"
	"github.com/waypost-mesh/waypost/test/stack/stacktest"
)

// deploy submits a job, and waits until its allocations are the only ones.
func deploy(t *testing.T, c *nomad.Client, job nomad.Submission) {
	t.Helper()
	registered := ok(c.Register(t.Context(), job, 0))(t)
	scheduled := ok(c.AwaitEval(t.Context(), registered.EvalID))(t)
	want(t, "the deployment succeeds", ok(c.AwaitDeployment(t.Context(), scheduled.DeploymentID, func(nomad.Deployment) {}))(t).Succeeded(), true)
	stacktest.Must(t, c.AwaitStopped(t.Context(), job.ID(), false, func(int) {}))
}

func TestJobFromSubmissionToPurge(t *testing.T) {
	onBoth(t, func(t *testing.T, c *nomad.Client, _ *consul.Client) {
		v0, v1 := fake.Job("life", "first"), fake.Job("life", "second")
		state := func() nomad.State { return ok(c.State(t.Context(), "life"))(t) }
		listed := func() nomad.Listed {
			jobs, _, err := c.Jobs(t.Context(), "waypost", 0)
			stacktest.Must(t, err)
			return jobs[nomad.JobRef{Namespace: "default", ID: "life"}]
		}
		want(t, "a missing job", state().Job, nil)
		want(t, "the index of a missing job", ok(c.Plan(t.Context(), v0))(t).JobModifyIndex, 0)

		deploy(t, c, v0)
		index := state().Job.JobModifyIndex
		want(t, "the listed index", listed().Spec, index)
		want(t, "it is listed with its meta", listed().HasMeta, true)
		want(t, "the same job is a new version", ok(c.Plan(t.Context(), v0))(t).NewVersion(), false)
		ok(c.Register(t.Context(), v0, index))(t)
		want(t, "the index after the same job", state().Job.JobModifyIndex, index)
		want(t, "the index in a plan", ok(c.Plan(t.Context(), v1))(t).JobModifyIndex, index)
		want(t, "another job is a new version", ok(c.Plan(t.Context(), v1))(t).NewVersion(), true)

		deploy(t, c, v1)
		s := state()
		want(t, "the version", s.Job.Version, 1)
		want(t, "the previous version is stable", s.Previous().Stable, true)
		want(t, "the running versions", len(s.Running), 1)
		want(t, "the running version", s.Running[0].Meta["waypost"], "second")
		want(t, "the ended allocations", len(s.Ended), 1)
		want(t, "the latest deployment", ok(c.LatestDeployment(t.Context(), s.Job))(t).JobVersion, 1)

		stacktest.Must(t, c.Stop(t.Context(), s.Job, nomad.StopOptions{}))
		stacktest.Must(t, c.AwaitStopped(t.Context(), "life", true, func(int) {}))
		s = state()
		want(t, "it is stopped", s.Job.Stop, true)
		want(t, "the version of a stop", s.Job.Version, 2)
		want(t, "the running versions after it", len(s.Running), 0)

		stacktest.Must(t, c.CheckPurge(t.Context(), "life"))
		want(t, "the version after checking for a purge", state().Job.Version, 2)
		stacktest.Must(t, c.Stop(t.Context(), s.Job, nomad.StopOptions{Purge: true}))
		want(t, "a purged job", ok(c.Job(t.Context(), "life"))(t), nil)
		want(t, "its listing", listed(), nomad.Listed{})
	})
}

func TestSubmissionCanBeFoundWithoutItsReply(t *testing.T) {
	onBoth(t, func(t *testing.T, c *nomad.Client, _ *consul.Client) {
		ours, theirs := fake.Job("lost", "ours"), fake.Job("lost", "theirs")
		find := func(job nomad.Submission, since uint64) string {
			registered, found, err := c.FindSubmission(t.Context(), job, since)
			stacktest.Must(t, err)
			want(t, "found with an evaluation", found, registered.EvalID != "")
			return registered.EvalID
		}
		want(t, "before it", find(ours, 0), "")
		registered := ok(c.Register(t.Context(), ours, 0))(t)
		index := ok(c.Job(t.Context(), "lost"))(t).JobModifyIndex
		want(t, "after it", find(ours, 0), registered.EvalID)
		want(t, "since its own index", find(ours, index), "")
		want(t, "another job", find(theirs, 0), "")

		otherSource := ours
		otherSource.Source = &api.JobSubmission{Source: string(ours.Job.Wrapped()) + " ", Format: "json"}
		want(t, "the same meta from another source", find(otherSource, 0), "")
		ok(c.Register(t.Context(), theirs, index))(t)
		want(t, "after someone else's", find(ours, 0), registered.EvalID)

		ours.CheckIndex = &index
		_, err := c.Register(t.Context(), ours, ok(c.Job(t.Context(), "lost"))(t).JobModifyIndex)
		_, refused := errors.AsType[*nomad.RefusedError](err)
		want(t, "an old check index is refused", refused, true)
	})
}

func TestClusterIdentityIsCreatedOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, c *nomad.Client, _ *consul.Client) {
		want(t, "no identity", ok(c.Cluster(t.Context()))(t), nomad.Cluster{})
		cluster := ok(c.NewCluster(t.Context()))(t)
		want(t, "the region", cluster.Region, "global")
		stacktest.Must(t, c.StoreCluster(t.Context(), cluster))
		want(t, "a second identity is refused", c.StoreCluster(t.Context(), ok(c.NewCluster(t.Context()))(t)) != nil, true)
		want(t, "the identity", ok(c.Cluster(t.Context()))(t), cluster)
	})
}
