// Package selector picks instances of a service. It turns filters into a
// Consul expression, gives equal selections one stable name, and says why an
// instance is in or out. It reads no catalog and writes no entry.
package selector

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/waypost-mesh/waypost/internal/base/strict"
	"github.com/waypost-mesh/waypost/internal/mesh/pattern"
	"github.com/waypost-mesh/waypost/internal/mesh/route"
)

// Filter is a set of conditions that must all hold. The zero value matches
// every instance.
type Filter struct {
	Tags        []string          `json:"tags,omitempty"`
	NotTags     []string          `json:"not_tags,omitempty"`
	Meta        map[string]string `json:"meta,omitempty"`
	Node        string            `json:"node,omitempty"`
	NodeMeta    map[string]string `json:"node_meta,omitempty"`
	Expression  string            `json:"expression,omitempty"`
	OnlyPassing bool              `json:"only_passing,omitempty"`

	// Live goes by the service's own tags and meta as they are now, and not by its sidecar's.
	Live bool `json:"live,omitempty"`

	// ExactlyOne selects no instance while several are healthy and match. It implies Live.
	ExactlyOne bool `json:"exactly_one,omitempty"`

	// Subset names a subset that the service's resolver already has. It stands alone.
	Subset string `json:"subset,omitempty"`
}

// Selection is a filter, and those that take over, in order, as its instances
// fail. Envoy starts to shift traffic when under about 72% of them are healthy.
type Selection struct {
	Filter
	Fallback []Filter `json:"fallback,omitempty"`
	Split    Split    `json:"split,omitempty"`

	// With a pattern, the filters have placeholders that each request fills in.
	pattern.Pattern
}

// Selector is what stands behind a virtual name.
type Selector struct {
	Service string `json:"service"`
	Selection
	route.Settings

	// SplitFor names the upstream that a generated name with a split is for. Weights can
	// change without a new name, so callers that may set different ones cannot share it.
	SplitFor string `json:"split_for,omitempty"`
}

// NeedsHTTP reports whether the virtual name takes a router or a splitter, and so HTTP or gRPC.
func (s Selector) NeedsHTTP() bool { return s.IsPattern() || len(s.Split) > 0 || s.NeedsRouter() }

// Selects reports whether some instances may get no calls, or fewer than others.
func (s Selection) Selects() bool { return !s.Empty() || len(s.Split) > 0 }

// Empty reports whether the filter has no condition.
func (f Filter) Empty() bool {
	return !f.OnlyPassing && !f.ExactlyOne && len(f.Tags)+len(f.NotTags)+len(f.Meta)+len(f.Node)+len(f.NodeMeta)+len(f.Expression)+len(f.Subset) == 0
}

// OnlyTags reports whether the selection is by tags and nothing else.
func (f Filter) OnlyTags() bool {
	rest := f
	rest.Tags, rest.ExactlyOne = nil, false
	return len(f.Tags) > 0 && rest.Empty()
}

// Normal returns f with its lists sorted and free of repeats, so that equal
// filters look the same.
func (f Filter) Normal() Filter {
	f.Tags, f.NotTags = sortedSet(f.Tags), sortedSet(f.NotTags)
	f.Expression, f.Live = strings.TrimSpace(f.Expression), f.Live || f.ExactlyOne
	return f
}

// Normal returns s with every filter in normal form. A fallback by tags or meta is live
// if the selection is, or it would lead to whoever had the role at the start.
func (s Selection) Normal() Selection {
	normal := Selection{Filter: s.Filter.Normal(), Split: s.Split.withFilters(Filter.Normal), Pattern: s.Pattern}
	for _, f := range s.Fallback {
		f.Live = f.Live || normal.Live && len(f.Tags)+len(f.NotTags)+len(f.Meta) > 0 && f.Expression == ""
		normal.Fallback = append(normal.Fallback, f.Normal())
	}
	return normal
}

// IsSet reports whether any part of the selection is there.
func (s Selection) IsSet() bool {
	return s.Selects() || len(s.Fallback) > 0 || s.IsPattern() || s.Allowed != nil || s.MaxSelections != 0
}

