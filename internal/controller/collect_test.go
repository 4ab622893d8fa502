package controller

import (
	"runtime"
	"testing"
)

func TestCollectsOnlyOnceTheHeapHasGrown(t *testing.T) {
	forced := func() uint32 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.NumForcedGC
	}
	const megabyte = 1 << 20
	live := make([][]byte, 64)
	for i := range live {
		live[i] = make([]byte, megabyte)
	}
	runtime.GC()

	var c collector
	before, passes := forced(), 0
	for ; forced() == before && passes < 10_000; passes++ {
		live[0] = make([]byte, megabyte)
		c.collectIfNear()
	}
	if passes < len(live)/4 || forced() == before {
		t.Errorf("%d collections in %d passes of 1 MB, with %d MB in use", forced()-before, passes, len(live))
	}
	runtime.KeepAlive(live)
}
