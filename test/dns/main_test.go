// Package dns_test runs `waypost dns` on a sealed host, with real Consul,
// Nomad, Docker and host resolvers.
package dns_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	"github.com/miekg/dns"

	"github.com/waypost-mesh/waypost/internal/dns/daemon"
	"github.com/waypost-mesh/waypost/internal/dns/dnstest"
	"github.com/waypost-mesh/waypost/test/stack"
	"github.com/waypost-mesh/waypost/test/stack/stacktest"
)

func TestMain(m *testing.M) {
	stack.Seal(stack.Waypost)
	m.Run()
}

const (
	waypostIP   = "169.254.53.53"
	waypostAddr = waypostIP + ":53"

	// The test upstream knows this one name.
	outsideName = "www.outside.example"
	outsideIP   = "192.0.2.80"
)

var must = stacktest.Must

// consulOnly starts in a fraction of a second, so each test has its own.
func consulOnly(t *testing.T) stacktest.Cluster {
	return stacktest.Start(t, stack.Options{Engines: stack.ConsulOnly})
}

// startResolver runs `waypost dns` until the test ends.
func startResolver(t *testing.T, c stacktest.Cluster, flags ...string) *stack.Process {
	t.Helper()
	return awaitResolver(t, c.Spawn(t, "waypost", nil, append([]string{"waypost", "dns"}, flags...)...))
}

func awaitResolver(t *testing.T, p *stack.Process) *stack.Process {
	t.Helper()
	must(t, p.Await(t.Context(), func() error { _, err := readHealth(); return err }))
	return p
}

func readHealth() (h daemon.Health, err error) {
	resp, err := http.Get("http://127.0.0.1:9653/health")
	if err != nil {
		return h, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&h); err != nil || resp.StatusCode != http.StatusOK {
		return h, fmt.Errorf("/health: %s: %s (%w)", resp.Status, h.Error, err)
	}
	return h, nil
}

// awaitHealth waits until the health endpoint's report satisfies ok.
func awaitHealth(t *testing.T, what string, ok func(daemon.Health) bool) {
	t.Helper()
	stacktest.Eventually(t, func() error {
		h, err := readHealth()
		if err == nil && !ok(h) {
			err = fmt.Errorf("want %s, got %+v", what, h)
		}
		return err
	})
}

func awaitLog(t *testing.T, p *stack.Process, text string) {
	t.Helper()
	must(t, p.Await(t.Context(), func() error { return stacktest.Contains(p.Log(), text) }))
}

// startUpstream stands for the network's name server.
func startUpstream(t *testing.T, ip, answer string) {
	t.Helper()
	dnstest.Serve(t, netip.MustParseAddrPort(ip+":53"), func(request *dns.Msg, _ net.Addr) *dns.Msg {
		const soa = ". 0 SOA ns.example. admin.example. 1 1 1 1 0"
		switch q := request.Question[0]; {
		case !strings.EqualFold(q.Name, outsideName+"."):
			return dnstest.Respond(request, dns.RcodeNameError, soa)
		case q.Qtype != dns.TypeA:
			return dnstest.Respond(request, dns.RcodeSuccess, soa)
		default:
			return dnstest.Respond(request, dns.RcodeSuccess, "@ 0 A "+answer)
		}
	})
}

// question reads "TYPE name", or just a name for type A.
func question(text string) *dns.Msg {
	if qtype, name, ok := strings.Cut(text, " "); ok {
		return dnstest.Question(name, dns.StringToType[qtype])
	}
	return dnstest.Question(text, dns.TypeA)
}

func exchange(network, server string, request *dns.Msg) (*dns.Msg, error) {
	response, _, err := (&dns.Client{Net: network, Timeout: 10 * time.Second}).Exchange(request, server)
	return response, err
}

// answers fails unless server's reply has the given [dnstest.Summary].
func answers(server, text, want string) error {
	response, err := exchange("udp", server, question(text))
	if err != nil {
		return fmt.Errorf("%s at %s: %w", text, server, err)
	}
	if got := dnstest.Summary(response); got != want {
		return fmt.Errorf("%s at %s: got %s, want %s", text, server, got, want)
	}
	return nil
}

// awaitAnswer waits for Waypost to answer as wanted.
func awaitAnswer(t *testing.T, text, want string) {
	t.Helper()
	stacktest.Eventually(t, func() error { return answers(waypostAddr, text, want) })
}

// instance is a catalog registration with one check.
type instance struct {
	service, address string
	tags             []string
	port             int
	status           string // passing if empty
	node             string // "ext" if empty
	nodeAddress      string
	edit             func(*consul.CatalogRegistration)
}

func (in instance) registration() *consul.CatalogRegistration {
	id := fmt.Sprintf("%s-%s-%d", in.service, in.address, in.port)
	reg := &consul.CatalogRegistration{
		Node:    cmp.Or(in.node, "ext"),
		Address: cmp.Or(in.nodeAddress, "10.9.9.9"),
		Service: &consul.AgentService{
			ID: id, Service: in.service, Address: in.address, Port: in.port, Tags: in.tags,
			Weights: consul.AgentWeights{Passing: 10, Warning: 3},
		},
		Check: &consul.AgentCheck{CheckID: id, Name: id, ServiceID: id, Status: cmp.Or(in.status, consul.HealthPassing)},
	}
	if in.edit != nil {
		in.edit(reg)
	}
	return reg
}

func register(t *testing.T, c stacktest.Cluster, instances ...instance) {
	t.Helper()
	for _, in := range instances {
		_, err := c.Consul.Catalog().Register(in.registration(), nil)
		must(t, err)
	}
}

// writeFile replaces a file of the sealed host until the test ends.
func writeFile(t *testing.T, path, content string) {
	t.Helper()
	before, missing := os.ReadFile(path)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
	t.Cleanup(func() {
		if missing != nil {
			must(t, os.Remove(path))
		} else {
			must(t, os.WriteFile(path, before, 0o644))
		}
	})
}
