package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/internal/mesh/pattern"
	"github.com/waypost-mesh/waypost/test/app/native"
	"github.com/waypost-mesh/waypost/test/bench/target"
	"github.com/waypost-mesh/waypost/test/jobs"
	"github.com/waypost-mesh/waypost/test/stack"
)

const (
	service  = "backend"
	backends = 160

	plainService = "plain" // has one instance, of the same name, and no selector
	plainPort    = 2000
	firstPort    = 2001 // of the pattern, or of the first separate upstream

	requests     = 3000
	longestPause = 100 * time.Millisecond
	addingFor    = 40 * time.Second
)

type bench struct {
	*stack.Cluster
	byPattern, separate caller
}

func measureMesh(ctx context.Context) (targets []target.Target, err error) {
	c, err := stack.Start(ctx, stack.Options{DurableConsul: true})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w\n%s", err, c.LogTails())
		}
		err = errors.Join(err, c.Stop())
	}()
	b := &bench{Cluster: c}
	if err := b.startBackends(); err != nil {
		return nil, err
	}
	if err := b.startCallers(ctx); err != nil {
		return nil, err
	}
	for _, measure := range []func(context.Context) (target.Target, error){b.memory, b.latency, b.newBackends} {
		t, err := measure(ctx)
		if err != nil {
			return targets, err
		}
		targets = append(targets, t)
	}
	return targets, nil
}

// serve starts and registers instances, which last as long as the process.
func (b *bench) serve(name string, instances ...native.Instance) error {
	_, err := native.Start(b.Consul, native.Service{Name: name, Address: stack.HostIP, Instances: instances})
	return err
}

func (b *bench) startBackends() error {
	for _, name := range []string{service, plainService} {
		defaults := &consul.ServiceConfigEntry{Kind: consul.ServiceDefaults, Name: name, Protocol: "http"}
		if _, _, err := b.Consul.ConfigEntries().Set(defaults, nil); err != nil {
			return err
		}
	}
	instances := make([]native.Instance, backends)
	for i := range instances {
		instances[i] = native.Tagged(nthBackend(i).name(), nthBackend(i).tags()...)
	}
	return errors.Join(b.serve(service, instances...), b.serve(plainService, native.Tagged(plainService)))
}

// startCallers starts one after the other, since each keeps Consul busy for a while.
func (b *bench) startCallers(ctx context.Context) (err error) {
	selecting := func(port int, to backend, lines ...string) string {
		return jobs.Upstream(service, port, append(lines, "tags = "+jobs.List(to.tags()...))...)
	}
	plain := jobs.Upstream(plainService, plainPort)
	separate := jobs.Frontend{
		Service: "separate", Upstreams: []string{plain},
		InConnect: "sidecar_task {\nresources {\nmemory = 512\n}\n}", // the default is tight for so many
	}
	for i := range backends {
		separate.Upstreams = append(separate.Upstreams, selecting(firstPort+i, nthBackend(i)))
	}
	byPattern := jobs.Frontend{
		Service:   "by-pattern",
		Upstreams: []string{plain, selecting(firstPort, anyBackend, fmt.Sprintf("match { host = %q }", anyBackend.host()))},
	}
	b.byPattern, err = b.startCaller(ctx, byPattern, func(int) int { return firstPort })
	if err != nil {
		return err
	}
	b.separate, err = b.startCaller(ctx, separate, func(n int) int { return firstPort + n })
	return err
}

// startCaller returns once the caller has reached every backend, the nth on portOf(n).
func (b *bench) startCaller(ctx context.Context, f jobs.Frontend, portOf func(n int) int) (caller, error) {
	began := time.Now()
	if err := b.waypost(ctx, jobs.Job(f.Service, f), "run", "-detach", "-"); err != nil {
		return caller{}, err
	}
	c, err := newCaller(ctx, b.Cluster, f.Service)
	if err != nil {
		return caller{}, err
	}
	for i := range backends {
		if err := c.await(ctx, portOf(i), nthBackend(i)); err != nil {
			_, log, logErr := c.Logs("connect-proxy-" + f.Service)
			return caller{}, errors.Join(fmt.Errorf("%w\nIts sidecar's log ends with:\n%s", err, log[max(0, len(log)-2000):]), logErr)
		}
	}
	fmt.Printf("%-26s reaches all backends after %.0f s\n", "The job "+f.Service, time.Since(began).Seconds())
	return c, nil
}

func (b *bench) waypost(ctx context.Context, input string, args ...string) error {
	cmd := b.Command(ctx, "waypost", args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("waypost %s: %w\n%s", args[0], err, output)
	}
	return nil
}

// memory also stops the caller with separate upstreams, whose proxy would
// otherwise take Consul's time at each change to the service.
func (b *bench) memory(ctx context.Context) (target.Target, error) {
	ours, ourErr := b.byPattern.sidecarMemory(ctx)
	theirs, theirErr := b.separate.sidecarMemory(ctx)
	if err := errors.Join(ourErr, theirErr); err != nil {
		return target.Target{}, err
	}
	fmt.Printf("%-26s %.1f MB with one pattern, %.1f MB with %d upstreams\n", "Sidecar memory", ours, theirs, backends)
	return target.AtMost("Sidecar memory over separate upstreams", ours/theirs, 1), b.waypost(ctx, "", "stop", b.separate.JobID)
}

