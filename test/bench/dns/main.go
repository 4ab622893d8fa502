// Command dns measures Waypost's resolver beside Consul's DNS, CoreDNS, dnsmasq
// and unbound, on a sealed host. It exits 1 if Waypost misses a target.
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

// The servers take turns, so that a busy spell does not fall on just one.
const rounds = 3

// result is what was measured of one server.
type result struct {
	flatOut []load // one for each round
	paced   load
	memory  float64 // peak resident MB
	changes []time.Duration
}

func (r *result) qps() float64 { return median(r.flatOut, func(l load) float64 { return l.qps }) }
func (r *result) cpu() float64 { return median(r.flatOut, func(l load) float64 { return l.cpu }) }

func main() {
	stack.Seal(stack.Waypost)
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "dns benchmark:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	busy := stack.LoadAverage()
	c, err := stack.Start(ctx, stack.Options{Engines: stack.ConsulOnly, ConsulConfig: consulConfig})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()
	queries, err := fillCatalog(c)
	if err != nil {
		return err
	}
	servers, err := startServers(ctx, c)
	if err != nil {
		return err
	}

	results := map[string]*result{}
	for _, s := range servers {
		results[s.name] = new(result)
	}
	measurements := slices.Repeat([]func(server, *result) error{func(s server, r *result) error {
		l, err := s.flatOut(ctx, queries)
		r.flatOut = append(r.flatOut, l)
		return err
	}}, rounds)
	measurements = append(measurements,
		func(s server, r *result) (err error) { r.paced, err = s.paced(ctx, queries); return err },
		func(s server, r *result) (err error) { r.changes, err = s.timeChanges(c); return err },
		func(s server, r *result) (err error) { r.memory, err = s.process.PeakMemory(); return err },
	)
	for _, measure := range measurements {
		for _, s := range servers {
			if err := measure(s, results[s.name]); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}

	fmt.Printf("%d services of %d instances; %d cores, shared with dnsperf; load average at the start %s\n\n",
		services, instances, runtime.NumCPU(), busy)
	report(servers, results)
	return judge(results)
}

func report(servers []server, results map[string]*result) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprintf(w, "\tqueries/s\tCPU/query\tlost\tat %[1]d/s: CPU/query\tp99\tmemory\tchange: median\tworst\t\n", pacedRate)
	for _, s := range servers {
		r := results[s.name]
		lost := r.paced.lost
		for _, l := range r.flatOut {
			lost += l.lost
		}
		fmt.Fprintf(w, "%s\t%.0f\t%.1f µs\t%d\t%.1f µs\t%.2f ms\t%.1f MB\t%.0f ms\t%.0f ms\t\n", s.name, r.qps(), r.cpu(), lost,
			r.paced.cpu, millis(r.paced.p99), r.memory, median(r.changes, millis), millis(slices.Max(r.changes)))
	}
	w.Flush()
	fmt.Println()
}

func judge(results map[string]*result) error {
	waypost := results["waypost"]
	return target.Judge(
		target.AtLeast("queries/s over Consul's", waypost.qps()/results["consul"].qps(), 4),
		target.AtLeast("queries/s over CoreDNS's", waypost.qps()/results["coredns"].qps(), 1.8),
		target.AtMost("CPU per query over dnsmasq's", waypost.cpu()/results["dnsmasq"].cpu(), 1.25),
		target.AtMost("slowest health change, in ms", millis(slices.Max(waypost.changes)), 100),
		target.AtMost("memory, in MB", waypost.memory, 40),
	)
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func median[T any](items []T, value func(T) float64) float64 {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	slices.Sort(values)
	return values[len(values)/2]
}
