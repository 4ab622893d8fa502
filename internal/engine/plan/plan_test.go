package plan

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/mesh/declaration"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
	"github.com/waypost-mesh/waypost/internal/mesh/route"
	"github.com/waypost-mesh/waypost/internal/mesh/selector"
)

const (
	selectsProd = `{"selectors": {"prod": {"service": "api", "tags": ["prod"]}}}`
	providesAPI = `{"services": {"api": {"protocol": "http"}}}`
	httpAPI     = `{"Kind": "service-defaults", "Name": "api", "Protocol": "http"}`
	globalHTTP  = `{"Kind": "proxy-defaults", "Name": "global", "Config": {"protocol": "http"}}`
	routesAPI   = `{"Kind": "service-router", "Name": "api", "Routes": [{"Match": {"HTTP": {"PathPrefix": "/v2"}}, "Destination": {"PrefixRewrite": "/"}}]}`
)

var prodSubset = selector.Selection{Filter: selector.Filter{Tags: []string{"prod"}}}.SubsetName()

func timeoutOf(value string) string {
	return `{"entries": [{"Kind": "service-resolver", "Name": "api", "ConnectTimeout": "` + value + `"}]}`
}

func TestSelectorBecomesSubsetAndRedirect(t *testing.T) {
	s := newSim(t, httpAPI, `{"Kind": "service-resolver", "Name": "api", "ConnectTimeout": "9s", "Subsets": {"v1": {"Filter": "v1 in Service.Tags"}}}`)
	start := s.state()
	s.wantFinding(s.run("web", selectsProd), codeSharedResolver, "ConnectTimeout and Subsets.v1")
	if diff := cmp.Diff([]string{"create service-defaults/prod", "update service-resolver/api", "create service-resolver/prod"}, s.log); diff != "" {
		t.Errorf("writes (-want +got):\n%s", diff)
	}
	s.wantField(resolverOf("prod"), pathRedirect, entry.ValueOf(target{Service: "api", ServiceSubset: prodSubset}))
	s.wantField(resolverOf("api"), failoverPath(prodSubset), entry.ValueOf(target{ServiceSubset: prodSubset}))
	s.wantField(spellings{}.defaultsOf("prod"), pathProtocol, `"http"`)
	s.stop("web")
	s.wantRestored(start)
}

