package plan

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// The values that selectors stand for, in Consul's field names.
type (
	subsetValue struct {
		Filter      string `json:",omitempty"`
		OnlyPassing bool   `json:",omitempty"`
	}
	failoverValue struct {
		target
		Targets []target `json:",omitempty"`
	}
	target struct {
		Service       string `json:",omitempty"`
		ServiceSubset string `json:",omitempty"`
		Peer          string `json:",omitempty"`
	}
)

var (
	pathProtocol       = entry.PathOf("Protocol")
	pathRedirect       = entry.PathOf("Redirect")
	pathConnectTimeout = entry.PathOf("ConnectTimeout")

	present = entry.ValueOf(true) // the value of [ledger.Exists]
)

func subsetPath(name string) entry.Path   { return entry.PathOf("Subsets", name) }
func failoverPath(name string) entry.Path { return entry.PathOf("Failover", name) }

func same(f ledger.Field, a, b entry.Value) bool {
	return a == b || entry.Same(f.Kind, f.Path, a, b)
}

// decode reads as much of a value as fits. What has another shape than this
// package expects is not something that it can reason about; Consul judges it.
func decode(value entry.Value, into any) { _ = value.Decode(into) }

func decoded[T any](value entry.Value) (v T) {
	decode(value, &v)
	return v
}

func text(value entry.Value) string { return gjson.Parse(string(value)).Str }

// show renders a value for a message.
func show(value entry.Value) string {
	const most = 200
	switch {
	case value == entry.Absent:
		return "no value"
	case len(value) > most:
		return fmt.Sprintf("%.*s...", most, value)
	default:
		return string(value)
	}
}

// keysUnder returns the keys of a map in an entry, in order.
func keysUnder(name string, fields entry.Fields) []string {
	var found []string
	for path := range fields {
		if keys := path.Keys(); len(keys) == 2 && keys[0] == name {
			found = append(found, keys[1])
		}
	}
	slices.Sort(found)
	return found
}

func sortedSet[T ~string](items []T) []T { return slices.Compact(slices.Sorted(slices.Values(items))) }

func sortedIDs(ids []entry.ID) []entry.ID {
	return slices.Compact(slices.SortedFunc(slices.Values(ids), entry.ID.Compare))
}