// Filters returns the filter followed by its fallbacks.
func (s Selection) Filters() []Filter { return append([]Filter{s.Filter}, s.Fallback...) }

// LegFilters returns every filter that calls may end up with: the [Selection.Filters] of each leg.
func (s Selection) LegFilters() (filters []Filter) {
	for _, leg := range s.Legs() {
		filters = append(filters, leg.Filters()...)
	}
	return filters
}

func sortedSet(items []string) []string {
	set := append([]string(nil), items...)
	slices.Sort(set)
	return slices.Compact(set)
}

// String describes the filter in a few words.
func (f Filter) String() string {
	if f.Expression == Nothing.Expression {
		return "nothing"
	}
	f = f.Normal()
	var parts []string
	add := func(prefix string, values ...string) {
		for _, v := range values {
			if v != "" {
				parts = append(parts, prefix+plain(v))
			}
		}
	}
	add("", f.Tags...)
	add("not ", f.NotTags...)
	add("meta ", pairs(f.Meta)...)
	add("node ", f.Node)
	add("node meta ", pairs(f.NodeMeta)...)
	add("subset ", f.Subset)
	add("where ", f.Expression)
	if f.OnlyPassing {
		parts = append(parts, "only passing")
	}
	if f.ExactlyOne {
		parts = append(parts, "exactly one")
	} else if f.Live {
		parts = append(parts, "live")
	}
	if len(parts) == 0 {
		return "any instance"
	}
	return strings.Join(parts, ", ")
}

func pairs(m map[string]string) []string {
	var list []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		list = append(list, key+"="+m[key])
	}
	return list
}

var plainWord = regexp.MustCompile(`^[\pL\pN_./=:${}-]+$`)

// plain quotes a value unless it is one obvious word.
func plain(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return strconv.Quote(s)
}

// filterKeys are the keys that [DecodeFilter] reads.
var filterKeys = []string{"tags", "tag", "not_tags", "meta", "node", "node_meta", "expression", "only_passing", "live", "exactly_one", "subset"}

// DecodeFilter reads a filter's keys from o. written reports whether any was
// set: a filter that is written but empty is a mistake, while one that is not
// written at all means every instance.
func DecodeFilter(o *strict.Object) (f Filter, written bool) {
	f = Filter{
		Tags:        o.Strings("tags"),
		NotTags:     o.Strings("not_tags"),
		Meta:        o.StringMap("meta"),
		Node:        o.String("node"),
		NodeMeta:    o.StringMap("node_meta"),
		Expression:  o.String("expression"),
		OnlyPassing: o.Bool("only_passing"),
		Live:        o.Bool("live"),
		ExactlyOne:  o.Bool("exactly_one"),
		Subset:      o.String("subset"),
	}
	if f.ExactlyOne && !f.Live && o.Has("live") {
		o.Problemf("live", "exactly_one counts the instances as they are now, so it cannot have live = false. Remove one of the two.")
	}
	if isList(o.Raw("tag")) {
		f.Tags = append(f.Tags, o.Strings("tag")...)
	} else if tag := o.String("tag"); tag != "" {
		f.Tags = append(f.Tags, tag)
	}
	return f.Normal(), slices.ContainsFunc(filterKeys, o.Has)
}

func isList(raw json.RawMessage) bool { return len(raw) > 0 && raw[0] == '[' }

// EmptyFilter is the message for a filter that is written but has no condition.
const EmptyFilter = "The filter is empty, so it would select every instance. Give it a condition, or leave it out to mean all of them."

// DecodeFallbacks reads the list under "fallback" in o.
func DecodeFallbacks(o *strict.Object) []Filter {
	var fallbacks []Filter
	for _, each := range o.Objects("fallback") {
		f, written := DecodeFilter(each)
		if written && f.Empty() {
			each.Problemf("", "This fallback's filter is empty. Give it a condition, or write a fallback with no fields to mean any instance.")
		}
		fallbacks = append(fallbacks, f)
	}
	return fallbacks
}
