package deploy_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/deploy"
	"github.com/waypost-mesh/waypost/test/fake"
)

func toConsul(call string) fake.Request { return fake.Request{Agent: fake.ToConsul, Call: call} }

func wantState(t *testing.T, want, got fake.State) {
	t.Helper()
	if wrong := differences(want, got); wrong != "" {
		t.Fatal(wrong)
	}
}

// Consul answers 500 for these, as it does for an entry that it refuses.
func TestTroubleBetweenConsulsServersIsNoRefusal(t *testing.T) {
	for words, after := range map[string]bool{
		"rpc error making call: Raft leader not found in server lookup mapping": false,
		"rpc error making call: keepalive timeout":                              true,
		"rpc error making call: connection write timeout":                       true,
		"leadership lost while committing log":                                  true,
	} {
		fake.Run(t, func(t *testing.T, c *fake.Cluster) {
			p := c.NewProcess()
			p.Fault = fake.At(toConsul("PUT /v1/config/service-intentions/api"), fake.Fault{Kind: http.StatusInternalServerError, After: after, Words: words})
			if r := run("api", apiV1).in(p); r.failed {
				t.Fatalf("%s: %v", words, r)
			}
			must(t, c, stop("api"))
			if len(c.State().Entries) > 0 {
				t.Errorf("%s: left behind: %v", words, c.State().Entries)
			}
		})
	}
}

func TestRefusedFirstLedgerWriteLeavesNothingHalfDone(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		before, p := c.State(), c.NewProcess()
		p.Fault = fake.At(toConsul("PUT /v1/txn"), fake.Fault{Kind: http.StatusForbidden, Words: "Permission denied", Lasting: true})
		if r := run("api", apiV1).in(p); !r.says("WP702") || r.says("WP722", "WP723") {
			t.Error(r)
		}
		wantState(t, before, c.State())
	})
}

func TestSlowNomadDoesNotHoldTheLock(t *testing.T) {
	underTheLock := map[string]fake.Request{
		"reading":    {Agent: fake.ToNomad, Call: "GET /v1/var/waypost/cluster", N: 3},
		"submitting": submission,
	}
	for name, request := range underTheLock {
		t.Run(name, func(t *testing.T) {
			fake.Run(t, func(t *testing.T, c *fake.Cluster) {
				slow, ended := c.NewProcess(), make(chan report)
				slow.Fault = fake.At(request, fake.Fault{Kind: fake.Hang, Lasting: true})
				go func() { ended <- run("api", apiV1).in(slow) }()
				time.Sleep(time.Second)
				if len(c.Consul.Locks()) == 0 {
					t.Fatalf("the slow run does not have the lock: %v", slow.Sent())
				}

				start := time.Now()
				must(t, c, run("web", webOfAPI))
				if time.Since(start) > 20*time.Second {
					t.Errorf("another job's run took %v", time.Since(start))
				}
				if r := <-ended; !r.says("WP711") {
					t.Error(r)
				}
			})
		})
	}
}

func TestInterruptKeepsTheErrorAndPutsEntriesBack(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		ctx, interrupt := context.WithCancel(t.Context())
		before, p := c.State(), c.NewProcess()
		p.Wrote = func(r fake.Request) {
			if strings.HasPrefix(r.Call, "PUT /v1/config/service-defaults") {
				interrupt()
			}
		}
		var r report
		run("api", apiV1).do(ctx, p, &r)
		if !strings.Contains(r.String(), "interrupted: ") || !r.says("WP722") {
			t.Error(r)
		}
		wantState(t, before, c.State())
	})
}

func TestOneJobThatCannotStopHoldsUpNoOther(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		must(t, c, run("api", apiV1), run("web", webOfAPI))
		p := c.NewProcess()
		_, err := deploy.New(p.Nomad, p.Consul, new(report)).Stop(t.Context(), []string{"api", "typo", "web"}, deploy.StopOptions{})
		if found := diag.From(err); len(found) != 1 || found[0].ID != "WP729" {
			t.Errorf("got %v", found)
		}
		if s := c.State(); len(s.Entries)+len(s.Keys) > 0 {
			t.Errorf("left behind: %+v", s)
		}
	})
}

