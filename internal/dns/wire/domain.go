package wire

import (
	"fmt"
	"strings"
)

// maxDomain leaves room in a name for the labels that go before the domain.
const maxDomain = 100

// Domain is the name of a zone, prepared for comparison with queries.
type Domain struct {
	name   string
	wire   string
	labels int
}

// ParseDomain reads a domain such as "consul" or "Consul.example.com.".
func ParseDomain(text string) (Domain, error) {
	d := Domain{name: strings.ToLower(strings.TrimSuffix(text, "."))}
	if !IsHostname(d.name) || len(d.name) > maxDomain {
		return Domain{}, fmt.Errorf("%q is not a domain: use up to %d letters, digits, hyphens and dots", text, maxDomain)
	}
	d.wire = string(append(appendLabels(nil, d.name), 0))
	d.labels = strings.Count(d.name, ".") + 1
	return d, nil
}

// String returns the domain in lower case, with no final dot.
func (d Domain) String() string { return d.name }

// Holds reports whether prefix, a dot and the domain make a valid name.
func (d Domain) Holds(prefix string) bool {
	return IsHostname(prefix) && len(prefix)+1+len(d.wire) <= maxName
}

// IsHostname reports whether name, written with no final dot, fits in a
// message and has only letters, digits, hyphens and underscores in its labels.
func IsHostname(name string) bool {
	if len(name)+2 > maxName {
		return false
	}
	size := 0
	for _, c := range []byte(name) {
		switch {
		case c == '.' && size > 0:
			size = 0
		case size == maxLabel:
			return false
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '-', c == '_':
			size++
		default:
			return false
		}
	}
	return size > 0
}

// appendLabels appends a hostname in wire form, without the root label.
func appendLabels(buf []byte, name string) []byte {
	for label := range strings.SplitSeq(name, ".") {
		buf = append(append(buf, byte(len(label))), label...)
	}
	return buf
}
