package wire_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/waypost-mesh/waypost/internal/dns/dnstest"
	"github.com/waypost-mesh/waypost/internal/dns/wire"
)

func pack(t *testing.T, m *dns.Msg) []byte {
	t.Helper()
	packet, err := m.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return packet
}

func TestLabelsAreInLowerCase(t *testing.T) {
	q := dnstest.Parse(t, dnstest.Question("V1.Web.service.Consul", dns.TypeA))
	if got := fmt.Sprintf("%d %s %s %s", q.Labels(), q.Label(1), q.Join(0, 3), q.Name()); got != "4 web v1.web.service v1.web.service.consul." {
		t.Error(got)
	}
}

func TestUnderMatchesWholeLabels(t *testing.T) {
	domain, err := wire.ParseDomain("SD.example.")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"a.b.sd.Example": "2 true", "sd.example": "0 true",
		"example": "0 false", ".": "0 false", "a.xsd.example": "0 false", `a.sd\.example`: "0 false", `a\002sd.example`: "0 false",
	} {
		if got := fmt.Sprint(dnstest.Parse(t, dnstest.Question(name, dns.TypeA)).Under(domain)); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	for _, bad := range []string{"", ".", "a..b", "a b", strings.Repeat("x", 64), strings.Repeat("x.", 60)} {
		if _, err := wire.ParseDomain(bad); err == nil {
			t.Errorf("%q was taken for a domain", bad)
		}
	}
}

func TestBadQueriesGetTheirCode(t *testing.T) {
	edit := func(change func(*dns.Msg)) []byte {
		m := dnstest.Question("a.example", dns.TypeA)
		change(m)
		return pack(t, m)
	}
	good := edit(func(m *dns.Msg) { m.SetEdns0(1232, false) })
	tooLong := slices.Concat(good[:12], []byte(strings.Repeat("\x01a", 128)), []byte{0, 0, 1, 0, 1})
	for name, tc := range map[string]struct {
		packet []byte
		want   int
	}{
		"no question":       {edit(func(m *dns.Msg) { m.Question = nil }), dns.RcodeFormatError},
		"two questions":     {edit(func(m *dns.Msg) { m.Question = append(m.Question, m.Question[0]) }), dns.RcodeFormatError},
		"two OPT records":   {edit(func(m *dns.Msg) { m.SetEdns0(512, false).SetEdns0(512, false) }), dns.RcodeFormatError},
		"cut in the name":   {good[:16], dns.RcodeFormatError},
		"cut in the OPT":    {good[:len(good)-1], dns.RcodeFormatError},
		"a pointer":         {slices.Concat(good[:12], []byte{0xc0, 12, 0, 1, 0, 1}), dns.RcodeFormatError},
		"name of 257 bytes": {tooLong, dns.RcodeFormatError},
		"an update":         {edit(func(m *dns.Msg) { m.Opcode = dns.OpcodeUpdate }), dns.RcodeNotImplemented},
		"EDNS version 1":    {edit(func(m *dns.Msg) { m.SetEdns0(512, false).IsEdns0().SetVersion(1) }), dns.RcodeBadVers},
		"a good one":        {good, dns.RcodeSuccess},
	} {
		q := new(wire.Query)
		if !q.Parse(tc.packet) {
			t.Errorf("%s: got no reply", name)
		} else if got := dnstest.Reply(t, q, func(*wire.Reply) {}).Rcode; got != tc.want {
			t.Errorf("%s: got code %d, want %d", name, got, tc.want)
		}
	}
	for _, packet := range [][]byte{good[:11], edit(func(m *dns.Msg) { m.Response = true })} {
		if new(wire.Query).Parse(packet) {
			t.Errorf("%x would get a reply", packet)
		}
	}
}

func TestReplyFitsTheClient(t *testing.T) {
	const records = 300
	upstream := dnstest.Question("big.example", dns.TypeA)
	var texts []string
	for i := range records {
		texts = append(texts, fmt.Sprintf("@ 60 A 10.0.%d.%d", i/256, i%256))
	}
	packed, err := wire.Pack(dnstest.Respond(upstream, dns.RcodeSuccess, texts...).SetEdns0(4096, false))
	if err != nil {
		t.Fatal(err)
	}
	fills := map[string]func(*wire.Reply){
		"copied": func(r *wire.Reply) { r.Copy(packed, 0) },
		"built": func(r *wire.Reply) {
			for i := range records {
				r.Address(60, netip.AddrFrom4([4]byte{10, 0, byte(i / 256), byte(i)}))
			}
		},
	}
	for how, fill := range fills {
		for offered, limit := range map[uint16]int{0: 512, 100: 512, 1232: 1232, 65535: wire.MaxUDP} {
			request := dnstest.Question("BIG.example", dns.TypeA)
			if offered > 0 {
				request.SetEdns0(offered, false)
			}
			q := dnstest.Parse(t, request)
			m := dnstest.Reply(t, q, fill)
			m.Compress = true
			if size := m.Len(); size > limit || size <= limit-16 || !m.Truncated {
				t.Errorf("%s for size %d: %d bytes, truncated %t; want nearly %d, truncated", how, offered, size, m.Truncated, limit)
			}
			if len(m.Extra) != len(request.Extra) || m.Answer[0].Header().Name != "BIG.example." || m.Id != request.Id {
				t.Errorf("%s for size %d: does not echo the query: %v", how, offered, m)
			}
			q.TCP = true
			if m := dnstest.Reply(t, q, fill); len(m.Answer) != records || m.Truncated {
				t.Errorf("%s over TCP: %d records, truncated %t", how, len(m.Answer), m.Truncated)
			}
		}
	}
}

func TestCopyDropsAdditionalDataWithoutTruncating(t *testing.T) {
	request := dnstest.Question("example", dns.TypeMX)
	response := dnstest.Respond(request, dns.RcodeSuccess, "@ 60 MX 1 mail.example.")
	response.Extra = slices.Repeat(dnstest.Respond(request, 0, "mail.example. 60 A 192.0.2.1").Answer, 40)
	packed, err := wire.Pack(response)
	if err != nil {
		t.Fatal(err)
	}
	m := dnstest.Reply(t, dnstest.Parse(t, request), func(r *wire.Reply) { r.Copy(packed, 45) })
	if m.Truncated || len(m.Extra) != 0 || len(m.Answer) != 1 || m.Answer[0].Header().Ttl != 15 {
		t.Error(m)
	}
}
