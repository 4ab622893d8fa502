package controller

import (
	"slices"
	"testing"
	"time"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/jobstate"
	"github.com/waypost-mesh/waypost/internal/engine/ledger"
)

// clocked is a schedule with a clock that only the test moves.
type clocked struct {
	*schedule
	t   *testing.T
	now time.Time
}

func newClocked(t *testing.T) *clocked {
	c := &clocked{schedule: newSchedule(), t: t, now: time.Unix(1e9, 0)}
	c.expect(false) // the first resync
	return c
}

func ref(id string) nomad.JobRef { return nomad.JobRef{Namespace: "default", ID: id} }

func (c *clocked) listed(id string, was, is nomad.Listed) []nomad.JobRef {
	n := newEvents()
	n.noteJob(ref(id), is, was.Spec != is.Spec)
	return c.note(n, c.now)
}

func (c *clocked) submit(id string) {
	c.listed(id, nomad.Listed{}, nomad.Listed{HasMeta: true, Spec: 1})
}

func (c *clocked) changeAllocations(id string) []nomad.JobRef {
	return c.listed(id, nomad.Listed{HasMeta: true, Spec: 1}, nomad.Listed{HasMeta: true, Spec: 1, Activity: 2})
}

func (c *clocked) edit(name string) {
	n := newEvents()
	n.names[name] = true
	c.note(n, c.now)
}

// result is that of a job that has a record, and whose entries have its name.
func result(id string, state jobstate.State, reasons ...string) jobstate.Result {
	r := jobstate.Result{JobRef: ref(id), State: state, Names: []string{id}, Record: ledger.Record{Rewriting: []string{id}}}
	for _, reason := range reasons {
		r.Reasons.Add(diag.Diagnostic{Severity: diag.Error, Detail: reason})
	}
	return r
}

func (c *clocked) finish(state jobstate.State, ids ...string) {
	for _, id := range ids {
		c.submit(id)
		c.record(result(id, state), 0, c.now)
	}
}

func (c *clocked) expect(urgent bool, ids ...string) (wait time.Duration) {
	c.t.Helper()
	submitted, others, wait := c.next(c.now)
	isUrgent := len(submitted) > 0
	var got []string
	for _, job := range slices.Concat(submitted, others) {
		got = append(got, job.ID)
	}
	if !slices.Equal(got, ids) || isUrgent != urgent {
		c.t.Fatalf("next pass has %q, urgent %v; want %q, urgent %v", got, isUrgent, ids, urgent)
	}
	return wait
}

func TestOnlyJobsThatConcernWaypostAreRead(t *testing.T) {
	c := newClocked(t)
	if changed := c.listed("plain", nomad.Listed{}, nomad.Listed{Spec: 1}); changed != nil {
		t.Errorf("a job with no declaration counts as changed: %v", changed)
	}
	c.expect(false)

	c.finish(jobstate.InSync, "web")
	c.listed("web", nomad.Listed{HasMeta: true, Spec: 1}, nomad.Listed{Spec: 2})
	c.expect(true, "web") // its old claims have to go

	c.record(jobstate.Result{JobRef: ref("web"), State: jobstate.InSync}, 0, c.now)
	c.now = c.now.Add(Resync)
	c.expect(false)
}

func TestAnEntryWakesTheJobsThatNameIt(t *testing.T) {
	for name, want := range map[string][]string{"a": {"a"}, "other": nil, "global": {"a", "b"}, "*": {"a", "b"}} {
		c := newClocked(t)
		c.finish(jobstate.InSync, "a", "b")
		c.edit(name)
		c.expect(false, want...)
	}
}

func TestResyncChecksAllJobsInOnePass(t *testing.T) {
	c := newClocked(t)
	c.finish(jobstate.InSync, "a")
	c.now = c.now.Add(time.Minute)
	c.finish(jobstate.InSync, "b")
	c.now = c.now.Add(c.expect(false))
	c.expect(false, "a", "b")
}

func TestEventDuringACheckCallsForAnother(t *testing.T) {
	c := newClocked(t)
	c.finish(jobstate.InSync, "api", "db", "web")
	c.edit("global")
	_, others, _ := c.next(c.now)
	if !c.beginCheck(others, c.now) {
		t.Fatal("no check is due")
	}
	c.expect(false)

	c.edit("api")
	c.submit("db")
	c.record(result("db", jobstate.InSync), 0, c.now) // written, and so newer than the check
	if left := c.unchecked(); !slices.Equal(left, []nomad.JobRef{ref("api"), ref("web")}) {
		t.Fatalf("the check has %v left", left)
	}
	c.record(result("api", jobstate.InSync), 0, c.now)
	c.expect(false, "api")

	c.abandonCheck(c.now)
	c.expect(false, "api", "web")
}

func TestTroubleBacksOffUntilTheJobIsResubmitted(t *testing.T) {
	c := newClocked(t)
	c.submit("web")
	for _, seconds := range []int{1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300} {
		c.record(result("web", jobstate.Failed), 0, c.now)
		c.resyncAt = c.now.Add(Resync)
		wait := c.expect(false)
		if wait != time.Duration(seconds)*time.Second {
			t.Fatalf("waits %v, want %d s", wait, seconds)
		}
		c.now = c.now.Add(wait)
		c.expect(false, "web")
	}
	c.finish(jobstate.Failed, "web")
	if wait := c.expect(false); wait != firstRetry {
		t.Errorf("waits %v after a new submission, want %v", wait, firstRetry)
	}
}

