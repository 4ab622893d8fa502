package host

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// addable are the ranges whose addresses EnsureAddress may add. Adding any
// other, say after a typing error, could cut the host off from a neighbour.
var addable = []netip.Prefix{netip.MustParsePrefix("169.254.0.0/16"), netip.MustParsePrefix("fd00::/8")}

// EnsureAddress puts addr on the loopback interface unless the host has it,
// and reports whether it did. Containers reach it there through their default
// route, whichever bridge they are on and whenever that appears.
//
// Nothing removes it again. While no resolver runs, queries are then refused
// at once instead of leaving the host.
func EnsureAddress(addr netip.Addr) (added bool, err error) {
	if addr.IsLoopback() {
		return false, nil
	}
	own, err := addresses()
	if err != nil {
		return false, err
	}
	if slices.Contains(own, addr.WithZone("")) {
		return false, nil
	}
	if !slices.ContainsFunc(addable, func(p netip.Prefix) bool { return p.Contains(addr) }) {
		return false, fmt.Errorf("this host does not have the address %s, and only those in %s or %s are added to it", addr, addable[0], addable[1])
	}
	if err := addToLoopback(addr); err != nil {
		return false, fmt.Errorf("adding %s to the loopback interface: %w", addr, err)
	}
	return true, nil
}

func addresses() ([]netip.Addr, error) {
	all, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("listing the host's addresses: %w", err)
	}
	var addrs []netip.Addr
	for _, a := range all {
		if ipnet, ok := a.(*net.IPNet); ok {
			addrs = append(addrs, toPrefix(ipnet).Addr())
		}
	}
	return addrs, nil
}

func toPrefix(n *net.IPNet) netip.Prefix {
	addr, _ := netip.AddrFromSlice(n.IP)
	ones, bits := n.Mask.Size()
	addr = addr.Unmap()
	return netip.PrefixFrom(addr, ones-(bits-addr.BitLen()))
}
