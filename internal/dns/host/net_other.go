//go:build !linux

package host

import (
	"errors"
	"net/netip"
)

func addToLoopback(netip.Addr) error {
	return errors.New("only Linux is supported; add it by hand, or use -listen 127.0.0.1")
}

// containerNetworks finds none: elsewhere, -allow has to name them.
func containerNetworks() ([]netip.Prefix, error) { return nil, nil }
