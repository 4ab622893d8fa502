// Package dnstest has the name server and the few helpers that tests of the
// resolver share.
package dnstest

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/waypost-mesh/waypost/internal/dns/server"
	"github.com/waypost-mesh/waypost/internal/dns/wire"
)

// AnyPort is a free port on loopback.
var AnyPort = netip.MustParseAddrPort("127.0.0.1:0")

// Serve answers at addr, over UDP and TCP, until the test ends. It is built on
// miekg/dns, so it shares no parsing with the code under test. A nil response
// sends nothing, and one that is too large for the client is truncated.
func Serve(t testing.TB, addr netip.AddrPort, respond func(request *dns.Msg, from net.Addr) *dns.Msg) netip.AddrPort {
	t.Helper()
	sockets, err := server.Listen(t.Context(), net.ListenConfig{}, addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sockets.Close)
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
		response := respond(request, w.RemoteAddr())
		if response == nil {
			return
		}
		if w.RemoteAddr().Network() == "udp" {
			size := dns.MinMsgSize
			if opt := request.IsEdns0(); opt != nil {
				size = int(opt.UDPSize())
			}
			response.Truncate(size)
		}
		_ = w.WriteMsg(response) // the client has gone
	})
	for _, s := range []*dns.Server{{PacketConn: sockets.UDP[0], Handler: handler}, {Listener: sockets.TCP[0], Handler: handler}} {
		go func() { _ = s.ActivateAndServe() }() // fails when the socket is closed
	}
	return sockets.Addrs()[0]
}

// Question returns a query without EDNS.
func Question(name string, qtype uint16) *dns.Msg {
	return new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype)
}

// Respond returns the response to request with the given records, in zone file
// syntax, where "@" is the name that was asked for. An SOA goes into the
// authority section.
func Respond(request *dns.Msg, rcode int, records ...string) *dns.Msg {
	response := new(dns.Msg).SetRcode(request, rcode)
	response.RecursionAvailable = true
	for _, text := range records {
		rr, err := dns.NewRR(strings.Replace(text, "@", request.Question[0].Name, 1))
		if err != nil {
			panic(err)
		}
		if rr.Header().Rrtype == dns.TypeSOA {
			response.Ns = append(response.Ns, rr)
		} else {
			response.Answer = append(response.Answer, rr)
		}
	}
	return response
}

// Parse returns request as the server would read it.
func Parse(t testing.TB, request *dns.Msg) *wire.Query {
	t.Helper()
	packet, err := request.Pack()
	if err != nil {
		t.Fatal(err)
	}
	q := new(wire.Query)
	if !q.Parse(packet) {
		t.Fatalf("not a query: %v", request)
	}
	return q
}

// Reply has fill reply to q, and returns the result as a client would read it.
func Reply(t testing.TB, q *wire.Query, fill func(*wire.Reply)) *dns.Msg {
	t.Helper()
	r := new(wire.Reply)
	r.Reset(q)
	fill(r)
	response := new(dns.Msg)
	if err := response.Unpack(r.Finish()); err != nil {
		t.Fatal(err)
	}
	return response
}

// Summary gives the code and the sorted data of the answers, then "SOA" if the
// authority section has one: "NOERROR 192.0.2.1, 192.0.2.2" or "NXDOMAIN SOA".
func Summary(m *dns.Msg) string {
	var data []string
	for _, rr := range m.Answer {
		data = append(data, strings.TrimPrefix(rr.String(), rr.Header().String()))
	}
	slices.Sort(data)
	if slices.ContainsFunc(m.Ns, func(rr dns.RR) bool { return rr.Header().Rrtype == dns.TypeSOA }) {
		data = append(data, "SOA")
	}
	return strings.TrimSpace(dns.RcodeToString[m.Rcode] + " " + strings.Join(data, ", "))
}

// Eventually fails the test unless get returns want within half a minute.
func Eventually[T comparable](t testing.TB, want T, get func() T) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for got := get(); got != want; got = get() {
		if time.Now().After(deadline) {
			t.Fatalf("got %v, want %v", got, want)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// Log collects what is logged. The zero value is ready for use.
type Log struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}

// Await fails the test unless text is logged soon.
func (l *Log) Await(t testing.TB, text string) {
	t.Helper()
	Eventually(t, text, func() string {
		if log := l.String(); !strings.Contains(log, text) {
			return fmt.Sprintf("the log\n%s", log)
		}
		return text
	})
}
