// Command deploy times the first deployment of a job with 160 HTTP selectors
// beside three other ways to write the same entries, on a sealed host with a
// disk-backed Consul. It exits 1 if Waypost misses a target.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/waypost-mesh/waypost/test/bench/target"
	"github.com/waypost-mesh/waypost/test/stack"
)

const (
	selectors = 160
	scaled    = 10 * selectors

	// The contenders take turns, so that a busy spell does not fall on just one.
	rounds      = 9
	largeRounds = 3
)

// samples are the times that one thing took.
type samples []time.Duration

func (s samples) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2].Seconds() }

type results struct {
	entries             int
	waypost, phase      samples
	large, byAgent      samples
	bare, tofu, command samples
	stock               samples
	memory              float64 // peak resident MB of the large job
}

func main() {
	stack.Seal(stack.Waypost)
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "deploy benchmark:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	busy := stack.LoadAverage()
	c, err := stack.Start(ctx, stack.Options{Engines: stack.NomadServer, DurableConsul: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()
	r, err := measure(ctx, newBench(c))
	if err != nil {
		return err
	}
	fmt.Printf("%d selectors, %d entries; %d cores, shared with Consul and Nomad; load average at the start %s\n\n",
		selectors, r.entries, runtime.NumCPU(), busy)
	r.report()
	return r.judge()
}

func measure(ctx context.Context, b bench) (r results, err error) {
	// An untimed run warms the caches, and shows the others what to write.
	warm, err := b.waypost(ctx, selectors)
	if err != nil {
		return r, err
	}
	r.entries = warm.entries.count()
	peer := func(into *samples, write writer) error {
		took, err := b.peer(ctx, write, warm.entries)
		*into = append(*into, took)
		return err
	}

	for range rounds {
		d, err := b.waypost(ctx, selectors)
		byAgent, agentErr := b.waypost(ctx, selectors, "PATH=") // with no nomad binary, the agent parses the job
		phase, phaseErr := b.consulPhase(ctx, selectors)
		stock, stockErr := b.stockSubmission(ctx)
		r.waypost, r.phase, r.stock = append(r.waypost, d.took), append(r.phase, phase), append(r.stock, stock)
		r.byAgent = append(r.byAgent, byAgent.took)
		err = errors.Join(err, agentErr, phaseErr, stockErr, peer(&r.bare, b.bareWrites), peer(&r.tofu, b.openTofu))
		if err != nil {
			return r, err
		}
	}
	for range largeRounds {
		d, err := b.waypost(ctx, scaled)
		r.large, r.memory = append(r.large, d.took), max(r.memory, d.memory)
		if err != nil {
			return r, err
		}
	}
	err = peer(&r.command, b.configWriteLoop)
	return r, err
}

func (r results) report() {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprint(w, "\truns\tmedian\tfastest\tslowest\t\n")
	row := func(name string, s samples) {
		fmt.Fprintf(w, "%s\t%d\t%.3f s\t%.3f s\t%.3f s\t\n", name, len(s), s.median(), slices.Min(s).Seconds(), slices.Max(s).Seconds())
	}
	row("consul config write, in a loop", r.command)
	row("tofu apply", r.tofu)
	row(fmt.Sprintf("bare API writes, %d at a time", writers), r.bare)
	row("nomad job run -detach, without tags", r.stock)
	row("waypost run -detach", r.waypost)
	row("its Consul phase", r.phase)
	row("with no nomad binary on PATH", r.byAgent)
	row(fmt.Sprintf("with %d selectors", scaled), r.large)
	w.Flush()
	fmt.Print("\nOnly Waypost also parses and submits the job. Its Consul phase is all the time between\n" +
		"Nomad's dry run and the job's submission: lock, reads, plan, ledger and entries.\n\n")
}

func (r results) judge() error {
	fmt.Printf("%-38s %7.2f\n", "the loop's time over Waypost's", r.command.median()/r.waypost.median())
	floor := r.bare.median() + r.stock.median()
	fmt.Printf("%-38s %7.2f\n", "OpenTofu's over bare writes and Nomad", r.tofu.median()/floor)
	fmt.Printf("%-38s %7.2f\n", "Waypost's over bare writes and Nomad", r.waypost.median()/floor)
	fmt.Printf("%-38s %7.2f\n", "OpenTofu's, with no nomad binary", r.tofu.median()/r.byAgent.median())
	return target.Judge(
		target.AtLeast("OpenTofu's time over Waypost's", r.tofu.median()/r.waypost.median(), 10),
		target.AtMost("Consul phase over bare writes", r.phase.median()/r.bare.median(), 3),
		target.AtMost(fmt.Sprintf("time for %d selectors over %d", scaled, selectors), r.large.median()/r.waypost.median(), 15),
		target.AtMost(fmt.Sprintf("memory for %d selectors, in MB", scaled), r.memory, 200),
	)
}
