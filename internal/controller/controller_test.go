package controller_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/controller"
	"github.com/waypost-mesh/waypost/internal/mesh/selector"
	"github.com/waypost-mesh/waypost/test/fake"
	"github.com/waypost-mesh/waypost/test/fake/deploytest"
)

// start runs a controller until the returned function is called, or its process is killed.
func start(t *testing.T, p *fake.Process) (stop func()) {
	return startWithLog(t, p, slog.DiscardHandler)
}

func startWithLog(t *testing.T, p *fake.Process, log slog.Handler) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		p.Do(func(alive context.Context) {
			context.AfterFunc(alive, cancel)
			if err := controller.Run(ctx, controller.Config{Nomad: p.Nomad, Consul: p.Consul, Grace: time.Second, Log: slog.New(log)}); err != nil {
				t.Error(err)
			}
		})
	}()
	return func() { cancel(); <-ended }
}

// submit registers a job whose selector "picked" selects a service's blue instances.
func submit(t *testing.T, c *fake.Cluster, service string) nomad.Submission {
	t.Helper()
	job := fake.Job("web", fmt.Sprintf(`{"selectors": {"picked": {"service": %q, "tags": ["blue"]}}}`, service))
	if _, err := c.NewProcess().Nomad.Register(t.Context(), job, 0); err != nil {
		t.Fatal(err)
	}
	return job
}

// within fails the test unless a condition comes true, on the bubble's clock.
func within(t *testing.T, limit time.Duration, what string, condition func() bool) {
	t.Helper()
	for end := time.Now().Add(limit); !condition(); time.Sleep(time.Second) {
		if time.Now().After(end) {
			t.Fatalf("not within %v: %s", limit, what)
		}
	}
}

func selectsBlue(c *fake.Cluster) func() bool {
	return func() bool {
		filter, _ := c.Consul.Route("picked")
		return strings.Contains(filter, "blue")
	}
}

// A second replica stands by throughout, for when the first is killed.
func TestFollowsAJobThroughAFaultAtAnyWrite(t *testing.T) {
	kinds := fake.Kinds
	if testing.Short() {
		kinds = []fake.FaultKind{fake.Cut, fake.Kill}
	}
	for _, kind := range kinds {
		for _, after := range []bool{false, true} {
			fault := fake.Fault{Kind: kind, After: after}
			for n, met := int64(1), true; met; n++ {
				fake.Run(t, func(t *testing.T, c *fake.Cluster) {
					var writes atomic.Int64
					first := c.NewProcess()
					first.Fault = func(r fake.Request) fake.Fault {
						if r.Writes() && !strings.Contains(r.Call, "/renew/") && writes.Add(1) == n {
							return fault
						}
						return fake.Fault{}
					}
					defer start(t, first)()
					time.Sleep(time.Second)
					defer start(t, c.NewProcess())()

					what := fmt.Sprintf("%v write %d: ", fault, n)
					job := submit(t, c, "api")
					within(t, 2*time.Minute, what+"the route", selectsBlue(c))
					if err := c.NewProcess().Nomad.Stop(t.Context(), job.Job, nomad.StopOptions{Purge: true}); err != nil {
						t.Fatal(err)
					}
					within(t, 2*time.Minute, what+"the clean-up", func() bool { s := c.State(); return len(s.Entries)+len(s.Keys) == 0 })
					met = writes.Load() >= n
				})
			}
		}
	}
}

func TestRepairsAnEntryThatIsSpeltInAnotherCase(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		defer start(t, c.NewProcess())()
		submit(t, c, "API")
		within(t, 5*time.Second, "the route", selectsBlue(c))
		time.Sleep(time.Minute) // until its own writes have stopped waking it

		written := c.State().Entries["service-resolver/api"]
		var resolver map[string]json.RawMessage
		if err := json.Unmarshal([]byte(written), &resolver); err != nil {
			t.Fatal(err)
		}
		c.PutEntries(t, fmt.Sprintf(`{"Kind": "service-resolver", "Name": "API", "Subsets": %s}`, resolver["Subsets"]))
		within(t, 5*time.Second, "its failover", func() bool { return c.State().Entries["service-resolver/api"] == written })
	})
}

