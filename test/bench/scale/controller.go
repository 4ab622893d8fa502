package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"syscall"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/test/bench/target"
	"github.com/waypost-mesh/waypost/test/stack"
)

const (
	changedJobs   = 100
	changesPerJob = 5
	longestPause  = 200 * time.Millisecond
)

// timeController gives the newest jobs another selector, one at a time, and returns the p99 of the
// seconds from sending a job to reading its last entry.
func (b bench) timeController(ctx context.Context, jobs []caller) (p99 float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	controller, err := b.Spawn("controller", nil, b.waypost, "controller")
	if err != nil {
		return 0, err
	}
	defer func() {
		signalErr := controller.Signal(syscall.SIGTERM)
		_, waitErr := controller.Wait(ctx)
		err = errors.Join(err, signalErr, waitErr)
	}()
	if err := awaitQuiet(ctx, controller, len(jobs)); err != nil {
		return 0, err
	}

	random := rand.New(rand.NewPCG(1, 2))
	var turns []*caller
	for range changesPerJob {
		for _, i := range random.Perm(changedJobs) {
			turns = append(turns, &jobs[len(jobs)-1-i])
		}
	}
	times, err := b.timeChanges(ctx, random, turns)
	if err != nil {
		return 0, err
	}
	ended := time.Now()
	for _, job := range turns[len(turns)-changedJobs:] {
		old := *job
		old.revision -= 2 // the one in between stays, for a revert
		if err := b.awaitRedirect(ctx, old.selector(), false); err != nil {
			return 0, err
		}
	}
	fmt.Printf("  the controller, from registration to entries: median %.3f s, p99 %.3f s of %d; the old names are gone %.1f s after the last\n",
		target.Percentile(times, 50), target.Percentile(times, 99), len(times), time.Since(ended).Seconds())
	return target.Percentile(times, 99), nil
}

// timeChanges returns the seconds for each job.
func (b bench) timeChanges(ctx context.Context, random *rand.Rand, jobs []*caller) (times []float64, err error) {
	for _, job := range jobs {
		time.Sleep(time.Duration(random.Int64N(int64(longestPause))))
		job.revision++
		began := time.Now()
		if err := b.register(ctx, *job); err != nil {
			return nil, err
		}
		if err := b.awaitRedirect(ctx, job.selector(), true); err != nil {
			return nil, err
		}
		times = append(times, time.Since(began).Seconds())
	}
	return times, nil
}

// awaitQuiet waits until the controller has checked all jobs, and so stops using the CPU.
func awaitQuiet(ctx context.Context, controller *stack.Process, jobs int) error {
	quietFor := 2*time.Second + time.Duration(jobs)*2*time.Millisecond // longer than its pause between checks
	for ctx.Err() == nil {
		before, beforeErr := controller.CPUTime()
		time.Sleep(quietFor)
		after, afterErr := controller.CPUTime()
		if err := errors.Join(beforeErr, afterErr); err != nil || after-before < quietFor/50 {
			return err
		}
	}
	return ctx.Err()
}

// awaitRedirect waits until a virtual name's resolver exists, or does not. Consul takes it only
// after the subset and the protocol.
func (b bench) awaitRedirect(ctx context.Context, name string, exists bool) error {
	for {
		_, _, err := b.Consul.ConfigEntries().Get(consul.ServiceResolver, name, new(consul.QueryOptions).WithContext(ctx))
		if status, _ := errors.AsType[consul.StatusError](err); err != nil && status.Code != http.StatusNotFound {
			return err
		}
		if (err == nil) == exists {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
}
