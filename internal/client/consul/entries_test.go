package consul_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/waypost-mesh/waypost/internal/mesh/entry"
	"github.com/waypost-mesh/waypost/test/fake"
)

func TestNotFoundFromAProxyIsNoEmptyResult(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		p := c.NewProcess()
		if _, err := p.Consul.Agent(t.Context()); err != nil {
			t.Fatal(err)
		}
		p.Fault = func(fake.Request) fake.Fault { return fake.Fault{Kind: http.StatusNotFound} }
		_, entryErr := p.Consul.Entry(t.Context(), entry.ID{Kind: entry.ServiceDefaults, Name: "api"})
		_, _, keysErr := p.Consul.Keys(t.Context(), "waypost/")
		_, holderErr := p.Consul.Holder(t.Context(), "waypost/lock")
		_, jobErr := p.Nomad.Job(t.Context(), "api")
		_, variableErr := p.Nomad.Cluster(t.Context())
		for what, err := range map[string]error{"entry": entryErr, "keys": keysErr, "lock": holderErr, "job": jobErr, "variable": variableErr} {
			if err == nil {
				t.Errorf("the %s is taken to be missing", what)
			}
		}
	})
}

func TestLongListingIsFetchedAgainAfterAChangeOrAMinute(t *testing.T) {
	fake.Run(t, func(t *testing.T, c *fake.Cluster) {
		put := func(i int) { c.PutEntries(t, fmt.Sprintf(`{"Kind": "service-defaults", "Name": "service-%d"}`, i)) }
		for i := range 50 {
			put(i)
		}
		var fetches int
		p := c.NewProcess()
		p.Fault = func(r fake.Request) fake.Fault {
			if r.Call == "GET /v1/config/service-defaults" {
				fetches = r.N
			}
			return fake.Fault{}
		}
		for i, step := range []struct {
			before           func()
			entries, fetches int
		}{
			{func() {}, 50, 1},
			{func() {}, 50, 1},
			{func() { put(50) }, 51, 2},
			{func() { time.Sleep(time.Minute) }, 51, 3},
		} {
			step.before()
			listing, err := p.Consul.Entries(t.Context(), entry.ServiceDefaults)
			if err != nil || len(listing.Entries) != step.entries || fetches != step.fetches {
				t.Errorf("step %d: %d entries after %d fetches: %v", i, len(listing.Entries), fetches, err)
			}
		}
	})
}
