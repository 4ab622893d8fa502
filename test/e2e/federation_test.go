package e2e

import (
	"fmt"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/test/jobs"
	"github.com/waypost-mesh/waypost/test/stack"
	"github.com/waypost-mesh/waypost/test/stack/stacktest"
)

// A secondary copies entries at most once a second, and a protocol change takes
// far less. Unless it sees the redirects lifted, it refuses the new protocol.
func TestProtocolChangeReachesASecondaryDatacenter(t *testing.T) {
	c := cluster{Cluster: stacktest.Start(t, stack.Options{Engines: stack.NomadServer, DurableConsul: true})}
	dc2, err := c.AddConsulServer(t.Context(), "dc2")
	must(t, err)
	provide := func(protocol string) stack.Result {
		return c.Run(t, "waypost", "run", "-detach", jobs.File(t, jobs.Job("back", jobs.Backend{Service: "back", Protocol: protocol})))
	}
	wantChain := func(datacenter, protocol string) {
		t.Helper()
		stacktest.Eventually(t, func() error {
			reply, _, err := c.Consul.DiscoveryChain().Get("chosen", nil, &consul.QueryOptions{Datacenter: datacenter})
			if err == nil && (reply.Chain.Protocol != protocol || reply.Chain.Default) {
				err = fmt.Errorf("%s has protocol %s, and default is %v", datacenter, reply.Chain.Protocol, reply.Chain.Default)
			}
			return err
		})
	}
	c.run(t, "names", jobs.Job("names", jobs.Backend{Service: "idle"}, jobs.Text(`selector "chosen" {
		service = "back"
		tags    = ["x"]
	}`)), "-detach")
	wantChain("dc2", "tcp")

	for _, protocol := range []string{"http", "grpc", "tcp", "http2"} {
		if result := provide(protocol); result.Code != 0 {
			t.Fatal(result.Stderr)
		}
		wantChain("dc2", protocol)
	}

	dc2.Kill()
	if result := provide("http"); result.Code != 1 || !strings.Contains(result.Stderr, "WP732") || strings.Contains(result.Stderr, "WP722") {
		t.Errorf("with dc2 down, want a refusal before any write, got exit %d:\n%s", result.Code, result.Stderr)
	}
	wantChain("dc1", "http2")
}
