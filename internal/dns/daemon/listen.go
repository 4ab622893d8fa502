package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"

	"github.com/waypost-mesh/waypost/internal/dns/host"
	"github.com/waypost-mesh/waypost/internal/dns/server"
)

// receiveBuffer is asked for so that a burst waits instead of being dropped.
// The kernel grants no more than net.core.rmem_max.
const receiveBuffer = 4 << 20

// listen returns the sockets that systemd has passed, or else binds its own.
// Either way the host has their addresses afterwards.
func listen(ctx context.Context, c Config) (server.Sockets, error) {
	if files := activation.Files(true); len(files) > 0 {
		sockets, err := adopt(files)
		if err == nil {
			err = ensureAddresses(c, sockets.Addrs())
		}
		if err != nil {
			sockets.Close()
			return server.Sockets{}, fmt.Errorf("sockets from systemd: %w", err)
		}
		return sockets, nil
	}

	if err := ensureAddresses(c, c.Listen); err != nil {
		return server.Sockets{}, err
	}
	sockets, err := server.Listen(ctx, net.ListenConfig{}, c.Listen...)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return sockets, fmt.Errorf("%w; either `waypost dns` is already running, or a resolver that listens on all addresses has to be limited to its own (see `waypost dns setup`)", err)
	case errors.Is(err, os.ErrPermission):
		return sockets, fmt.Errorf("%w; a port below 1024 takes root or CAP_NET_BIND_SERVICE", err)
	}
	for _, conn := range sockets.UDP {
		_ = conn.SetReadBuffer(receiveBuffer) // the default works too
	}
	return sockets, err
}

func adopt(files []*os.File) (server.Sockets, error) {
	var sockets server.Sockets
	for _, file := range files {
		defer file.Close() // package net makes its own copy
		if conn, _ := net.FilePacketConn(file); conn != nil {
			if udp, ok := conn.(*net.UDPConn); ok {
				sockets.UDP = append(sockets.UDP, udp)
				continue
			}
			conn.Close()
		}
		l, err := net.FileListener(file)
		tcp, ok := l.(*net.TCPListener)
		if err != nil || !ok {
			return sockets, fmt.Errorf("%s is neither a UDP nor a TCP socket", file.Name())
		}
		sockets.TCP = append(sockets.TCP, tcp)
	}
	if len(sockets.UDP) == 0 {
		return sockets, errors.New("none is for UDP; the unit needs ListenDatagram=")
	}
	return sockets, nil
}

func ensureAddresses(c Config, addrs []netip.AddrPort) error {
	for _, addr := range addrs {
		// A reply from such a socket could leave with another source address.
		if addr.Addr().IsUnspecified() {
			return fmt.Errorf("%s is not the address of one host; name a specific address", addr)
		}
		added, err := host.EnsureAddress(addr.Addr())
		if err != nil {
			return err
		}
		if added {
			c.Log.Info("added an address to the loopback interface", "address", addr.Addr())
		}
	}
	return nil
}

func (d *daemon) isSelf(addr netip.AddrPort) bool { return slices.Contains(d.addrs, addr) }
