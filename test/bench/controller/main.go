// Command controller measures `waypost controller` with 1,000 jobs, on a sealed
// host. It exits 1 if a target is missed.
package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"text/tabwriter"
	"time"

	"github.com/waypost-mesh/waypost/internal/controller"
	"github.com/waypost-mesh/waypost/test/stack"
)

const (
	services = 100
	callers  = 10 // of each service
	changes  = 200
	idleFor  = 15 * time.Second

	// One service with many callers is the worst case, since their plans all
	// touch one resolver.
	crowd        = 200
	crowdChanges = 10

	none = math.MaxFloat64 // the limit of a figure that has no target
)

// figure is a measurement that has to stay below its limit.
type figure struct {
	name         string
	value, limit float64
	unit         string
}

func main() {
	stack.Seal(stack.Waypost)
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "controller benchmark:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	fmt.Printf("%d jobs: %d HTTP services with %d callers each, every caller with its own selector. One Nomad server, one Consul server\n"+
		"(Raft log on a memory file system) and the controller share %d cores; load average at the start %s. Latency is from sending a\n"+
		"job with a new selector to reading its last entry, %d times with pauses of up to %v. Idle is %v, plus the %v resync\n"+
		"charged at the CPU time of a whole start.\n\n",
		services*callers, services, callers, runtime.NumCPU(), stack.LoadAverage(), changes, longestPause, idleFor, controller.Resync)

	c, err := stack.Start(ctx, stack.Options{Engines: stack.NomadServer, DurableConsul: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()
	b := &bench{Cluster: c}
	for _, step := range []func(context.Context) error{b.coldStarts, b.idle, b.latency, b.oneService} {
		if err := step(ctx); err != nil {
			return errors.Join(report(b.figures), fmt.Errorf("%w\n%s", err, c.LogTails()))
		}
	}
	return report(b.figures)
}

func report(figures []figure) error {
	var missed []error
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, f := range figures {
		var target string
		if f.limit != none {
			target = fmt.Sprintf("target: under %g", f.limit)
		}
		fmt.Fprintf(table, "%s\t%.4g %s\t%s\n", f.name, f.value, f.unit, target)
		if f.value >= f.limit {
			missed = append(missed, fmt.Errorf("missed: %s is %.4g %s, not under %g", f.name, f.value, f.unit, f.limit))
		}
	}
	return errors.Join(append(missed, table.Flush())...)
}
