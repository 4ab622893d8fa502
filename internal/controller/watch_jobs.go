package controller

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/mesh/declaration"
)

// jobWatch learns of changes to jobs in two ways. The list of jobs has no gaps, but its cost grows
// with the cluster. Nomad's event stream shows a submission at once, and so lets the list wait.
type jobWatch struct {
	*loop
	index     atomic.Uint64 // of the last list
	streaming atomic.Bool

	specs map[nomad.JobRef]uint64 // the last that either has shown; the queue guards it
}

// streamFor is how long one event stream is used. It has the namespaces that were there at its start.
const streamFor = time.Minute

func (l *loop) watchJobs(ctx context.Context) {
	w := &jobWatch{loop: l, specs: map[nomad.JobRef]uint64{}}
	var known map[nomad.JobRef]nomad.Listed
	repeat(ctx, l.health, "Nomad's jobs", func(ctx context.Context) error {
		listed, next, err := l.Nomad.Jobs(ctx, declaration.MetaKey, w.index.Load())
		w.index.Store(next)
		if err != nil {
			return err
		}
		l.queue.add(func(e *events) { w.compare(e, known, listed) })
		if known == nil {
			l.watches.Go(func() { w.stream(ctx) })
		}
		known = listed

		// Any change to any allocation ends this query, and a longer list costs Nomad's
		// servers more, so the pause grows with the list.
		perJob := 50 * time.Microsecond
		if w.streaming.Load() {
			perJob = time.Millisecond
		}
		listedAt := time.Now()
		l.burst.wait(ctx, 20*time.Millisecond+time.Duration(len(listed))*perJob, func() bool {
			return w.streaming.Load() && time.Since(listedAt) < streamFor
		})
		return nil
	})
}

func (w *jobWatch) compare(e *events, known, listed map[nomad.JobRef]nomad.Listed) {
	e.listings.jobs = listed
	for job, is := range listed {
		if was := known[job]; is != was {
			e.noteJob(job, is, was.Spec != is.Spec && w.isNew(job, is))
		}
	}
	for job, was := range known {
		if _, still := listed[job]; !still {
			e.noteJob(job, nomad.Listed{}, was.Spec != 0)
		}
	}
	maps.DeleteFunc(w.specs, func(job nomad.JobRef, _ uint64) bool { _, still := listed[job]; return !still })
}

// isNew reports whether neither way has shown this version of a job before.
func (w *jobWatch) isNew(job nomad.JobRef, is nomad.Listed) bool {
	was := w.specs[job]
	w.specs[job] = is.Spec
	return was != is.Spec
}

// stream follows the events until ctx ends. Their failure is no trouble, since the list shows everything.
func (w *jobWatch) stream(ctx context.Context) {
	for ctx.Err() == nil {
		turn, end := context.WithTimeout(ctx, streamFor)
		if after := w.index.Load(); after != 0 {
			err := w.Nomad.Submissions(turn, declaration.MetaKey, after, func() { w.streaming.Store(true) }, w.submitted)
			if turn.Err() == nil {
				w.streaming.Store(false)
				w.Log.Debug("without Nomad's event stream, jobs are listed more often", "error", err)
			}
		}
		<-turn.Done()
		end()
	}
}

// submitted ignores older versions, which a new stream repeats if they came after the last list.
func (w *jobWatch) submitted(job nomad.JobRef, is nomad.Listed) {
	w.queue.add(func(e *events) {
		if is.Spec > w.specs[job] {
			w.specs[job] = is.Spec
			e.noteJob(job, is, true)
		}
	})
}
