package allocstub

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/waypost-mesh/waypost/internal/dns/server"
)

const ownNamespace = "/proc/thread-self/ns/net"

func canEnterNamespaces() error {
	own, err := os.Open(ownNamespace)
	if err != nil {
		return err
	}
	defer own.Close()
	if err := inNamespace(own, func() error { return nil }); err != nil {
		return fmt.Errorf("%w (it takes root or CAP_SYS_ADMIN)", err)
	}
	return nil
}

// listenIn binds sockets in a namespace. They stay there, whichever thread
// uses them afterwards.
func listenIn(ctx context.Context, namespace *os.File, addrs []netip.AddrPort) (sockets server.Sockets, err error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var err error
		ctlErr := raw.Control(func(fd uintptr) {
			// The namespace's loopback interface may not be up yet.
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_FREEBIND, 1)
		})
		return errors.Join(ctlErr, err)
	}}
	err = inNamespace(namespace, func() error {
		sockets, err = server.Listen(ctx, config, addrs...)
		return err
	})
	if err != nil {
		sockets.Close()
	}
	return sockets, err
}

// inNamespace runs fn on a thread that is in the namespace for just that long.
// A thread that stayed would keep the namespace alive.
func inNamespace(namespace *os.File, fn func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		back, err := visit(namespace, fn)
		if back { // else the thread ends with this goroutine
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

func visit(namespace *os.File, fn func() error) (back bool, err error) {
	home, err := os.Open(ownNamespace)
	if err != nil {
		return true, err
	}
	defer home.Close()
	if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
		return true, fmt.Errorf("entering a network namespace: %w", err)
	}
	err = fn()
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		return false, fmt.Errorf("leaving a network namespace: %w", err)
	}
	return true, err
}
