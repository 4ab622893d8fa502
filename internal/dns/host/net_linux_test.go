package host

import (
	"fmt"
	"net"
	"testing"

	"github.com/vishvananda/netlink"
)

func TestOnlyNetworksOfContainersAreOwn(t *testing.T) {
	attrs := func(index, master int) netlink.LinkAttrs { return netlink.LinkAttrs{Index: index, MasterIndex: master} }
	route := func(link int, cidr, gateway string) netlink.Route {
		_, dst, _ := net.ParseCIDR(cidr)
		return netlink.Route{LinkIndex: link, Dst: dst, Gw: net.ParseIP(gateway)}
	}
	const nic, nomad, lanBridge, calico, uplinkVeth = 1, 2, 4, 7, 8
	links := []netlink.Link{
		&netlink.Device{LinkAttrs: attrs(nic, 0)},
		&netlink.Bridge{LinkAttrs: attrs(nomad, 0)}, &netlink.Veth{LinkAttrs: attrs(3, nomad)},
		&netlink.Device{LinkAttrs: attrs(5, lanBridge)}, &netlink.Bridge{LinkAttrs: attrs(lanBridge, 0)}, &netlink.Veth{LinkAttrs: attrs(6, lanBridge)},
		&netlink.Veth{LinkAttrs: attrs(calico, 0)},
		&netlink.Veth{LinkAttrs: attrs(uplinkVeth, 0)},
	}
	routes := []netlink.Route{
		route(nic, "192.0.2.0/24", ""),
		route(nomad, "172.26.64.0/20", ""), route(nomad, "fd00:a::/64", ""), route(nomad, "fe80::/64", ""), route(nomad, "10.8.0.0/16", "172.26.64.9"),
		route(lanBridge, "198.51.100.0/24", ""),
		route(calico, "10.244.0.7/32", ""),
		route(uplinkVeth, "203.0.113.0/24", ""), route(uplinkVeth, "0.0.0.0/0", "203.0.113.1"),
	}
	if got := fmt.Sprint(routedToContainers(links, routes)); got != "[172.26.64.0/20 fd00:a::/64 10.244.0.7/32]" {
		t.Error(got)
	}
}
