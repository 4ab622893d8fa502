package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"syscall"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/internal/controller"
	"github.com/waypost-mesh/waypost/test/bench/target"
	"github.com/waypost-mesh/waypost/test/stack"
)

const (
	address      = "127.0.0.1:9654"
	longestPause = 200 * time.Millisecond
	quietFor     = 3 * time.Second // longer than the controller rests between passes
)

type bench struct {
	*stack.Cluster
	figures    []figure
	jobs       []caller
	controller *stack.Process
	startCPU   time.Duration // of the last start
	memory     float64       // the peak of any controller so far
}

func (b *bench) note(name string, value float64, unit string, limit float64) {
	b.figures = append(b.figures, figure{name, value, limit, unit})
}

func (b *bench) coldStarts(ctx context.Context) error {
	for i := range services {
		b.jobs = append(b.jobs, callersOf(fmt.Sprint("svc-", i), callers)...)
	}
	if err := b.register(b.jobs...); err != nil {
		return err
	}
	for _, name := range []string{"Consul empty", "Consul in step"} {
		if err := b.stop(ctx); err != nil {
			return err
		}
		if err := b.start(ctx, "cold start, "+name, 10, "-verdicts=false"); err != nil {
			return err
		}
	}
	return nil
}

// start times a new controller until it has all jobs in sync, and then waits
// for it to fall quiet.
func (b *bench) start(ctx context.Context, name string, limit float64, flags ...string) error {
	if err := awaitQuiet(ctx, b.NomadServer, 0.1); err != nil { // it schedules new jobs
		return err
	}
	serversBefore, err := b.serverCPU()
	if err != nil {
		return err
	}
	began := time.Now()
	b.controller, err = b.Spawn("controller", nil, append([]string{"waypost", "controller", "-http", address}, flags...)...)
	if err != nil {
		return err
	}
	want := fmt.Sprintf("waypost_controller_jobs{state=\"in sync\"} %d\n", len(b.jobs))
	err = b.controller.Await(ctx, func() error {
		metrics, err := readMetrics()
		if err == nil && !strings.Contains(metrics, want) {
			return errors.New("not all jobs are in sync")
		}
		return err
	})
	if err != nil {
		return err
	}
	b.note(name, time.Since(began).Seconds(), "s", limit)
	b.startCPU, err = b.controller.CPUTime()
	if err != nil {
		return err
	}
	b.note("  the controller's CPU time", b.startCPU.Seconds(), "s", none)
	servers, err := b.serverCPU()
	if err != nil {
		return err
	}
	b.note("  Consul's and Nomad's", (servers - serversBefore).Seconds(), "s", none)
	return awaitQuiet(ctx, b.controller, 0.02) // its own writes make it check again
}

func (b *bench) serverCPU() (time.Duration, error) {
	inConsul, consulErr := b.ConsulAgent.CPUTime()
	inNomad, nomadErr := b.NomadServer.CPUTime()
	return inConsul + inNomad, errors.Join(consulErr, nomadErr)
}

func readMetrics() (string, error) {
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}

// awaitQuiet waits until a process uses no more than so much of a core.
func awaitQuiet(ctx context.Context, p *stack.Process, most float64) error {
	return p.Await(ctx, func() error {
		used, err := cpuDuring(p, func() error { time.Sleep(quietFor); return nil })
		if err == nil && used.Seconds() > most*quietFor.Seconds() {
			return fmt.Errorf("it still uses %v of CPU in %v", used, quietFor)
		}
		return err
	})
}

func cpuDuring(p *stack.Process, work func() error) (time.Duration, error) {
	before, beforeErr := p.CPUTime()
	workErr := work()
	after, afterErr := p.CPUTime()
	return after - before, errors.Join(beforeErr, workErr, afterErr)
}

func (b *bench) stop(ctx context.Context) error {
	if b.controller == nil {
		return nil
	}
	memory, err := b.controller.PeakMemory()
	b.memory = max(b.memory, memory)
	if err := errors.Join(err, b.controller.Signal(syscall.SIGTERM)); err != nil {
		return err
	}
	_, err = b.controller.Wait(ctx)
	return err
}

func (b *bench) idle(context.Context) error {
	before, beforeErr := b.lastWrite()
	used, err := cpuDuring(b.controller, func() error { time.Sleep(idleFor); return nil })
	after, afterErr := b.lastWrite()
	b.note("idle, Raft index of entries and keys moved by", float64(after-before), "", 1)
	b.note("idle, CPU", 100*(used.Seconds()/idleFor.Seconds()+b.startCPU.Seconds()/controller.Resync.Seconds()), "% of a core", 1)
	return errors.Join(beforeErr, err, afterErr)
}

// lastWrite returns the index of the last change to any entry, or to the ledger
// or a lock.
func (b *bench) lastWrite() (uint64, error) {
	_, entries, err := b.Consul.ConfigEntries().List(consul.ProxyDefaults, nil) // all kinds share one index
	if err != nil {
		return 0, err
	}
	_, keys, err := b.Consul.KV().Keys("waypost/", "/", nil)
	if err != nil {
		return 0, err
	}
	return max(entries.LastIndex, keys.LastIndex), nil
}

func (b *bench) latency(ctx context.Context) error {
	var times []float64
	used, err := cpuDuring(b.controller, func() (err error) { times, err = b.timeChanges(ctx, b.jobs, changes); return err })
	if err != nil {
		return err
	}
	b.note("registration to entries, p50", target.Percentile(times, 50), "ms", none)
	b.note("registration to entries, p99", target.Percentile(times, 99), "ms", 500)
	b.note("  the controller's CPU time for each", used.Seconds()*1000/changes, "ms", none)
	err = b.stop(ctx)
	b.note("peak resident memory", b.memory, "MB", 150)
	return err
}

func (b *bench) oneService(ctx context.Context) error {
	crowded := callersOf("popular", crowd)
	b.jobs = append(b.jobs, crowded...)
	if err := b.register(crowded...); err != nil {
		return err
	}
	if err := b.start(ctx, fmt.Sprintf("cold start, %d new callers of one service besides", crowd), none); err != nil {
		return err
	}
	times, err := b.timeChanges(ctx, crowded, crowdChanges)
	if err != nil {
		return err
	}
	b.note(fmt.Sprintf("registration to entries for those, slowest of %d", crowdChanges), target.Percentile(times, 100), "ms", none)
	err = b.stop(ctx)
	b.note("peak resident memory with those, and with verdicts", b.memory, "MB", 350)
	return err
}

// timeChanges gives n of the jobs a new selector, one at a time, and returns
// the milliseconds that each took.
func (b *bench) timeChanges(ctx context.Context, jobs []caller, n int) ([]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	random := rand.New(rand.NewPCG(1, 2))
	var times []float64
	for _, i := range random.Perm(len(jobs))[:n] {
		time.Sleep(time.Duration(random.Int64N(int64(longestPause))))
		jobs[i].revision++
		began := time.Now()
		if err := b.register(jobs[i]); err != nil {
			return nil, err
		}
		if err := b.awaitRedirect(ctx, jobs[i].selector()); err != nil {
			return nil, err
		}
		times = append(times, time.Since(began).Seconds()*1000)
	}
	return times, nil
}

// awaitRedirect waits for a virtual name's resolver, which Consul takes only
// after the subset and the protocol.
func (b *bench) awaitRedirect(ctx context.Context, name string) error {
	for {
		_, _, err := b.Consul.ConfigEntries().Get(consul.ServiceResolver, name, new(consul.QueryOptions).WithContext(ctx))
		if status, ok := errors.AsType[consul.StatusError](err); !ok || status.Code != http.StatusNotFound {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