func TestStopKeepsADenyUnlessTheDefaultSurelyDenies(t *testing.T) {
	const denies = `{"entries": [{"Kind": "service-intentions", "Name": "api", "Sources": [{"Name": "web", "Action": "deny"}]}]}`
	for name, test := range map[string]struct {
		fake.Agent
		kept bool
	}{
		"no ACLs":                         {fake.Agent{Version: "1.17.3"}, true},
		"ACLs deny":                       {fake.Agent{Version: "1.17.3", ACLs: true}, false},
		"the setting allows, ACLs deny":   {fake.Agent{Version: "1.18.0", ACLs: true, DefaultIntentionPolicy: "allow"}, true},
		"the setting denies, no ACLs":     {fake.Agent{Version: "1.18.0", DefaultIntentionPolicy: "deny"}, false},
		"other agents may have a setting": {fake.Agent{Version: "1.21.0", ACLs: true}, true},
	} {
		t.Run(name, func(t *testing.T) {
			fake.Run(t, func(t *testing.T, c *fake.Cluster) {
				c.Consul.Restart(test.Agent)
				r := must(t, c, run("api", denies), stop("api"))
				if _, kept := c.State().Entries["service-intentions/api"]; kept != test.kept || r.says("WP614") != kept {
					t.Errorf("the deny is kept: %t\n\t%v", kept, r)
				}
			})
		})
	}
}

func TestNameStaysWhileAGatewayRouteMayUseIt(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		c.Consul.Restart(fake.Agent{Version: "1.21.0", ACLs: true, Denied: []string{"mesh:read"}})
		c.PutEntries(t, `{"Kind": "http-route", "Name": "shop", "Rules": [{"Services": [{"Name": "api-old"}]}]}`)
		r := must(t, c, run("web", webOfAPI), stop("web"))
		if _, routed := c.Consul.Route("api-old"); !routed || !strings.Contains(r.String(), "lacks mesh:read") {
			t.Fatalf("routed: %t\n\t%v", routed, r)
		}

		c.Consul.Restart(fake.Agent{Version: "1.21.0", ACLs: true})
		c.Call(t, http.MethodDelete, "/v1/config/http-route/shop", "")
		must(t, c, stop("web"))
		if len(c.State().Entries) > 0 {
			t.Errorf("left behind: %v", c.State().Entries)
		}
	})
}

func TestOutageShorterThanAnElectionDoesNotEndTheFollowing(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		p, start := c.NewProcess(), time.Now()
		p.Fault = func(r fake.Request) fake.Fault {
			if strings.HasPrefix(r.Call, "GET /v1/deployment/") && time.Since(start) < 25*time.Second {
				return fake.Fault{Kind: http.StatusTooManyRequests}
			}
			return fake.Fault{}
		}
		if r := run("api", apiV1).in(p); r.failed || !slices.ContainsFunc(p.Sent(), func(r fake.Request) bool { return r.N > 5 }) {
			t.Error(r, p.Sent())
		}
	})
}

func TestSyncThatLosesTheLockSaysWhatIsHalfDone(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		p := c.NewProcess()
		if _, err := p.Nomad.Register(t.Context(), fake.Job("api", apiV1), 0); err != nil {
			t.Fatal(err)
		}
		p.Fault = fake.At(toConsul("PUT /v1/config/service-resolver/api"), fake.Fault{Kind: fake.Hang, Lasting: true})
		if r := syncAll.in(p); !r.says("WP723") {
			t.Error(r)
		}
	})
}

func TestNomadsRefusalDoesNotWaitForTheCheckOfCalls(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		must(t, c, run("web", webOfAPI)) // so that the ledger is read
		var hung atomic.Bool
		p := c.NewProcess()
		p.Fault = func(r fake.Request) fake.Fault {
			switch {
			case strings.HasSuffix(r.Call, "/plan"):
				time.Sleep(time.Second)
				return fake.Fault{Kind: http.StatusBadRequest, Words: "no such driver"}
			case strings.HasPrefix(r.Call, "GET /v1/kv/"):
				hung.Store(true)
				return fake.Fault{Kind: fake.Hang}
			}
			return fake.Fault{}
		}
		start := time.Now()
		r := run("api", apiV1).in(p)
		if took := time.Since(start); !hung.Load() || took > time.Second || len(r.found) != 1 || !strings.Contains(r.found[0].Detail, "no such driver") {
			t.Errorf("after %v, with a read hung: %t: %v", took, hung.Load(), r)
		}
	})
}
