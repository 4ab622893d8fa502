package controller

import (
	"path/filepath"
	"testing"

	"github.com/waypost-mesh/waypost/test/stack"
)

// A restore takes indexes back, so the controller's copies and its blocking
// queries are ahead of the truth. Those queries end with their wait or with the
// next write, which an unrelated job supplies here.
func TestSnapshotsRestoredUnderARunningController(t *testing.T) {
	s := start(t, stack.Options{Engines: stack.NomadServer, DurableConsul: true})
	s.controller(t, nil, "-grace", "0")
	changed, purged := job{id: "changed"}, job{id: "purged", declares: allows("purged", "x")}
	added := job{id: "added", declares: selects("added-blue", "api", "blue")}
	isAsBefore := func() {
		t.Helper()
		s.has(t, "service-intentions/changed", "old")
		s.loses(t, "service-intentions/changed", "new")
		s.has(t, "service-intentions/purged")
		s.loses(t, "service-resolver/added-blue", "")
		s.loses(t, "service-resolver/api", "")
		s.status(t, added.id, "gone")
	}
	isAsAfter := func() {
		t.Helper()
		s.has(t, "service-intentions/changed", "new")
		s.loses(t, "service-intentions/changed", "old")
		s.loses(t, "service-intentions/purged", "")
		s.has(t, "service-resolver/added-blue", "Redirect")
		s.status(t, purged.id, "gone")
	}

	s.submit(t, changed.with(allows("changed", "old")), purged)
	isAsBefore()
	ofConsul, ofNomad := filepath.Join(t.TempDir(), "consul.snap"), filepath.Join(t.TempDir(), "nomad.snap")
	s.MustRun(t, "consul", "snapshot", "save", ofConsul)
	s.MustRun(t, "nomad", "operator", "snapshot", "save", ofNomad)

	s.submit(t, changed.with(allows("changed", "new")), added)
	s.stop(t, purged, true)
	s.PutEntries(t, `{"Kind": "service-defaults", "Name": "by-hand"}`)
	isAsAfter()

	t.Log("Consul goes back, and is brought up to the jobs again")
	s.MustRun(t, "consul", "snapshot", "restore", ofConsul)
	s.is(t, "service-defaults/by-hand", "")
	s.submit(t, job{id: "first-bystander", declares: allows("first-bystander", "x")})
	isAsAfter()

	t.Log("Nomad goes back, and Consul follows")
	s.MustRun(t, "nomad", "operator", "snapshot", "restore", ofNomad)
	s.submit(t, job{id: "second-bystander"})
	isAsBefore()
}
