package controller

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/jobstate"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
)

// Resync is how often all jobs are checked. It bounds how long a change can go
// unseen that no watch shows, such as the last sidecar that dialled a retained
// name going away.
const Resync = 10 * time.Minute

const (
	firstRetry = time.Second
	lastRetry  = 5 * time.Minute

	// Each check makes Consul's leader list all entries, however few jobs are due. A pause
	// after each limits that load.
	restPerJob = 2 * time.Millisecond
)

// schedule says when to look at which job. It does no I/O and reads no clock.
type schedule struct {
	jobs      map[nomad.JobRef]*tracked
	listings  listings
	resyncAt  time.Time
	restUntil time.Time // only submissions are acted on before it

	ledger bool // it has changed since the last check began

	// These are about the time since the last check that took all due jobs.
	edited     bool      // someone else has changed entries
	burstBegan time.Time // the first submission; see [burst]
	burstUntil time.Time // when that burst counts as over
}

type tracked struct {
	due       time.Time     // zero if only an event or a resync calls for a look
	urgent    bool          // it was just submitted, so there is most likely something to write
	waitedFor bool          // a new instance or node may be waiting for its route, so no rest delays the look
	inCheck   bool          // it waits for its result from the check that is under way
	retry     time.Duration // the last pause after trouble, or after a result that the listings lack

	// From the last result.
	state    jobstate.State
	reasons  diag.List
	names    []string
	services []string
	counted  []string
	nodes    bool
}

func newSchedule() *schedule {
	return &schedule{jobs: map[nomad.JobRef]*tracked{}, listings: newListings()}
}

// wake makes a job due, and starts to track it if need be. One that is due
// already keeps its place in line.
func (s *schedule) wake(job nomad.JobRef, now time.Time) *tracked {
	t := s.jobs[job]
	if t == nil {
		t = &tracked{}
		s.jobs[job] = t
	}
	if t.due.IsZero() || t.due.After(now) {
		t.due = now
	}
	return t
}

// note takes in events, and returns the jobs that have changed in Nomad.
func (s *schedule) note(e events, now time.Time) (changed []nomad.JobRef) {
	s.listings.update(e.listings)
	var anyResubmitted bool // any job may declare a new backend
	for job, what := range e.jobs {
		anyResubmitted = anyResubmitted || what.resubmitted
		t := s.jobs[job]
		switch {
		case t == nil && !what.declares:
			continue
		case what.resubmitted:
			t = s.wake(job, now)
			t.urgent, t.retry = true, 0
		case t == nil || t.state != jobstate.Failed:
			s.wake(job, now)
		}
		changed = append(changed, job)
	}
	s.ledger, s.edited = s.ledger || e.ledger, s.edited || e.edited
	if anyResubmitted || len(e.services) > 0 || e.nodes {
		s.wakeIf(now, func(t *tracked) bool {
			valuesChanged := e.nodes && t.nodes || slices.ContainsFunc(t.services, func(service string) bool { return e.services[service] })
			t.waitedFor = t.waitedFor || valuesChanged
			return valuesChanged || anyResubmitted && len(t.services) > 0
		})
	}
	switch {
	case e.everything || slices.ContainsFunc(slices.Collect(maps.Keys(e.names)), plan.Universal):
		s.wakeIf(now, func(*tracked) bool { return true })
	case len(e.names) > 0:
		s.wakeIf(now, func(t *tracked) bool {
			return slices.ContainsFunc(t.names, func(name string) bool { return e.names[name] })
		})
	}
	return changed
}

// wakeIf wakes the chosen jobs. One that has failed waits out its pause, since
// the undoing of its own writes would wake it at once.
func (s *schedule) wakeIf(now time.Time, chosen func(*tracked) bool) {
	for job, t := range s.jobs {
		if t.state != jobstate.Failed && chosen(t) {
			s.wake(job, now)
		}
	}
}

// next returns the jobs that were just submitted, and the others that are due for a check,
// the longest due first. wait is how long that holds without an event.
func (s *schedule) next(now time.Time) (submitted, others []nomad.JobRef, wait time.Duration) {
	if !now.Before(s.resyncAt) {
		s.wakeIf(now, func(*tracked) bool { return true })
		s.resyncAt = now.Add(Resync)
	}
	wait = s.resyncAt.Sub(now)
	for job, t := range s.jobs {
		switch {
		case t.due.IsZero():
		case t.due.After(now):
			wait = min(wait, t.due.Sub(now))
		case t.urgent:
			submitted = append(submitted, job)
		default:
			others = append(others, job)
		}
	}
	longestDue := func(a, b nomad.JobRef) int { return cmp.Or(s.jobs[a].due.Compare(s.jobs[b].due), a.Compare(b)) }
	slices.SortFunc(submitted, longestDue)
	slices.SortFunc(others, longestDue)
	if from := s.checkFrom(); (len(others) > 0 || s.ledger) && now.Before(from) {
		others, wait = slices.DeleteFunc(others, func(job nomad.JobRef) bool { return !s.jobs[job].waitedFor }), min(wait, from.Sub(now))
	}
	return submitted, others, wait
}

