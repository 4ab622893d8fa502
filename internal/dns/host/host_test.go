package host

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/waypost-mesh/waypost/internal/dns/dnstest"
)

func TestUpstreams(t *testing.T) {
	for name, tc := range map[string]struct{ conf, behindStub, want string }{
		"a plain file": {
			conf: "# nameserver 192.0.2.9\nnameserver 192.0.2.1 # first\r\nnameserver\nnameserver bad\nnameserver 192.0.2.1\nnameserver\tfe80::1%eth0",
			want: "[192.0.2.1:53 [fe80::1%eth0]:53] /etc/resolv.conf",
		},
		"a loopback resolver":                  {"nameserver 127.0.0.1", "nameserver 192.0.2.2", "[127.0.0.1:53] /etc/resolv.conf"},
		"systemd-resolved":                     {"nameserver 127.0.0.53", "nameserver 192.0.2.2", "[192.0.2.2:53] /run/systemd/resolve/resolv.conf"},
		"something else at the stub's address": {conf: "nameserver 127.0.0.53", want: "[127.0.0.53:53] /etc/resolv.conf"},
	} {
		root := fstest.MapFS{ResolvConfPath: {Data: []byte(tc.conf)}}
		if tc.behindStub != "" {
			root[ResolvedUpstreamsPath] = &fstest.MapFile{Data: []byte(tc.behindStub)}
		}
		servers, file, err := Upstreams(root)
		if got := fmt.Sprintf("%v %s", servers, file); err != nil || got != tc.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, tc.want)
		}
	}
	if _, _, err := Upstreams(fstest.MapFS{}); err == nil {
		t.Error("a missing file passed for an empty one")
	}
}

func TestParseAddr(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.1": "192.0.2.1:53", "192.0.2.1:8600": "192.0.2.1:8600", "fd00::53": "[fd00::53]:53", "[::1]:54": "[::1]:54",
		"ns.example": "not an IP address", ":53": "not an IP address", "0.0.0.0:53": "name a specific address", "::": "name a specific address",
	} {
		if got := fmt.Sprint(ParseAddr(text)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestClientsFollowTheHostsNetworks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := new(dnstest.Log)
		c := NewClients([]netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}, log.Logger())
		var (
			networks []netip.Prefix
			failure  error
			loads    int
		)
		c.load = func() ([]netip.Prefix, error) { loads++; return networks, failure }
		expect := func(when, client string, want bool) {
			t.Helper()
			synctest.Wait()
			if got := c.Allow(netip.MustParseAddr(client)); got != want {
				t.Errorf("%s, %s is allowed: %t", when, client, got)
			}
		}

		expect("always", "::1", true)
		expect("always", "::ffff:198.51.100.7", true)
		for range 100 {
			expect("with no bridge", "172.26.64.2", false)
		}
		if loads != 1 || strings.Count(log.String(), "refused") != 1 || c.Refused() != 100 {
			t.Errorf("a stranger caused %d loads, and the log\n%s", loads, log)
		}

		networks = []netip.Prefix{netip.MustParsePrefix("172.26.64.0/20")}
		time.Sleep(reloadPause)
		expect("with a new bridge", "172.26.64.2", true)

		networks, failure = nil, errors.New("interrupted")
		time.Sleep(networksFor)
		expect("while reading fails", "172.26.64.2", true)

		failure = nil
		time.Sleep(networksFor)
		expect("once the bridge has gone", "172.26.64.2", false)
	})
}
