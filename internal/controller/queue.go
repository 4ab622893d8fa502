package controller

import (
	"sync"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
)

// events are what the watches have seen since the loop last looked.
type events struct {
	jobs       map[nomad.JobRef]jobEvent
	names      map[string]bool // of entries that changed, folded
	services   map[string]bool // whose instances changed, folded
	nodes      bool            // a node has changed
	ledger     bool            // a record has changed
	everything bool            // any entry may have changed
	edited     bool            // some of those changes are not the controller's own
	submitted  bool            // a job that declares something has a new version
	listings   listings        // those that are new

	read    bool // a check has ended its read of the cluster
	readErr error
}

type jobEvent struct {
	declares    bool
	resubmitted bool // otherwise only its status or allocations changed
}

func newEvents() events {
	return events{jobs: map[nomad.JobRef]jobEvent{}, names: map[string]bool{}, services: map[string]bool{}, listings: newListings()}
}

func (e *events) noteJob(job nomad.JobRef, is nomad.Listed, resubmitted bool) {
	e.jobs[job] = jobEvent{declares: is.HasMeta, resubmitted: resubmitted || e.jobs[job].resubmitted}
	e.submitted = e.submitted || is.HasMeta && resubmitted
}

// queue gathers events, so that many changes make one pass.
type queue struct {
	mu     sync.Mutex // guards events
	events events
	ready  chan struct{}
}

func newQueue() *queue { return &queue{events: newEvents(), ready: make(chan struct{}, 1)} }

func (q *queue) add(note func(*events)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	note(&q.events)
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

func (q *queue) hasSubmission() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.events.submitted
}

func (q *queue) take() events {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.events
	q.events = newEvents()
	return taken
}
