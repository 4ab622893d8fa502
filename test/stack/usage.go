package stack

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime returns the user and system time of all the process's threads.
func (p *Process) CPUTime() (time.Duration, error) {
	const schedClock = 2
	clock := int32(^p.PID()<<3 | schedClock) // what clock_getcpuclockid(3) returns
	var ts unix.Timespec
	err := unix.ClockGettime(clock, &ts)
	return time.Duration(ts.Nano()), err
}

// PeakMemory returns the most that the process has had resident, in MB.
func (p *Process) PeakMemory() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	_, value, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	if _, err := fmt.Sscan(value, &kib); err != nil {
		return 0, fmt.Errorf("read the peak memory of %s: %w", p.Name, err)
	}
	return kib * 1024 / 1e6, nil
}

// LoadAverage returns the machine's over the last minute, for the reader of a
// benchmark, or "" if it cannot be read.
func LoadAverage() string {
	text, _ := os.ReadFile("/proc/loadavg")
	load, _, _ := strings.Cut(string(text), " ")
	return load
}
