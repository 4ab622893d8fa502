// Command match measures selecting per request, on a sealed host: how soon a new
// backend is reached, and what many routes cost a request, a sidecar and the
// planner. It exits 1 if a target is missed.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/waypost-mesh/waypost/test/bench/target"
	"github.com/waypost-mesh/waypost/test/stack"
)

func main() {
	stack.Seal(stack.Waypost)
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "match benchmark:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	fmt.Printf("One service with %d backends, selected by host. The engines, the controller, the backends and the load\n"+
		"share %d cores; load average at the start %s.\n\n", backends, runtime.NumCPU(), stack.LoadAverage())

	// The planner goes first, while no engine competes with it.
	planned, err := measurePlanner()
	if err != nil {
		return err
	}
	served, err := measureMesh(ctx)
	fmt.Println()
	return errors.Join(err, target.Judge(slices.Concat(planned, served)...))
}

// backend is one instance, which no other shares its combination of values with.
type backend struct{ registry, env string }

// nthBackend counts through the registries, of which each has two environments.
func nthBackend(n int) backend {
	return backend{fmt.Sprintf("r%03d", n/2), []string{"ote", "prod"}[n%2]}
}

func (b backend) name() string   { return b.registry + "-" + b.env }
func (b backend) host() string   { return b.registry + "." + b.env + ".backend.internal" }
func (b backend) tags() []string { return []string{"registry-" + b.registry, "env-" + b.env} }

// anyBackend has placeholders for values, so its tags and its host are the pattern.
var anyBackend = backend{"{registry}", "{env}"}

func median(samples []float64) float64 { return target.Percentile(samples, 50) }