func TestSubmissionDoesNotWaitForACheck(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		var hung atomic.Int64
		p := c.NewProcess()
		p.Fault = func(r fake.Request) fake.Fault {
			// The first read is that of the pass which gives the region its identity.
			if r.Call == "GET /v1/kv/waypost/index/stamp" && r.N == 2 {
				hung.Add(1)
				return fake.Fault{Kind: fake.Hang}
			}
			return fake.Fault{}
		}
		defer start(t, p)()
		time.Sleep(time.Second)
		submit(t, c, "api")
		within(t, 2*time.Second, "the route, while the check hangs", func() bool { return hung.Load() == 1 && selectsBlue(c)() })
	})
}

func TestRepairThatKeepsFailingNeverCountsAsRecovered(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		var refusing atomic.Bool
		p := c.NewProcess()
		p.Fault = func(r fake.Request) fake.Fault {
			if refusing.Load() && r.Call == "PUT /v1/session/create" {
				return fake.Fault{Kind: http.StatusForbidden, Words: "Permission denied"}
			}
			return fake.Fault{}
		}
		var log strings.Builder
		stop := startWithLog(t, p, slog.NewTextHandler(&log, nil))
		submit(t, c, "api")
		within(t, 5*time.Second, "the route", selectsBlue(c))
		refusing.Store(true)
		c.Call(t, http.MethodDelete, "/v1/config/service-resolver/picked", "")
		time.Sleep(time.Minute)
		stop()
		if strings.Count(log.String(), "Permission denied") != 1 || strings.Contains(log.String(), "recovered") {
			t.Errorf("the log has:\n%.2000s", &log)
		}
	})
}

func TestSteadySubmissionsCauseNoListingsButAnEditIsRepaired(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		const jobs = 250 // enough for the ledger's index, without which each pass lists all entries
		nomad := c.NewProcess().Nomad
		add := func(i int) {
			job := fake.Job(fmt.Sprint("job-", i), fmt.Sprintf(`{"selectors": {"name-%d": {"service": "service-%[1]d", "tags": ["blue"]}}}`, i))
			if _, err := nomad.Register(t.Context(), job, 0); err != nil {
				t.Fatal(err)
			}
		}
		for i := range jobs {
			add(i)
		}
		submit(t, c, "api")
		var listings atomic.Int64
		p := c.NewProcess()
		p.Fault = func(r fake.Request) fake.Fault {
			if r.Call == "GET /v1/config/service-resolver" {
				listings.Add(1)
			}
			return fake.Fault{}
		}
		defer start(t, p)()
		time.Sleep(10 * time.Second)

		next := jobs
		submitFor := func(d time.Duration) {
			for end := time.Now().Add(d); time.Now().Before(end); next++ {
				add(next)
				time.Sleep(200 * time.Millisecond)
			}
		}
		listings.Store(0)
		submitFor(6 * time.Second)
		if n := listings.Load(); n > 0 {
			t.Errorf("the controller's own writes caused %d listings of all resolvers", n)
		}
		c.Call(t, http.MethodDelete, "/v1/config/service-resolver/picked", "")
		submitFor(3 * time.Second)
		if !selectsBlue(c)() {
			t.Error("a deleted entry is not put back while submissions go on")
		}
	})
}

func TestRepairsAnEntryThatCameAndWentBetweenTwoListings(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		defer start(t, c.NewProcess())()
		submit(t, c, "api")
		time.Sleep(time.Minute)

		c.Call(t, http.MethodDelete, "/v1/config/service-resolver/picked", "")
		time.Sleep(100 * time.Millisecond) // the watch has answered, and pauses for longer
		if !selectsBlue(c)() {
			t.Fatal("the entry is not put back at once")
		}
		c.Call(t, http.MethodDelete, "/v1/config/service-resolver/picked", "")
		within(t, 5*time.Second, "the entry, for the second time", selectsBlue(c))
	})
}

