package dns_test

import (
	"encoding/json"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/internal/dns/setup"
	"github.com/waypost-mesh/waypost/test/stack"
	"github.com/waypost-mesh/waypost/test/stack/stacktest"
)

// dnsmasq is the command line of a dnsmasq that serves loopback.
func dnsmasq(flags ...string) []string {
	return append([]string{
		"dnsmasq", "--keep-in-foreground", "--log-facility=-", "--pid-file=", "--conf-file=/dev/null",
		"--no-resolv", "--bind-interfaces", "--listen-address=127.0.0.1",
	}, flags...)
}

// A hostResolver is configured as a careful operator would have it before
// Waypost comes, and picks up what `dns setup` says to save.
type hostResolver struct {
	target     setup.Target
	nameserver string
	files      map[string]string
	argv       []string
}

var hostResolvers = []hostResolver{
	{
		target: setup.Dnsmasq, nameserver: "127.0.0.1",
		files: map[string]string{"/etc/dnsmasq.d/README": ""},
		argv:  dnsmasq("--stop-dns-rebind", "--rebind-domain-ok=/example/", "--server="+stack.UpstreamDNS, "--conf-dir=/etc/dnsmasq.d,*.conf"),
	},
	{
		target: setup.Unbound, nameserver: "127.0.0.1",
		// The trust anchor is made up. With it, no name validates unless it is exempt.
		files: map[string]string{"/etc/unbound/test.conf": `include: "/etc/unbound/unbound.conf.d/waypost*.conf"
server:
  interface: 127.0.0.1
  username: ""
  chroot: ""
  pidfile: ""
  use-syslog: no
  private-address: 10.0.0.0/8
  trust-anchor: ". DS 1 8 2 ` + strings.Repeat("00", 32) + `"
  domain-insecure: "example"
forward-zone:
  name: "."
  forward-addr: ` + stack.UpstreamDNS + "\n"},
		argv: []string{"unbound", "-d", "-c", "/etc/unbound/test.conf"},
	},
	{
		target: setup.CoreDNS, nameserver: "127.0.0.1",
		files: map[string]string{"/etc/coredns/Corefile": "import /etc/coredns/waypost*.conf\n. {\n  bind 127.0.0.1\n  forward . " + stack.UpstreamDNS + "\n}\n"},
		argv:  []string{"coredns", "-conf", "/etc/coredns/Corefile"},
	},
	{
		target: setup.Resolved, nameserver: "127.0.0.53",
		files: map[string]string{
			"/etc/systemd/resolved.conf": "[Resolve]\nFallbackDNS=\nLLMNR=no\nMulticastDNS=no\n",
			// What systemd-networkd leaves for resolved after DHCP.
			"/run/systemd/netif/links/INDEX": "ADMIN_STATE=configured\nOPER_STATE=routable\nDNS=" + stack.UpstreamDNS + "\nLLMNR=no\nMDNS=no\n",
		},
		argv: []string{"systemd-resolved"},
	},
}

func (r hostResolver) start(t *testing.T, c stacktest.Cluster) *stack.Process {
	t.Helper()
	eth0, err := net.InterfaceByName("eth0")
	must(t, err)
	for path, content := range r.files {
		writeFile(t, strings.Replace(path, "INDEX", strconv.Itoa(eth0.Index), 1), content)
	}
	if r.target == setup.Resolved {
		if passwd, err := os.ReadFile("/etc/passwd"); !strings.Contains(string(passwd), "systemd-resolve:") {
			must(t, err)
			writeFile(t, "/etc/passwd", string(passwd)+"systemd-resolve:x:61054:61054::/:/bin/false\n")
		}
		t.Cleanup(func() { must(t, os.RemoveAll("/run/systemd/resolve")) })
	}
	writeFile(t, "/etc/resolv.conf", "nameserver "+r.nameserver+"\n")
	p := c.Spawn(t, string(r.target), nil, r.argv...)
	must(t, p.Await(t.Context(), func() error { return answers(r.nameserver+":53", outsideName, "NOERROR "+outsideIP) }))
	return p
}

