package cli

import (
	"os"
	"runtime/debug"
)

// setGCPercent tunes the garbage collector for a command that keeps running, unless the user has.
func setGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// ballast counts as live heap, but is never touched and so takes no memory.
var ballast []byte //nolint:unused // only the collector reads it

// collectLate delays the first garbage collection of a command that is soon over. Go
// has no setting for that, and a higher GOGC would multiply the heap of a large plan too.
func collectLate() { ballast = make([]byte, 16<<20) }
