// Package host reads and changes the little of the host that the resolver
// needs: its name servers, its addresses and which networks are its own.
package host

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"strings"
)

// Paths from the host's root, in the form of package fs.
const (
	ResolvConfPath = "etc/resolv.conf"
	// ResolvedUpstreamsPath lists the servers behind systemd-resolved's stub.
	ResolvedUpstreamsPath = "run/systemd/resolve/resolv.conf"
)

// Port is the only port that a resolv.conf can express.
const Port = 53

// ResolvConf is what matters here of a resolv.conf.
type ResolvConf struct {
	Nameservers []netip.Addr
	Search      []string
}

// ReadResolvConf reads a file as the C library does: a line that makes no
// sense is skipped, and the last search list wins.
func ReadResolvConf(root fs.FS, path string) (ResolvConf, error) {
	data, err := fs.ReadFile(root, path)
	if err != nil {
		return ResolvConf{}, fmt.Errorf("reading the host's name servers: %w", err)
	}
	var conf ResolvConf
	for line := range strings.Lines(string(data)) {
		if i := strings.IndexAny(line, "#;"); i >= 0 {
			line = line[:i]
		}
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		switch fields[0] {
		case "nameserver":
			addr, err := netip.ParseAddr(fields[1])
			if err == nil && !slices.Contains(conf.Nameservers, addr.Unmap()) {
				conf.Nameservers = append(conf.Nameservers, addr.Unmap())
			}
		case "search", "domain":
			conf.Search = slices.DeleteFunc(fields[1:], func(domain string) bool { return domain == "." })
		}
	}
	return conf, nil
}

// Loopback returns the name servers that are on loopback addresses.
func (c ResolvConf) Loopback() []netip.Addr {
	return slices.DeleteFunc(slices.Clone(c.Nameservers), func(addr netip.Addr) bool { return !addr.IsLoopback() })
}

// UsesResolved reports whether the file points at systemd-resolved's stub.
func (c ResolvConf) UsesResolved() bool {
	return slices.ContainsFunc(c.Nameservers, func(addr netip.Addr) bool {
		return addr == netip.AddrFrom4([4]byte{127, 0, 0, 53}) || addr == netip.AddrFrom4([4]byte{127, 0, 0, 54})
	})
}

// Upstreams returns the host's real name servers, and the file that lists
// them. Like Docker it looks behind systemd-resolved's stub, which once set up
// passes some queries to Waypost.
func Upstreams(root fs.FS) (servers []netip.AddrPort, file string, err error) {
	file = ResolvConfPath
	conf, err := ReadResolvConf(root, file)
	if err != nil {
		return nil, "", err
	}
	if conf.UsesResolved() {
		switch behind, err := ReadResolvConf(root, ResolvedUpstreamsPath); {
		case err == nil:
			conf, file = behind, ResolvedUpstreamsPath
		case !errors.Is(err, fs.ErrNotExist): // if it is missing, something else has that address
			return nil, "", err
		}
	}
	for _, addr := range conf.Nameservers {
		servers = append(servers, netip.AddrPortFrom(addr, Port))
	}
	return servers, "/" + file, nil
}

// ParseAddr reads an IP address with an optional port, which is 53 by default.
func ParseAddr(text string) (netip.AddrPort, error) {
	addr, err := netip.ParseAddrPort(text)
	if err != nil {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return netip.AddrPort{}, fmt.Errorf("%q is not an IP address; write it like 192.0.2.1, 192.0.2.1:53 or [2001:db8::1]:53", text)
		}
		addr = netip.AddrPortFrom(ip, Port)
	}
	if addr.Addr().IsUnspecified() || addr.Addr().IsMulticast() {
		return netip.AddrPort{}, fmt.Errorf("%q is not the address of one host; name a specific address", text)
	}
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port()), nil
}
