package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/waypost-mesh/waypost/internal/base/fanout"
	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/report/explain"
	"github.com/waypost-mesh/waypost/internal/report/probe"
)

const (
	// farSidecars is how many of the instances that one upstream selects are probed.
	farSidecars = 3
	// probeFor is the time between the two readings of a proxy, and probeLimit that for both.
	probeFor, probeLimit = time.Second, 15 * time.Second
)

// proxyOf is the proxy of a service in one allocation.
type proxyOf struct{ alloc, service string }

// probe adds to each call what the proxies at its two ends have seen. Of a caller's
// allocations it reads the given one, or else any one that runs.
func (r *Reporter) probe(ctx context.Context, calls []call, alloc string) error {
	near, err := r.nearProxies(ctx, calls, alloc)
	if err != nil {
		return err
	}
	wanted := slices.Collect(maps.Values(near))
	for _, c := range calls {
		for _, in := range c.Selected(farSidecars) {
			wanted = append(wanted, proxyOf{in.Alloc, in.Service})
		}
	}
	proxies, err := fanout.Fetch(ctx, wanted, func(ctx context.Context, of proxyOf) (probe.Proxy, error) {
		return r.readProxy(ctx, of), context.Cause(ctx)
	})
	for _, c := range calls {
		var far []probe.Far
		for _, in := range c.Selected(farSidecars) {
			far = append(far, probe.Far{Proxy: proxies[proxyOf{in.Alloc, in.Service}], Service: in.Service, ForwardsTo: in.ForwardsTo})
		}
		c.AddProbe(proxies[near[c.Upstream]], far)
	}
	return err
}

func (r *Reporter) nearProxies(ctx context.Context, calls []call, alloc string) (map[*explain.Upstream]proxyOf, error) {
	type version struct {
		nomad.JobRef
		number uint64
	}
	versionOf := func(c call) version {
		return version{nomad.JobRef{Namespace: c.job.Namespace, ID: c.job.ID}, c.job.Version}
	}
	var versions []version
	for _, c := range calls {
		versions = append(versions, versionOf(c))
	}
	samples, err := fanout.Fetch(ctx, versions, func(ctx context.Context, v version) (map[string]string, error) {
		return r.nomad.In(v.Namespace, "").Samples(ctx, v.ID, v.number)
	})
	near := map[*explain.Upstream]proxyOf{}
	for _, c := range calls {
		near[c.Upstream] = proxyOf{cmp.Or(alloc, samples[versionOf(c)][c.Group]), c.Caller}
	}
	return near, err
}

func (r *Reporter) readProxy(ctx context.Context, of proxyOf) probe.Proxy {
	p := probe.Proxy{Alloc: of.alloc}
	if of.alloc == "" {
		p.Unread = "no allocation of the job's current version runs"
		return p
	}
	ctx, cancel := context.WithTimeoutCause(ctx, probeLimit, fmt.Errorf("allocation %.8s did not answer within %v", of.alloc, probeLimit))
	defer cancel()
	alloc, err := r.nomad.Allocation(ctx, of.alloc)
	if err != nil {
		p.Unread = strings.TrimSuffix(diag.From(err)[0].Detail, ".")
		return p
	}
	task, found := probe.TaskOf(alloc.Job, alloc.Group, of.service)
	if !found {
		p.Unread = fmt.Sprintf("allocation %.8s has no Envoy task for %q", of.alloc, of.service)
		return p
	}
	read := func() (probe.Reading, error) {
		return probe.Read(func() ([]byte, error) { return r.nomad.Exec(ctx, alloc, task.Name, probe.Command...) })
	}
	p.Before, err = read()
	if err == nil {
		sleep(ctx, probeFor)
		p.After, err = read()
	}
	if err != nil {
		p.Unread, p.ByHand = err.Error(), task.ByHand(alloc.Job.Namespace, of.alloc)
	}
	return p
}
