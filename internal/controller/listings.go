package controller

import (
	"maps"
	"slices"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/engine/jobstate"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// listings are the last answers of the watches on jobs and entries. A watch finds changes by
// comparing two answers, so it misses the end of anything that began after the first. Until a
// watch has listed what a job's result rests on, only another look at the job shows that it is gone.
type listings struct {
	jobs    map[nomad.JobRef]nomad.Listed
	entries map[entry.Kind]map[string]uint64
}

func newListings() listings { return listings{entries: map[entry.Kind]map[string]uint64{}} }

// update takes in the listings that newer has.
func (l *listings) update(newer listings) {
	if newer.jobs != nil {
		l.jobs = newer.jobs
	}
	maps.Copy(l.entries, newer.entries)
}

// lackJob reports whether a result is of a running job that has not been listed.
func (l listings) lackJob(r jobstate.Result) bool {
	_, listed := l.jobs[r.JobRef]
	return r.Running && !listed
}

// lackEntry reports whether a result rests on an entry that has not been listed. A kind
// with no listing yet does not count, since its first one wakes all jobs.
func (l listings) lackEntry(r jobstate.Result) bool {
	return slices.ContainsFunc(r.Entries, func(id entry.ID) bool {
		_, listed := l.entries[id.Kind][id.Name]
		return !listed && l.entries[id.Kind] != nil
	})
}
