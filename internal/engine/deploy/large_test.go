package deploy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/mesh/selector"
	"github.com/waypost-mesh/waypost/test/fake"
	"github.com/waypost-mesh/waypost/test/fake/deploytest"
)

// When a process reads something that grows with the cluster.
const never, beforeLock, underLock = "", "only without the lock", "under the lock"

func listsResolvers(p *fake.Process) string { return sends(p, "GET /v1/config/service-resolver") }
func readsLedger(p *fake.Process) string {
	return sends(p, "GET /v1/kv/"+ledger.OwnersPrefix+"?recurse")
}

func sends(p *fake.Process, call string) (when string) {
	now := beforeLock
	for _, r := range p.Sent() {
		switch {
		case r.Call == "PUT /v1/session/create":
			now = underLock
		case strings.HasPrefix(r.Call, "PUT /v1/session/destroy/"):
			now = beforeLock
		case r.Call == call && when != underLock:
			when = now
		}
	}
	return when
}

func selects(name, tag string) string {
	return fmt.Sprintf(`{"selectors": {%q: {"service": "api", "tags": [%q]}}}`, name, tag)
}

func nameFor(tag string) string {
	return selector.Selector{Service: "api", Selection: selector.Selection{Filter: selector.Filter{Tags: []string{tag}}}}.VirtualName()
}

func tagged(tag string) string { return selects(nameFor(tag), tag) }

func TestLargeClusterIsListedOnlyForAPlanThatNeedsIt(t *testing.T) {
	router := `{"Kind": "service-router", "Name": "front", "Routes": [{"Destination": {"Service": "` + nameFor("blue") + `"}}]}`
	history := []struct {
		command
		byHand string
		lists  string
	}{
		{command: run("api", speaks("http")), lists: beforeLock},
		{command: run("web", tagged("blue"))},
		{command: run("web", tagged("blue"))},
		{command: run("twin", tagged("blue"))},
		{command: run("cron", tagged("red")), byHand: `{"Kind": "service-defaults", "Name": "front", "Protocol": "http"}`},
		{command: run("named", selects("api-green", "green")), lists: beforeLock},
		{command: stop("twin"), lists: beforeLock, byHand: router},
		{command: run("web", tagged("pink")), lists: beforeLock}, // to see which calls that breaks,
		{command: run("web", tagged("grey")), lists: beforeLock},
		{command: run("web", tagged("grey")), lists: beforeLock}, // blue stays for the router, which only a listing shows
	}
	var want []map[string]string
	for _, large := range []bool{false, true} {
		fake.Run(t, func(t *testing.T, c *fake.Cluster) {
			deploytest.AddResolvers(t, c)
			if large {
				deploytest.Enlarge(t, c)
			}
			for i, step := range history {
				if step.byHand != "" {
					c.PutEntries(t, step.byHand)
				}
				p := c.NewProcess()
				if r := step.in(p); r.failed {
					t.Fatalf("step %d: %v", i, r)
				}
				if !large {
					want = append(want, c.Consul.Entries())
				} else if diff := differences(want[i], c.Consul.Entries()); diff != "" || listsResolvers(p) != step.lists || readsLedger(p) != step.lists {
					t.Errorf("step %d lists the resolvers %q, and reads the whole ledger %q\n%s", i, listsResolvers(p), readsLedger(p), diff)
				}
			}
			if filter, _ := c.Consul.Route(nameFor("blue")); !strings.Contains(filter, "blue") {
				t.Errorf("the router's destination has the filter %q", filter)
			}
		})
	}
}

func TestEntryThatIsWrittenBetweenTheListingAndTheLockCounts(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		deploytest.AddResolvers(t, c)
		deploytest.Enlarge(t, c)
		must(t, c, run("web", tagged("blue")))
		p := c.NewProcess()
		p.Fault = func(r fake.Request) fake.Fault {
			if r.Call == "PUT /v1/session/create" {
				c.PutEntries(t, `{"Kind": "service-resolver", "Name": "front", "Redirect": {"Service": "`+nameFor("blue")+`"}}`)
			}
			return fake.Fault{}
		}
		r := stop("web").in(p)
		if filter, _ := c.Consul.Route(nameFor("blue")); r.failed || !strings.Contains(filter, "blue") {
			t.Errorf("the redirect's destination has the filter %q: %v", filter, r)
		}
	})
}

func TestLargeClusterIsListedUntilARunHasIndexedItsLedger(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		deploytest.Enlarge(t, c)
		for i, wantWhole := range []bool{true, false, false} {
			p, id := c.NewProcess(), fmt.Sprint("web-", i)
			r := run(id, tagged(id)).in(p)
			whole := listsResolvers(p) != never
			if r.failed || whole != wantWhole {
				t.Errorf("run %d lists: %t; %v", i, whole, r)
			}
		}
	})
}

func TestLargeClusterIsListedIfAnEntryCannotBeReadByName(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		deploytest.Enlarge(t, c)
		must(t, c, run("api", speaks("http")))
		for i, status := range []fake.FaultKind{http.StatusForbidden, http.StatusNotFound} { // the latter from a proxy
			p, tag := c.NewProcess(), fmt.Sprint("tag-", i)
			p.Fault = fake.At(fake.Request{Agent: fake.ToConsul, Call: "GET /v1/config/service-defaults/api"}, fake.Fault{Kind: status})
			r := run(tag, tagged(tag)).in(p)
			if defaults := c.Consul.Entries()["service-defaults/"+nameFor(tag)]; r.failed || listsResolvers(p) == never || !strings.Contains(defaults, "http") {
				t.Errorf("after a %d the name has the defaults %q: %v", status, defaults, r)
			}
		}
	})
}

func TestLargeClusterStillHeedsOtherJobsRecords(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		deploytest.Enlarge(t, c)
		must(t, c, run("web", selects("api-blue", "blue")), run("twin", selects("api-blue", "blue")))
		if r := run("rival", selects("api-blue", "red")).in(c.NewProcess()); !r.says("WP601") || !strings.Contains(r.String(), `job "twin"`) {
			t.Errorf("the rival: %v", r)
		}
		damage(t, c, "web", damages["overwritten"])
		for _, stopped := range []command{run("web", tagged("red")), stop("twin")} {
			if r := stopped.in(c.NewProcess()); !r.failed || !r.says("WP618") {
				t.Errorf("%+v: %v", stopped, r)
			}
		}
	})
}
