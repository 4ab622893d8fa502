//go:build !linux

package allocstub

import (
	"context"
	"errors"
	"net/netip"
	"os"

	"github.com/waypost-mesh/waypost/internal/dns/server"
)

func canEnterNamespaces() error { return errors.New("network namespaces exist only on Linux") }

func listenIn(context.Context, *os.File, []netip.AddrPort) (server.Sockets, error) {
	return server.Sockets{}, canEnterNamespaces()
}