func TestReleasesAJobThatCameAndWentBetweenTwoListings(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		purged := make(chan struct{})
		p := c.NewProcess()
		p.Fault = func(r fake.Request) fake.Fault {
			if r.Call == "GET /v1/jobs" && r.N == 2 {
				<-purged
			}
			return fake.Fault{}
		}
		defer start(t, p)()
		time.Sleep(time.Minute)

		const declaration = `{"selectors": {"picked": {"service": "api", "tags": ["blue"]}}}`
		deploytest.Run(t, c, "brief", declaration)
		time.Sleep(2 * time.Second) // in which the ledger shows the job to the controller
		err := c.NewProcess().Nomad.Stop(t.Context(), fake.Job("brief", declaration).Job, nomad.StopOptions{Purge: true})
		close(purged)
		if err != nil {
			t.Fatal(err)
		}
		within(t, 10*time.Second, "the clean-up", func() bool { s := c.State(); return len(s.Entries)+len(s.Keys) == 0 })
	})
}

func TestLeavesAJobAloneOnceItsEntriesAreListed(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		p := c.NewProcess()
		defer start(t, p)()
		c.PutEntries(t, `{"Kind": "mesh"}`, `{"Kind": "proxy-defaults", "Name": "global"}`, `{"Kind": "service-defaults", "Name": "Api"}`)
		submit(t, c, "API")
		time.Sleep(5 * time.Second)
		before := len(p.Sent())
		time.Sleep(time.Minute)
		if i := slices.IndexFunc(p.Sent()[before:], func(r fake.Request) bool { return r.Call == "GET /v1/kv/waypost/index/stamp" }); i >= 0 {
			t.Errorf("an idle controller read the ledger again: %v", p.Sent()[before:])
		}
	})
}

func TestNewNameInALargeClusterDoesNotWaitForAnOldOneToGo(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		name := func(tag string) string {
			return selector.Selector{Service: "api", Selection: selector.Selection{Filter: selector.Filter{Tags: []string{tag}}}}.VirtualName()
		}
		selects := func(tag string) string {
			return fmt.Sprintf(`{"selectors": {%q: {"service": "api", "tags": [%q]}}}`, name(tag), tag)
		}
		exists := func(tag string) bool { return c.State().Entries["service-resolver/"+name(tag)] != "" }
		deploytest.Enlarge(t, c)
		deploytest.AddResolvers(t, c)
		var failing atomic.Bool
		p := c.NewProcess()
		p.Fault = func(r fake.Request) fake.Fault {
			if failing.Load() && r.Call == "GET /v1/config/service-resolver" {
				return fake.Fault{Kind: fake.Hang}
			}
			return fake.Fault{}
		}
		defer start(t, p)()
		c.Submit(t, "web", selects("blue"))
		time.Sleep(time.Minute)

		failing.Store(true)
		for _, tag := range []string{"green", "red", "grey"} {
			c.Submit(t, "web", selects(tag))
			if !exists(tag) || !exists("blue") {
				t.Errorf("with no listing to be had, %s exists: %t, and blue: %t", tag, exists(tag), exists("blue"))
			}
		}
		failing.Store(false)
		within(t, 2*time.Minute, "the clean-up", func() bool { return !exists("blue") && !exists("green") && exists("grey") })
	})
}

func TestSubmissionListsAKindThatHasFewEntriesAndReadsTheOthersByName(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		blue := selector.Selector{Service: "api", Selection: selector.Selection{Filter: selector.Filter{Tags: []string{"blue"}}}}.VirtualName()
		deploytest.Enlarge(t, c)
		deploytest.AddResolvers(t, c)
		p := c.NewProcess()
		defer start(t, p)()
		submit(t, c, "other")
		time.Sleep(time.Minute)

		var routers, resolvers int // reads by name
		before := len(p.Sent())
		c.Submit(t, "cron", fmt.Sprintf(`{"selectors": {%q: {"service": "api", "tags": ["blue"]}}}`, blue))
		for _, r := range p.Sent()[before:] {
			switch {
			case strings.HasPrefix(r.Call, "GET /v1/config/service-router/"):
				routers++
			case strings.HasPrefix(r.Call, "GET /v1/config/service-resolver/"):
				resolvers++
			}
		}
		if filter, _ := c.Consul.Route(blue); !strings.Contains(filter, "blue") || routers > 0 || resolvers == 0 {
			t.Errorf("the filter is %q, after reading %d routers and %d resolvers by name", filter, routers, resolvers)
		}
	})
}
