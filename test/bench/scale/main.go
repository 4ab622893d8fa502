// Command scale measures how Waypost's cost grows with the cluster, on a sealed host.
// Its arguments choose among the parts "shared" and "cluster". It exits 1 if a target is missed.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/waypost-mesh/waypost/test/bench/target"
	"github.com/waypost-mesh/waypost/test/stack"
)

// bench is a cluster, with the binary that is measured on it.
type bench struct {
	*stack.Cluster
	waypost string
}

func main() {
	stack.Seal(stack.Waypost)
	fmt.Printf("%d cores, shared with Consul and Nomad; load average at the start %s\n", runtime.NumCPU(), stack.LoadAverage())
	parts := []struct {
		name    string
		measure func(bench, context.Context) ([]target.Target, error)
	}{{"shared", bench.sharedService}, {"cluster", bench.largeCluster}}

	var failures []error
	for _, part := range parts {
		if len(os.Args) == 1 || slices.Contains(os.Args[1:], part.name) {
			failures = append(failures, run(context.Background(), part.measure))
		}
	}
	if err := errors.Join(failures...); err != nil {
		fmt.Fprintln(os.Stderr, "scale benchmark:", err)
		os.Exit(1)
	}
}

// quietNomad turns off work that no request causes, and that would only take CPU time from what
// is measured: scheduling, for which there is no node, and each job's metrics once a second.
const quietNomad = `
server { num_schedulers = 0 }
telemetry { collection_interval = "1h" }`

func run(ctx context.Context, measure func(bench, context.Context) ([]target.Target, error)) (err error) {
	c, err := stack.Start(ctx, stack.Options{Engines: stack.NomadServer, DurableConsul: true, NomadServerConfig: quietNomad})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()
	fmt.Println()
	targets, err := measure(bench{c, cmp.Or(os.Getenv("WAYPOST_BENCH_BINARY"), "waypost")}, ctx)
	fmt.Println()
	return errors.Join(err, target.Judge(targets...))
}