// applySetup checks that `dns setup` recognises target, and saves its file.
func applySetup(t *testing.T, c stacktest.Cluster, target setup.Target) {
	t.Helper()
	var steps []setup.Step
	must(t, json.Unmarshal([]byte(c.MustRun(t, "waypost", "dns", "setup", "-json").Stdout), &steps))
	if steps[0].Target != target {
		t.Fatalf("the host was taken for %s", steps[0].Target)
	}
	file := c.MustRun(t, "waypost", "dns", "setup", string(target))
	must(t, stacktest.Contains(file.Stderr, "save this as "+steps[0].Path))
	must(t, stacktest.Contains(c.MustRun(t, "waypost", "dns", "setup").Stdout, file.Stdout))
	writeFile(t, steps[0].Path, file.Stdout)
}

// getent resolves a name through the C library, as the host's programs do.
func getent(t *testing.T, c stacktest.Cluster, name, want string) {
	t.Helper()
	stacktest.Eventually(t, func() error { return stacktest.Contains(c.Run(t, "getent", "-s", "dns", "ahosts", name).Stdout, want) })
}

func TestSetupOfHostResolvers(t *testing.T) {
	c := consulOnly(t)
	startUpstream(t, stack.UpstreamDNS, outsideIP)
	for _, r := range hostResolvers {
		t.Run(string(r.target), func(t *testing.T) {
			in := instance{service: "via-" + string(r.target), address: "10.8.0.1", tags: []string{"a", "b"}}
			name := "a.b." + in.service + ".service.consul"
			register(t, c, in)
			p := r.start(t, c)
			waypost := startResolver(t, c)
			if answers(r.nameserver+":53", name, "NOERROR 10.8.0.1") == nil {
				t.Fatal("the name resolves before any set-up")
			}

			applySetup(t, c, r.target)
			must(t, p.Restart())
			getent(t, c, name, "10.8.0.1")
			getent(t, c, outsideName, outsideIP)
			awaitAnswer(t, outsideName, "NOERROR "+outsideIP)

			in.status = consul.HealthCritical
			register(t, c, in)
			stacktest.Eventually(t, func() error { return answers(r.nameserver+":53", name, "NXDOMAIN SOA") })
			if log := waypost.Log(); strings.Contains(log, "forwarding loop:") {
				t.Errorf("the set-up made a loop:\n%s", log)
			}
		})
	}

	t.Run("resolv.conf", func(t *testing.T) {
		register(t, c, instance{service: "via-file", address: "10.8.0.2"})
		applySetup(t, c, setup.ResolvConf)
		getent(t, c, outsideName, outsideIP) // the host does not depend on Waypost
		startResolver(t, c)
		getent(t, c, "via-file.service.consul", "10.8.0.2")
		must(t, answers(waypostAddr, outsideName, "NOERROR "+outsideIP))
	})
}

func TestSetupSaysHowToMakeRoomBesideDnsmasq(t *testing.T) {
	c := consulOnly(t)
	writeFile(t, "/etc/resolv.conf", "nameserver 127.0.0.1\n")
	writeFile(t, "/etc/dnsmasq.conf", "")
	p := c.Spawn(t, "dnsmasq", nil, "dnsmasq", "--keep-in-foreground", "--log-facility=-", "--pid-file=", "--no-resolv")
	awaitLog(t, p, "started")
	must(t, stacktest.Contains(c.Run(t, "waypost", "dns").Stderr, "see `waypost dns setup`"))
	must(t, stacktest.Contains(c.MustRun(t, "waypost", "dns", "setup").Stdout, "Add `bind-interfaces` and `listen-address=127.0.0.1` to /etc/dnsmasq.conf"))

	writeFile(t, "/etc/dnsmasq.conf", "bind-interfaces\nlisten-address=127.0.0.1\n")
	must(t, p.Restart())
	must(t, p.Await(t.Context(), func() error { _, err := exchange("udp", "127.0.0.1:53", question("localhost")); return err }))
	startResolver(t, c)
}