func (b *bench) latency(ctx context.Context) (target.Target, error) {
	last, err := b.lastRouted(ctx)
	if err != nil {
		return target.Target{}, err
	}
	var routed, plain []float64
	for range requests { // in turns, so that a busy spell falls on both
		began := time.Now()
		routedErr := b.byPattern.call(ctx, firstPort, last.host(), last.name())
		routed = append(routed, millisecondsSince(began))

		began = time.Now()
		plainErr := b.byPattern.call(ctx, plainPort, last.host(), plainService)
		plain = append(plain, millisecondsSince(began))
		if err := errors.Join(routedErr, plainErr); err != nil {
			return target.Target{}, err
		}
	}
	fmt.Printf("%-26s %.3f ms by the last route, %.3f ms by a plain upstream\n", "Median latency", median(routed), median(plain))
	return target.AtMost("Latency over a plain upstream's", median(routed)/median(plain), 1.25), nil
}

// routes returns the pattern's, once Consul's index for them has passed after.
func (b *bench) routes(ctx context.Context, after uint64) (_ []consul.ServiceRoute, index uint64, _ error) {
	routers, meta, err := b.Consul.ConfigEntries().List(consul.ServiceRouter, (&consul.QueryOptions{WaitIndex: after}).WithContext(ctx))
	if err != nil {
		return nil, 0, err
	}
	if len(routers) != 1 {
		return nil, 0, fmt.Errorf("there are %d routers, want only the pattern's", len(routers))
	}
	return routers[0].(*consul.ServiceRouterConfigEntry).Routes, meta.LastIndex, nil
}

// lastRouted returns the backend whose route Envoy tries last.
func (b *bench) lastRouted(ctx context.Context) (backend, error) {
	routes, _, err := b.routes(ctx, 0)
	if err != nil {
		return backend{}, err
	}
	if len(routes) != backends {
		return backend{}, fmt.Errorf("the router has %d routes, want %d", len(routes), backends)
	}
	hosts, err := regexp.Compile(routes[backends-1].Match.HTTP.Header[0].Regex)
	if err != nil {
		return backend{}, err
	}
	for i := range backends {
		if hosts.MatchString(nthBackend(i).host()) {
			return nthBackend(i), nil
		}
	}
	return backend{}, fmt.Errorf("no backend has a host like %s", hosts)
}

// newBackends registers one at a time, each with new values, until the default
// limit is reached or the time is up.
func (b *bench) newBackends(ctx context.Context) (target.Target, error) {
	controller, err := b.Spawn("controller", nil, "waypost", "controller", "-http", "")
	if err != nil {
		return target.Target{}, err
	}
	if _, _, err := b.addBackend(ctx, backends); err != nil { // it waits for the controller to start
		return target.Target{}, err
	}
	controllerBefore, controllerErr := controller.CPUTime()
	consulBefore, consulErr := b.ConsulAgent.CPUTime()
	if err := errors.Join(controllerErr, consulErr); err != nil {
		return target.Target{}, err
	}

	random := rand.New(rand.NewPCG(1, 2))
	var toRoute, toAnswer []float64
	for n, end := backends+1, time.Now().Add(addingFor); n < pattern.DefaultLimit && time.Now().Before(end); n++ {
		// Without a pause, each would arrive at the same point of the controller's work.
		time.Sleep(time.Duration(random.Int64N(int64(longestPause))))
		routed, answered, err := b.addBackend(ctx, n)
		if err != nil {
			return target.Target{}, err
		}
		toRoute, toAnswer = append(toRoute, routed), append(toAnswer, answered)
	}

	controllerAfter, controllerErr := controller.CPUTime()
	consulAfter, consulErr := b.ConsulAgent.CPUTime()
	added := int64(len(toAnswer))
	fmt.Printf("%-26s median %.0f ms, p99 %.0f ms, of %d\n", "Registration to an answer", median(toAnswer), target.Percentile(toAnswer, 99), added)
	fmt.Printf("%-26s median %.0f ms, p99 %.0f ms\n", "  to the route in Consul", median(toRoute), target.Percentile(toRoute, 99))
	fmt.Printf("%-26s %d ms in the controller, %d ms in Consul\n", "  CPU time for each",
		(controllerAfter-controllerBefore).Milliseconds()/added, (consulAfter-consulBefore).Milliseconds()/added)
	return target.AtMost("Registration to an answer, p99 in s", target.Percentile(toAnswer, 99)/1000, 1), errors.Join(controllerErr, consulErr)
}

// addBackend registers the nth, and returns the milliseconds until Consul has its
// route, and until it answers the caller.
func (b *bench) addBackend(ctx context.Context, n int) (routed, answered float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, stack.Patience)
	defer cancel()
	added, began := nthBackend(n), time.Now()
	if err := b.serve(service, native.Tagged(added.name(), added.tags()...)); err != nil {
		return 0, 0, err
	}
	var routes []consul.ServiceRoute
	for index := uint64(0); len(routes) <= n; {
		routes, index, err = b.routes(ctx, index)
		if err != nil {
			return 0, 0, fmt.Errorf("wait for the route to %s: %w", added.name(), err)
		}
	}
	routed = millisecondsSince(began)
	err = b.byPattern.await(ctx, firstPort, added)
	return routed, millisecondsSince(began), err
}
