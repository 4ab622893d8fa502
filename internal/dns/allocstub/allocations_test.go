package allocstub

import (
	"maps"
	"testing"
	"testing/fstest"
)

func TestOnlyNomadsNamespacesAreFound(t *testing.T) {
	const alloc = "0c3a1c9e-5f0b-4c52-8f0e-3d1b7a9e2c44"
	result := func(id string) []byte {
		return []byte(`{"containerId": "` + id + `", "result": {"interfaces": [{"name": "nomad"}, {"name": "eth0", "sandbox": "/run/netns/x"}]}}`)
	}
	got, err := allocations(fstest.MapFS{
		"nomad":        {Data: result(alloc)},
		"podman":       {Data: result("9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08")},
		"half-written": {Data: result("1" + alloc[1:])[:60]},
	})
	if want := map[string]string{alloc: "/run/netns/x"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}