// checkFrom returns the earliest time for a check that nobody waits for.
func (s *schedule) checkFrom() time.Time {
	if s.edited || s.burstUntil.Before(s.restUntil) {
		return s.restUntil
	}
	return s.burstUntil
}

// beginCheck reports whether a check is due, given the jobs that [schedule.next] has for
// one. They are then no longer due, so an event during the check calls for another.
func (s *schedule) beginCheck(jobs []nomad.JobRef, now time.Time) bool {
	if len(jobs) == 0 && (!s.ledger || now.Before(s.checkFrom())) {
		return false
	}
	for _, job := range jobs {
		t := s.jobs[job]
		t.due, t.waitedFor, t.inCheck = time.Time{}, false, true
	}
	s.ledger = false
	if !now.Before(s.checkFrom()) { // an earlier check leaves out the jobs that nobody waits for
		s.edited, s.burstBegan = false, time.Time{}
	}
	return true
}

// checkToo adds jobs to the check that is under way, but none that waits out its pause after a failure.
func (s *schedule) checkToo(jobs []nomad.JobRef) {
	for _, job := range jobs {
		if s.jobs[job] == nil {
			s.jobs[job] = &tracked{}
		}
		t := s.jobs[job]
		t.inCheck = t.inCheck || t.state != jobstate.Failed
	}
}

// checkLater makes those of some jobs due that are in sync.
func (s *schedule) checkLater(jobs []nomad.JobRef, now time.Time) {
	for _, job := range jobs {
		if t := s.jobs[job]; t != nil && t.state == jobstate.InSync {
			s.wake(job, now)
		}
	}
}

// unchecked returns the jobs that are left of the check.
func (s *schedule) unchecked() (jobs []nomad.JobRef) {
	for job, t := range s.jobs {
		if t.inCheck {
			jobs = append(jobs, job)
		}
	}
	slices.SortFunc(jobs, nomad.JobRef.Compare)
	return jobs
}

// abandonCheck makes what is left of the check due again.
func (s *schedule) abandonCheck(now time.Time) {
	for _, job := range s.unchecked() {
		s.wake(job, now).inCheck = false
	}
	s.ledger = true
}

// rest notes that a check has read the cluster. One during a rest does not prolong it.
func (s *schedule) rest(now time.Time) {
	if !now.Before(s.restUntil) {
		s.restUntil = now.Add(s.pause())
	}
}

// awaitBurst notes a submission, and has the next check wait for more of them.
func (s *schedule) awaitBurst(now time.Time) {
	if s.burstBegan.IsZero() {
		s.burstBegan = now
	}
	s.burstUntil = now.Add(min(s.pause(), maxPauses*s.pause()-now.Sub(s.burstBegan)))
}

func (s *schedule) pause() time.Duration { return time.Duration(len(s.jobs)) * restPerJob }

// record notes a job's result, and reports whether that differs from its last. A
// new job counts as having been in sync. again, if not zero, is when to look next.
func (s *schedule) record(r jobstate.Result, again time.Duration, now time.Time) (changed bool) {
	t := s.jobs[r.JobRef]
	changed = r.State != cmp.Or(t.state, jobstate.InSync) || (r.State.Troubled() || r.Nodes) && !r.Reasons.SameWords(t.reasons)
	pause := min(max(2*t.retry, firstRetry), lastRetry)
	was := *t
	*t = tracked{state: r.State, reasons: r.Reasons, names: r.Names, services: r.Services, counted: r.Counted, nodes: r.Nodes}
	switch {
	case was.inCheck && !was.due.IsZero() && !was.due.After(now) && !was.urgent: // the result may be older than that event
		t.due, t.waitedFor, t.retry = was.due, was.waitedFor, was.retry
	case r.Gone():
		delete(s.jobs, r.JobRef)
	case r.State.Troubled(), s.listings.lackJob(r), s.listings.lackEntry(r):
		t.due, t.retry = now.Add(pause), pause
	case again > 0:
		t.due = now.Add(again)
	}
	return changed
}

// services returns those whose instances some job's routes follow, each with whether
// their health counts too.
func (s *schedule) services() map[string]bool {
	all := map[string]bool{}
	for _, t := range s.jobs {
		for _, service := range t.services {
			all[service] = all[service] || slices.Contains(t.counted, service)
		}
	}
	return all
}

// followsNodes reports whether some job's names follow the nodes.
func (s *schedule) followsNodes() bool {
	for _, t := range s.jobs {
		if t.nodes {
			return true
		}
	}
	return false
}

// count returns how many jobs are in each state.
func (s *schedule) count() map[jobstate.State]int {
	counts := map[jobstate.State]int{}
	for _, t := range s.jobs {
		if t.state != "" {
			counts[t.state]++
		}
	}
	return counts
}