func TestAFailureWaitsOutItsPauseButAConflictDoesNot(t *testing.T) {
	c := newClocked(t)
	c.finish(jobstate.Failed, "failed")
	c.finish(jobstate.Conflict, "conflict")
	c.edit("failed")
	c.edit("conflict")
	if changed := c.changeAllocations("failed"); len(changed) != 1 {
		t.Error("the retry would use what was read before the job's allocations changed")
	}
	c.expect(false, "conflict")
}

func TestAStoppingJobIsDueWhenItsResultSays(t *testing.T) {
	c := newClocked(t)
	c.submit("web")
	r := result("web", jobstate.Stopping)
	c.record(r, time.Minute, c.now)
	if wait := c.expect(false); wait != time.Minute {
		t.Errorf("waits %v, want a minute", wait)
	}
	c.changeAllocations("web")
	c.expect(false, "web")
}

func TestACheckThatFindsAJobGoneDropsItsRetry(t *testing.T) {
	c := newClocked(t)
	c.finish(jobstate.Conflict, "web")
	c.checkToo([]nomad.JobRef{ref("web")})
	c.record(jobstate.Result{JobRef: ref("web"), State: jobstate.InSync}, 0, c.now)
	c.now = c.now.Add(firstRetry)
	c.expect(false)
}

func TestWhichResultsCountAsChanged(t *testing.T) {
	c := newClocked(t)
	c.submit("web")
	for i, step := range []struct {
		jobstate.Result
		changed bool
	}{
		{result("web", jobstate.InSync), false},
		{result("web", jobstate.Refused, "one"), true},
		{result("web", jobstate.Refused, "one"), false},
		{result("web", jobstate.Refused, "two"), true},
		{result("web", jobstate.InSync), true},
	} {
		if changed := c.record(step.Result, 0, c.now); changed != step.changed {
			t.Errorf("step %d: changed is %v", i, changed)
		}
		if counts := c.count(); len(counts) != 1 || counts[step.State] != 1 {
			t.Errorf("step %d: counts are %v", i, counts)
		}
	}
}

func TestOnlyANewSubmissionCutsACheckShort(t *testing.T) {
	w := &jobWatch{loop: &loop{queue: newQueue()}, specs: map[nomad.JobRef]uint64{}}
	var known map[nomad.JobRef]nomad.Listed
	list := func(web nomad.Listed) {
		listed := map[nomad.JobRef]nomad.Listed{ref("web"): web, ref("plain"): {Spec: web.Activity}}
		w.queue.add(func(e *events) { w.compare(e, known, listed) })
		known = listed
	}
	stream := func(web nomad.Listed) { w.submitted(ref("web"), web) }
	for i, step := range []struct {
		shows          func(nomad.Listed)
		spec, activity uint64
		isNew          bool
	}{
		{list, 1, 1, true},
		{list, 1, 2, false},
		{stream, 3, 0, true},
		{list, 3, 3, false},
		{list, 4, 4, true},
		{stream, 3, 0, false}, // a new stream repeats all since the last list
		{stream, 4, 0, false},
		{list, 1, 1, true}, // Nomad was restored from a snapshot
	} {
		step.shows(nomad.Listed{HasMeta: true, Spec: step.spec, Activity: step.activity})
		if got := w.queue.hasSubmission(); got != step.isNew {
			t.Errorf("step %d counts as a submission: %t", i, got)
		}
		w.queue.take()
	}
}

func TestOnlySubmissionsBreakARest(t *testing.T) {
	c := newClocked(t)
	c.finish(jobstate.InSync, "api", "db", "web")
	c.rest(c.now)
	c.edit("api")
	if wait := c.expect(false); wait != 3*restPerJob {
		t.Fatalf("the rest is %v for three jobs, want %v", wait, 3*restPerJob)
	}

	c.now = c.now.Add(2 * restPerJob)
	c.submit("web")
	c.expect(true, "web")
	c.record(result("web", jobstate.InSync), 0, c.now)
	c.rest(c.now)

	c.now = c.now.Add(restPerJob)
	c.expect(false, "api")
}

func TestACheckWaitsForABurstOfSubmissions(t *testing.T) {
	const pause = 2 * restPerJob
	begin := func(t *testing.T) *clocked {
		c := newClocked(t)
		c.finish(jobstate.InSync, "api", "web")
		c.awaitBurst(c.now)
		c.edit("api")
		c.expect(false)
		return c
	}
	t.Run("until it ends", func(t *testing.T) {
		c := begin(t)
		c.now = c.now.Add(c.expect(false))
		c.expect(false, "api")
	})
	t.Run("but not for ever, whatever is checked sooner", func(t *testing.T) {
		c := begin(t)
		for range 2*maxPauses - 1 {
			c.now = c.now.Add(pause / 2)
			c.awaitBurst(c.now)
			c.expect(false)
			c.beginCheck([]nomad.JobRef{ref("web")}, c.now) // as for a new instance
		}
		c.now = c.now.Add(pause / 2)
		c.awaitBurst(c.now)
		c.expect(false, "api")
	})
	t.Run("and not if someone else has edited an entry", func(t *testing.T) {
		c := begin(t)
		c.note(events{edited: true}, c.now)
		c.expect(false, "api")
	})
}
