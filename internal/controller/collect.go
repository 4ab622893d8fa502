package controller

import (
	"runtime"
	runtimemetrics "runtime/metrics"
	"sync/atomic"
)

// collector moves garbage collections to the time after a pass, which is usually idle. Go
// starts one from an allocation, and so nearly always within a pass. With thousands of jobs
// it takes longer than the pass itself.
type collector struct{ running atomic.Bool }

// collectIfNear collects now if the heap has come most of the way to the next collection.
func (c *collector) collectIfNear() {
	if !c.running.CompareAndSwap(false, true) {
		return
	}
	defer c.running.Store(false)
	heap := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/goal:bytes"}}
	runtimemetrics.Read(heap)
	live, now, goal := heap[0].Value.Uint64(), heap[1].Value.Uint64(), heap[2].Value.Uint64()
	if now > goal-(goal-live)/5 {
		runtime.GC()
	}
}
