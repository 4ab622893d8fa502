package setup

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/fstest"
)

// That the real programs accept what is rendered is shown in test/dns.

var defaults = Options{Addr: netip.MustParseAddrPort("169.254.53.53:53"), Domains: []string{"consul", "nomad"}}

// detect takes pairs of path and content.
func detect(t *testing.T, files ...string) Host {
	t.Helper()
	root := fstest.MapFS{}
	for i := 0; i < len(files); i += 2 {
		root[files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
	}
	h, err := Detect(root)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestRecommended(t *testing.T) {
	const conf, loopback = "etc/resolv.conf", "nameserver 127.0.0.1"
	for want, files := range map[string][]string{
		"[resolv.conf]":             {conf, "nameserver 192.0.2.1", "proc/7/comm", "dnsmasq\n"},
		"[systemd-resolved docker]": {conf, "nameserver 127.0.0.53", "proc/7/comm", "dockerd\n"},
		"[dnsmasq docker]":          {conf, loopback, "proc/7/comm", "dnsmasq\n", "etc/docker/daemon.json", "{}"},
		"[unbound]":                 {conf, loopback, "proc/7/comm", "dnsmasq\n", "proc/8/comm", "unbound\n"},
		"[coredns]":                 {conf, "nameserver ::1", "proc/7/comm", "coredns\n"},
		"points at 127.0.0.1, but":  {conf, loopback, "proc/7/comm", "named\n"},
	} {
		if got := fmt.Sprint(detect(t, files...).Recommended()); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDockerKeepsItsOtherSettings(t *testing.T) {
	h := detect(t, "etc/resolv.conf", "search corp.example\n", "etc/docker/daemon.json", `{"dns": ["192.0.2.1"], "n": 9007199254740993}`)
	step, err := Render(Docker, h, defaults)
	if got := strings.Join(strings.Fields(step.Content), ""); err != nil || got != `{"dns":["169.254.53.53"],"dns-search":["corp.example"],"n":9007199254740993}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestResolvedKeepsItsServersAsUpstreams(t *testing.T) {
	h := detect(t, "etc/resolv.conf", "nameserver 127.0.0.53",
		"etc/systemd/resolved.conf", "[Resolve]\nDNS=192.0.2.1\n#DNS=192.0.2.9\n",
		"etc/systemd/resolved.conf.d/corp.conf", "DNS=\nDNS=192.0.2.2#ns.example 192.0.2.3\n",
		resolvedDropIn[1:], "DNS=\nDNS=169.254.53.53\n")
	step, err := Render(Resolved, h, defaults)
	if err != nil || !strings.HasSuffix(step.Notes[0], ": -upstream 192.0.2.2 -upstream 192.0.2.3") {
		t.Errorf("got %q, %v", step.Notes, err)
	}
}

func TestResolvConfIsStable(t *testing.T) {
	const want = "nameserver 169.254.53.53\nnameserver 192.0.2.1\nsearch corp.example\n"
	for _, before := range []string{"search corp.example\nnameserver 192.0.2.1\n", want} {
		if step, err := Render(ResolvConf, detect(t, "etc/resolv.conf", before), defaults); err != nil || step.Content != want {
			t.Errorf("got %q, %v", step.Content, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, tc := range []struct {
		target                 Target
		addr, daemonJSON, want string
	}{
		{Docker, "169.254.53.53:5353", "", "only name port 53"},
		{Docker, "127.0.0.1:53", "", "the container's own address"},
		{Docker, "169.254.53.53:53", "[]", "daemon.json is not a JSON object"},
		{"bind", "169.254.53.53:53", "", "the choices are systemd-resolved, dnsmasq"},
	} {
		_, err := Render(tc.target, Host{DaemonJSON: []byte(tc.daemonJSON)}, Options{Addr: netip.MustParseAddrPort(tc.addr)})
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %s", err, tc.want)
		}
	}
}