func TestSubsetsDoNotWaitForTheDefaultsOfNewNames(t *testing.T) {
	s := newSim(t)
	p := s.run("web", `{"selectors": {"prod": {"service": "api", "tags": ["prod"]}}, "entries": [`+httpAPI+`]}`)
	var got [][]string
	for _, wave := range p.Waves {
		var ids []string
		for _, c := range wave {
			ids = append(ids, c.ID().String())
		}
		got = append(got, ids)
	}
	want := [][]string{{"service-defaults/api"}, {"service-defaults/prod", "service-resolver/api"}, {"service-resolver/prod"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("waves (-want +got):\n%s", diff)
	}
}

func TestVirtualNameFollowsProxyDefaultsWithNoEntryOfItsOwn(t *testing.T) {
	s := newSim(t, globalHTTP)
	s.wantQuiet(s.run("web", selectsProd))
	s.wantField(spellings{}.defaultsOf("prod"), ledger.Exists, entry.Absent)
}

func TestVirtualNameWithDefaultsOfItsOwnGetsTheGlobalProtocol(t *testing.T) {
	s := newSim(t, globalHTTP)
	start := s.state()
	s.wantQuiet(s.run("web", `{"selectors": {"prod": {"service": "api", "tags": ["prod"]}},
		"entries": [{"Kind": "service-defaults", "Name": "prod", "MeshGateway": {"Mode": "local"}}]}`))
	s.wantField(spellings{}.defaultsOf("prod"), pathProtocol, `"http"`)
	s.stop("web")
	s.wantRestored(start)
}

func TestExistingSubsetIsUsedAndNotWritten(t *testing.T) {
	s := newSim(t, `{"Kind": "service-resolver", "Name": "api", "Subsets": {"v2": {"Filter": "v2 in Service.Tags"}}}`)
	s.refuse("web", `{"selectors": {"two": {"service": "api", "subset": "v3"}}}`, codeInTheWay, `subset "v3"`, `Did you mean "v2"`)
	s.wantQuiet(s.run("web", `{"selectors": {"two": {"service": "api", "subset": "v2"}}}`))
	if !slices.Equal(s.log, []string{"create service-resolver/two"}) {
		t.Errorf("writes: %q", s.log)
	}
}

func TestSharedValueGoesWithItsLastOwner(t *testing.T) {
	s := newSim(t)
	s.run("a", timeoutOf("3s"))
	s.run("b", timeoutOf("3000ms"))
	s.refuse("a", timeoutOf("4s"), codeConflict, `ConnectTimeout of service-resolver/api`, `"4s"`, `job "b" declares "3s"`)
	s.stop("a")
	s.wantField(resolverOf("api"), pathConnectTimeout, `"3s"`)
	s.stop("b")
	s.wantRestored(state{})
}

func TestAdoptingFromAnotherJobPutsItInConflict(t *testing.T) {
	s := newSim(t)
	s.run("a", timeoutOf("3s"))
	s.adopt("b", timeoutOf("4s"))
	s.refuse("a", timeoutOf("3s"), codeConflict, `job "b"`)
	s.run("b", timeoutOf("5s"))
	s.run("a", timeoutOf("5s"))
	s.stop("b")
	s.wantField(resolverOf("api"), pathConnectTimeout, `"5s"`)
}

func TestForeignValue(t *testing.T) {
	s := newSim(t, `{"Kind": "service-resolver", "Name": "api", "ConnectTimeout": "3s"}`)
	start := s.state()
	s.refuse("a", timeoutOf("4s"), codeConflict, "which Waypost did not write")
	s.run("a", timeoutOf("3s"))
	s.stop("a")
	s.wantRestored(start)

	if p := s.adopt("a", timeoutOf("3s")); len(p.Waves) > 0 || len(p.Changes) != 1 || p.Changes[0].Action != Adopt {
		t.Errorf("adopting an equal value should show, and write no entry: %+v", p.Changes)
	}
	s.stop("a")
	s.wantRestored(state{})
}

func TestDeclaredFalseClashesWithLiveTrue(t *testing.T) {
	s := newSim(t, `{"Kind": "mesh", "TransparentProxy": {"MeshDestinationsOnly": true}}`)
	s.refuse("a", `{"entries": [{"Kind": "mesh", "TransparentProxy": {"MeshDestinationsOnly": false}}]}`, codeConflict, "no value")
}

func TestDriftIsRepairedButOutlivesAStop(t *testing.T) {
	s := newSim(t)
	s.run("a", timeoutOf("3s"))
	s.edit(resolverOf("api"), pathConnectTimeout, `"8s"`)
	if p := s.run("a", timeoutOf("3s")); p.Changes[0].Edits[0].Reason != Drift {
		t.Errorf("want drift, got %+v", p.Changes)
	}
	s.edit(resolverOf("api"), pathConnectTimeout, `"8s"`)
	s.stop("a")
	s.wantField(resolverOf("api"), pathConnectTimeout, `"8s"`)
}

func TestOneJobCannotSayTwoThings(t *testing.T) {
	newSim(t).refuse("a", `{"services": {"api": {"protocol": "grpc"}}, "entries": [`+httpAPI+`]}`, codeSelfConflict, `"http"`, `"grpc"`)
}

func TestNamesThatDifferOnlyInCase(t *testing.T) {
	s := newSim(t, httpAPI)
	s.refuse("a", `{"services": {"API": {"protocol": "http"}}}`, codeCase, "service-defaults/api and service-defaults/API")
	s.refuse("a", `{"services": {"DB": {"protocol": "http"}, "db": {"protocol": "http"}}}`, codeCase, "service-defaults/DB and service-defaults/db")
	s.wantQuiet(s.run("a", `{"services": {"DB": {"protocol": "http"}}}`))
}

func TestDefaultsThatHideTheGlobalProtocol(t *testing.T) {
	const limited = `"entries": [{"Kind": "service-defaults", "Name": "api", "MaxInboundConnections": 5}]`
	s := newSim(t)
	s.wantQuiet(s.run("a", `{`+limited+`}`))
	s.put(globalHTTP)
	s.wantFinding(s.run("a", `{`+limited+`}`), codeHidesProtocol, `Add Protocol = "http"`)
	s.wantQuiet(s.run("a", `{"services": {"api": {"protocol": "tcp"}}, `+limited+`}`))
}

func TestDenies(t *testing.T) {
	const allowsWeb = `{"services": {"api": {"allow_from": ["web"]}}}`
	const deniesWeb = `{"entries": [{"Kind": "service-intentions", "Name": "api", "Sources": [{"Name": "web", "Action": "deny"}]}]}`
	const denied = entry.Value(`{"Action":"deny"}`)

	t.Run("an operator's flip is no drift", func(t *testing.T) {
		s := newSim(t)
		s.run("a", allowsWeb)
		s.edit(intentionsOf("api"), sourcePath("web"), denied)
		s.refuse("a", allowsWeb, codeConflict, "a deny that this job did not write")
		s.adopt("a", allowsWeb)
	})
	t.Run("a job may change its own", func(t *testing.T) {
		s := newSim(t)
		s.run("a", deniesWeb)
		s.run("a", allowsWeb)
	})
	t.Run("an allow outranks a wildcard", func(t *testing.T) {
		s := newSim(t, `{"Kind": "service-intentions", "Name": "api", "Sources": [{"Name": "*", "Action": "deny"}]}`)
		s.wantFinding(s.run("a", allowsWeb), codeOutranks, `denies "*"`)
	})
	t.Run("stop removes one that is not needed", func(t *testing.T) {
		s := newSim(t)
		s.run("a", deniesWeb)
		s.stop("a")
		s.wantRestored(state{})
	})
	for name, opens := range map[string]func(*sim){
		"the default": func(s *sim) { s.extra.DefaultAllow = true },
		"a wildcard":  func(s *sim) { s.edit(intentionsOf("*"), sourcePath("web"), `{"Action":"allow"}`) },
	} {
		t.Run("stop keeps one where "+name+" would let the caller in", func(t *testing.T) {
			s := newSim(t)
			opens(s)
			s.run("a", deniesWeb)
			s.wantFinding(s.stop("a"), codeKeptDeny, `let "web" in`)
			s.wantField(intentionsOf("api"), sourcePath("web"), denied)
			s.refuse("b", allowsWeb, codeConflict)
		})
	}
}

func TestProtocolChangeLiftsOtherJobsRedirects(t *testing.T) {
	s := newSim(t)
	s.run("web", selectsProd)
	p := s.run("api", providesAPI)
	s.wantFinding(p, CodeOutage, `"prod"`)
	want := []string{"delete service-resolver/prod", "create service-defaults/api", "create service-defaults/prod", "create service-resolver/prod"}
	if diff := cmp.Diff(want, s.log); diff != "" {
		t.Errorf("writes (-want +got):\n%s", diff)
	}
	s.wantUpToDate(s.request("web", selectsProd))

	s.wantFinding(s.stop("api"), codeKept, "Protocol of service-defaults/api stays")
	s.stop("web")
	s.wantRestored(state{})
}

// The resolver fails over to another service, so it has to be lifted too, but
// its subsets are needed until the redirects have gone.
func TestProtocolChangeThatAlsoDropsAResolver(t *testing.T) {
	s := newSim(t)
	s.run("api", `{"selectors": {"prod": {"service": "api", "tags": ["prod"]}},
		"entries": [{"Kind": "service-resolver", "Name": "api", "Failover": {"*": {"Service": "spare"}}}]}`)
	s.run("api", providesAPI)
	s.wantField(resolverOf("api"), ledger.Exists, entry.Absent)
}

func TestGlobalProtocolStaysForAVirtualNameThatLacksItsOwn(t *testing.T) {
	s := newSim(t, httpAPI)
	s.run("global", `{"entries": [`+globalHTTP+`]}`)
	s.run("web", selectsProd)
	delete(s.entries, spellings{}.defaultsOf("prod"))
	s.wantFinding(s.stop("global"), codeKept, "Config.protocol")
}

func TestStopWaitsForAnotherJobsUnfinishedStop(t *testing.T) {
	s := newSim(t)
	s.run("web", `{"selectors": {"prod": {"service": "api", "tags": ["prod"]}},
		"entries": [`+globalHTTP+`, {"Kind": "service-router", "Name": "edge", "Routes": [{"Destination": {"Service": "prod"}}]}]}`)
	s.cutOffAfter(1, stopped("web")) // its record, and no entry
	s.cutOffAfter(4, s.request("api", `{"selectors": {"prod": {"service": "db", "tags": ["prod"]}}, "services": {"api": {"protocol": "grpc"}}}`))
	s.wantFinding(s.try(stopped("api")), codeUnfinished, "waypost sync")
	s.stopAll()
	s.wantRestored(state{})
}

func TestProtocolChangeNamesWhatIsInTheWay(t *testing.T) {
	s := newSim(t)
	s.run("api", providesAPI)
	s.put(`{"Kind": "ingress-gateway", "Name": "edge", "Listeners": [{"Port": 80, "Protocol": "http", "Services": [{"Name": "api"}]}]}`)
	s.refuse("api", `{"services": {"api": {"protocol": "tcp"}}}`, codeInTheWay, "ingress-gateway/edge")
}

func TestNameStaysWhileItIsUsed(t *testing.T) {
	exists := func(s *sim, want entry.Value) { s.t.Helper(); s.wantField(resolverOf("prod"), ledger.Exists, want) }

	t.Run("by the job's allocations", func(t *testing.T) {
		s := newSim(t)
		s.run("web", selectsProd)
		req := s.request("web", `{}`)
		req.InUse = map[string]bool{"prod": true}
		s.do(req)
		exists(s, present)
		s.run("web", `{}`)
		s.wantRestored(state{})
	})
	t.Run("by another job's router", func(t *testing.T) {
		s := newSim(t, httpAPI)
		start := s.state()
		s.run("names", selectsProd)
		s.run("routes", `{"entries": [{"Kind": "service-router", "Name": "api", "Routes": [{"Destination": {"Service": "prod"}}]}]}`)
		s.wantFinding(s.stop("names"), codeKept, "service-router/api uses it")
		exists(s, present)
		s.stop("routes")
		s.wantRestored(start)
	})
	t.Run("by another job's sidecar", func(t *testing.T) {
		s := newSim(t)
		s.run("names", selectsProd)
		s.extra.Callers = map[string][]string{"prod": {"web"}}
		s.wantFinding(s.stop("names"), codeKept, `"web" dial it`)
		exists(s, present)
		s.extra.Callers = nil
		last := stopped("web")
		last.Dials = []string{"prod"}
		s.do(last)
		s.wantRestored(state{})
	})
}

func TestSelectorsThatWouldMislead(t *testing.T) {
	t.Run("redirected service", func(t *testing.T) {
		newSim(t, `{"Kind": "service-resolver", "Name": "api", "Redirect": {"Service": "api2"}}`).refuse("web", selectsProd, codeRedirected, "api2")
	})
	t.Run("name of a real service", func(t *testing.T) {
		s := newSim(t)
		s.extra.Registered = map[string]bool{"prod": true}
		s.refuse("web", selectsProd, codeRealName)
	})
	t.Run("someone's name, on the controller's token", func(t *testing.T) {
		s := newSim(t, `{"Kind": "service-intentions", "Name": "prod", "Sources": [{"Name": "x", "Action": "allow"}]}`)
		req := s.request("web", selectsProd)
		req.Guarded = true
		s.wantFinding(s.plan(req), codeRealName, "sync -adopt")
		req.Adopt = true
		s.do(req)
	})
	t.Run("but not one that the router leads to", func(t *testing.T) {
		s := newSim(t, httpAPI)
		req := s.request("api", `{"selectors": {"prod": {"service": "api", "tags": ["prod"]}},
			"entries": [{"Kind": "service-router", "Name": "api", "Routes": [{"Destination": {"Service": "prod"}}]}]}`)
		s.wantQuiet(s.do(req))
		s.wantFinding(s.run("web", `{"selectors": {"test": {"service": "api", "tags": ["test"]}}}`), codeSkips, "A selector leads")
		s.wantFinding(s.do(req), codeSkips, `job "web" selects`)
		s.stop("web")
		req.Dials = []string{"prod"}
		s.wantFinding(s.do(req), codeSkips, "A selector leads")
	})
	t.Run("router and default subset", func(t *testing.T) {
		s := newSim(t, httpAPI, routesAPI, `{"Kind": "service-resolver", "Name": "api", "DefaultSubset": "v1", "Subsets": {"v1": {}}}`)
		p := s.run("web", selectsProd)
		s.wantFinding(p, codeSkips, "service-router/api")
		s.wantFinding(p, codeDefaultSubset, `"v1"`)
		s.refuse("web", `{"selectors": {"slow": {"service": "api", "timeouts": {"request": "1m"}}}}`, codeRerouted)
	})
}

func TestTimeouts(t *testing.T) {
	const slowAPI = `{"services": {"api": {"protocol": "http", "timeouts": {"request": "1m"}}}}`
	const oneMinute = entry.Value(`[{"Destination":{"RequestTimeout":"1m0s"}}]`)

	t.Run("callers get the longest, through any name", func(t *testing.T) {
		s := newSim(t)
		s.run("web", selectsProd)
		s.run("api", slowAPI)
		s.run("api2", `{"services": {"api": {"protocol": "http", "timeouts": {"request": "10m"}}}}`)
		s.wantField(routerOf("prod"), route.RoutesPath, `[{"Destination":{"IdleTimeout":"10m0s","RequestTimeout":"10m0s"}}]`)
		s.stop("api2")
		s.wantField(routerOf("prod"), route.RoutesPath, oneMinute)
		s.wantField(routerOf("api"), route.RoutesPath, oneMinute)
		s.run("api", providesAPI)
		s.wantField(routerOf("prod"), ledger.Exists, entry.Absent)
		s.wantUpToDate(s.request("web", selectsProd))
	})
	t.Run("a generated router repeats the resolver's limit", func(t *testing.T) {
		s := newSim(t, `{"Kind": "service-resolver", "Name": "api", "RequestTimeout": "40s"}`)
		s.run("api", `{"services": {"api": {"protocol": "http", "timeouts": {"stream_idle": "1h"}}}}`)
		s.wantField(routerOf("api"), route.RoutesPath, `[{"Destination":{"IdleTimeout":"1h0m0s","RequestTimeout":"40s"}}]`)
	})
	t.Run("a generated router yields and comes back", func(t *testing.T) {
		s := newSim(t)
		s.run("api", slowAPI)
		s.wantFinding(s.run("routes", `{"entries": [`+routesAPI+`]}`), codeForeignRouter, `job "routes"`)
		s.wantUpToDate(s.request("api", slowAPI))
		s.stop("routes")
		s.wantField(routerOf("api"), route.RoutesPath, oneMinute)
	})
	t.Run("routes written over a generated router stay", func(t *testing.T) {
		s := newSim(t)
		s.run("api", slowAPI)
		s.put(routesAPI)
		theirs := s.state()[routerOf("api")][route.RoutesPath]
		s.wantFinding(s.run("api", slowAPI), codeForeignRouter, "not written by Waypost")
		s.wantField(routerOf("api"), route.RoutesPath, theirs)
	})
	t.Run("tcp has none", func(t *testing.T) {
		s := newSim(t)
		const impatient = `{"selectors": {"prod": {"service": "api", "tags": ["prod"], "timeouts": {"request": "1s"}}}}`
		s.refuse("web", impatient, declaration.CodeTimeoutOnTCP, "before its callers")
		s.run("api", providesAPI)
		s.run("web", impatient)
		s.refuse("api", `{"services": {"api": {"protocol": "tcp"}}}`, codeInTheWay, `job "web"`)
	})
}

func TestResolversThatLeadToEachOthersNewSubsets(t *testing.T) {
	s := newSim(t)
	s.run("a", `{"entries": [
		{"Kind": "service-resolver", "Name": "x", "Subsets": {"s": {}}, "Failover": {"*": {"Service": "y", "ServiceSubset": "s"}}},
		{"Kind": "service-resolver", "Name": "y", "Subsets": {"s": {}}, "Failover": {"*": {"Service": "x", "ServiceSubset": "s"}}}]}`)
	s.stop("a")
	s.wantRestored(state{})
}

func TestApplyKeepsEditsMadeSinceThePlan(t *testing.T) {
	s := newSim(t)
	change := s.plan(s.request("a", timeoutOf("3s"))).Waves[0][0]

	s.edit(resolverOf("api"), subsetPath("v1"), `{}`)
	s.write(change)
	s.wantField(resolverOf("api"), subsetPath("v1"), `{}`)

	s.edit(resolverOf("api"), pathConnectTimeout, `"8s"`)
	if _, err := change.Apply(new(s.entries[resolverOf("api")])); err != (StaleError{ledger.FieldOf(resolverOf("api"), pathConnectTimeout)}) { //nolint:errorlint // it is returned bare
		t.Errorf("an edit to the same field: got %v", err)
	}
}

func TestLeastRecentlyUsedAcceptedDeclarationGoesFirst(t *testing.T) {
	s := newSim(t)
	version := func(n int, stage Stage) Request {
		req := s.request("web", fmt.Sprintf(`{"selectors": {"picked": {"service": "api", "tags": ["v%d"]}}}`, n))
		req.Stage = stage
		return req
	}
	for n := range 16 {
		s.do(version(n, Submitting))
	}
	s.do(version(0, Submitting))
	s.do(version(1, Registered)) // a revert, which a controller follows
	s.do(version(16, Submitting))
	for n, want := range []bool{true, true, false, true} {
		if got := s.records()[0].Accepts(version(n, Registered).Declaration); got != want {
			t.Errorf("version %d is accepted: %t", n, got)
		}
	}
}

func TestSelectorStaysWhileAHiddenEntryMayUseIt(t *testing.T) {
	generated := selector.Selector{Service: "api", Selection: selector.Selection{Filter: selector.Filter{Tags: []string{"blue"}}}}.VirtualName()
	for _, test := range []struct {
		name   string
		hidden entry.Kind
		stays  bool
	}{
		{"api-blue", entry.ServiceRouter, true},
		{"api-blue", entry.ServiceIntentions, false},
		{generated, entry.ServiceRouter, false},
		{generated, entry.HTTPRoute, true},
	} {
		s := newSim(t)
		s.run("web", fmt.Sprintf(`{"selectors": {%q: {"service": "api", "tags": ["blue"]}}}`, test.name))
		s.extra.Hidden = map[entry.Kind]string{test.hidden: "some:read"}
		s.stop("web")
		if _, stays := s.entries[resolverOf(test.name)]; stays != test.stays {
			t.Errorf("%+v: it stays: %t", test, stays)
		}
	}
}
