package host

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func addToLoopback(addr netip.Addr) error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	err = netlink.AddrReplace(lo, &netlink.Addr{
		IPNet: &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(addr.BitLen(), addr.BitLen())},
		Scope: unix.RT_SCOPE_HOST, // never the source of traffic that leaves
		Flags: unix.IFA_F_NODAD,   // can be bound at once
	})
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w (it takes root or CAP_NET_ADMIN)", err)
	}
	return err
}

func containerNetworks() ([]netip.Prefix, error) {
	links, err := netlink.LinkList()
	if err != nil {
		return nil, fmt.Errorf("listing interfaces: %w", err)
	}
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("listing routes: %w", err)
	}
	return routedToContainers(links, routes), nil
}

// routedToContainers returns the networks that are routed straight to a veth,
// or to a bridge of nothing but veths. An interface with the default route is
// the way out, even where the host is itself a container.
func routedToContainers(links []netlink.Link, routes []netlink.Route) []netip.Prefix {
	isVeth := func(link netlink.Link) bool { return link.Type() == "veth" || link.Type() == "netkit" }
	inward := map[int]bool{}
	for _, link := range links {
		inward[link.Attrs().Index] = isVeth(link) || link.Type() == "bridge"
	}
	for _, link := range links {
		if !isVeth(link) {
			inward[link.Attrs().MasterIndex] = false
		}
	}
	for _, route := range routes {
		if route.Dst == nil || toPrefix(route.Dst).Bits() == 0 {
			inward[route.LinkIndex] = false
			for _, hop := range route.MultiPath {
				inward[hop.LinkIndex] = false
			}
		}
	}

	var networks []netip.Prefix
	for _, route := range routes {
		if !inward[route.LinkIndex] || route.Gw != nil || route.Via != nil {
			continue
		}
		// Every interface has fe80::/64, so that says nothing about a sender.
		if network := toPrefix(route.Dst); network.Addr().Is4() || !network.Addr().IsLinkLocalUnicast() {
			networks = append(networks, network)
		}
	}
	return networks
}
