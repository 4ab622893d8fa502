package controller

import (
	"context"
	"sync"
	"time"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/jobstate"
	"github.com/waypost-mesh/waypost/internal/engine/ledger/store"
	"github.com/waypost-mesh/waypost/internal/engine/reconcile"
	"github.com/waypost-mesh/waypost/internal/engine/snapshot"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// loop is one term as the active controller.
type loop struct {
	*controller
	reader    *snapshot.Reader
	syncer    *Syncer
	queue     *queue
	schedule  *schedule
	check     check
	burst     burst
	collector collector

	watches   sync.WaitGroup
	watched   map[entry.Kind]bool
	services  map[string]catalogWatch
	stopNodes context.CancelFunc // nil while the nodes are not watched
}

func newLoop(c *controller) *loop {
	l := &loop{controller: c, reader: snapshot.New(c.Nomad, c.Consul), queue: newQueue(), schedule: newSchedule(), watched: map[entry.Kind]bool{}, services: map[string]catalogWatch{}}
	l.syncer = NewSyncer(l.reader, logObserver{c.Log}, SyncOptions{Policy: c.Policy, Grace: c.Grace})
	l.check.reader = snapshot.New(c.Nomad, c.Consul)
	return l
}

// identify returns the region's identity, which names the controllers' lock. If
// there is none, it creates one under the ledger's lock, since a run may do so too.
func (l *loop) identify(ctx context.Context) (nomad.Cluster, error) {
	if err := l.Consul.Require(ctx, store.Rights(true)); err != nil {
		return nomad.Cluster{}, err
	}
	if err := l.reader.Identify(ctx); err != nil || l.reader.Cluster.ID != "" {
		return l.reader.Cluster, err
	}
	pass, err := reconcile.Begin(ctx, l.reader, logObserver{l.Log}, "a sync")
	if err != nil {
		return nomad.Cluster{}, err
	}
	defer pass.End()
	err = pass.StoreIdentity(ctx)
	return l.reader.Cluster, err
}

func (l *loop) run(ctx context.Context) {
	l.watches.Go(func() { l.watchJobs(ctx) })
	l.watches.Go(func() { l.watchLedger(ctx) })
	l.check.reader.Cluster = l.reader.Cluster
	repeat(ctx, l.health, "syncing", l.step)
	l.watches.Wait()
}

// step waits until there is work. It then writes the jobs that were just submitted, and takes
// the check of the others a step further.
func (l *loop) step(ctx context.Context) error {
	submitted, err := l.awaitWork(ctx)
	if err == nil && len(submitted) > 0 {
		// These most likely have something to write, so they take the lock at once.
		// After an error they stay due.
		err = l.burst.count(ctx, l.Consul, func() error {
			return l.pass(ctx, func() ([]jobstate.Result, error) { return l.syncer.write(ctx, submitted, urgent) })
		})
		l.schedule.awaitBurst(time.Now())
		l.schedule.checkLater(submitted, time.Now()) // for the names that they no longer need
		l.watches.Go(l.collector.collectIfNear)
	}
	if err == nil && l.check.state == looking {
		err = l.continueCheck(ctx)
	}
	return err
}

// awaitWork returns once a job has been submitted, or a check has read the cluster.
func (l *loop) awaitWork(ctx context.Context) ([]nomad.JobRef, error) {
	for ctx.Err() == nil {
		events := l.queue.take()
		for _, job := range l.schedule.note(events, time.Now()) {
			l.syncer.forget(job)
		}
		if events.read {
			if err := l.finishReading(events.readErr); err != nil {
				return nil, err
			}
		}
		submitted, others, wait := l.schedule.next(time.Now())
		if l.check.state == idle && l.schedule.beginCheck(others, time.Now()) {
			l.startReading(ctx)
		}
		if len(submitted) > 0 || l.check.state == looking {
			return submitted, nil
		}
		select {
		case <-ctx.Done():
		case <-l.queue.ready:
		case <-time.After(wait):
		}
	}
	return nil, context.Cause(ctx)
}

// pass takes in the results of some work, and watches what they depend on.
func (l *loop) pass(ctx context.Context, work func() ([]jobstate.Result, error)) error {
	start := time.Now()
	results, err := work()
	if err != nil {
		return err
	}
	l.metrics.passes.Observe(time.Since(start).Seconds())
	// A check misses a write that a restored snapshot has undone before it. A pass that read the
	// whole ledger has seen that, and its own jobs' results replace the wake.
	for _, job := range l.reader.ChangedJobs() {
		l.schedule.wake(job, time.Now())
	}
	for _, r := range results {
		if l.schedule.listings.lackJob(r) {
			l.syncer.forget(r.JobRef)
		}
		l.log(r, l.schedule.record(r, l.syncer.nextLook(r), time.Now()))
	}
	l.metrics.setJobs(l.schedule.count())
	l.watchCatalog(ctx)
	l.watchNodes(ctx)
	l.watchKinds(ctx, l.reader.Kinds())
	return nil
}

func (l *loop) watchKinds(ctx context.Context, kinds []entry.Kind) {
	for _, kind := range kinds {
		if !l.watched[kind] {
			l.watched[kind] = true
			l.watches.Go(func() { l.watchEntries(ctx, kind) })
		}
	}
}

// log logs a result that wrote something or differs from the job's last one. So a job that
// keeps failing for the same reasons is logged once.
func (l *loop) log(r jobstate.Result, changed bool) {
	log := l.Log.With("namespace", r.Namespace, "job", r.ID)
	wrote := r.State == jobstate.InSync && len(r.Changes) > 0
	switch {
	case wrote:
		for _, c := range r.Changes {
			l.metrics.changes.WithLabelValues(string(c.Action)).Inc()
			log.Debug("entry changed", "entry", c.ID().String(), "action", c.Action)
		}
		log.Info("synced", "entries", len(r.Changes))
	case !changed:
		return
	case !r.State.Troubled():
		log.Info(string(r.State))
	}
	for _, d := range r.Reasons.Folded() {
		switch {
		case d.Severity == diag.Error:
			log.Error(string(r.State), "code", d.ID, "reason", d.Detail)
		case wrote || r.Nodes: // a node whose value gets no name causes no write
			log.Warn(d.Summary, "code", d.ID, "reason", d.Detail)
		}
	}
}
