package selector

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/waypost-mesh/waypost/internal/mesh/entry"
	"github.com/waypost-mesh/waypost/internal/mesh/pattern"
)

// Generated names are stored in Consul and in registered jobs. Nothing in this
// file may change what it returns for a given selector.

const (
	maxLabel   = 63 // a DNS label, and Consul's limit for a subset name
	hashLength = 10
)

// VirtualName returns the name that callers dial to reach the selection. It
// covers the service, the filters, the pattern and the caller's HTTP timeouts and retries.
// A connect timeout is set on the upstream and needs no name, and max_selections and
// weights can change without one. If the filters have variables, it is a [pattern.Name].
func (s Selector) VirtualName() string {
	var d digest
	d.add("service", s.Service)
	d.selection(s.Selection)
	if limit := s.Timeouts.Request; limit != 0 {
		d.add("request", strconv.FormatInt(int64(limit), 10))
	}
	if limit := s.Timeouts.StreamIdle; limit != 0 {
		d.add("stream_idle", strconv.FormatInt(int64(limit), 10))
	}
	if attempts := s.Retries.Attempts; attempts != nil {
		d.add("attempts", strconv.Itoa(*attempts))
	}
	if on := s.Retries.On; len(on) > 0 {
		d.add("on", on...)
	}
	if s.SplitFor != "" {
		d.add("split_for", s.SplitFor)
	}
	words, variables := s.words(), s.Variables()
	if s.IsPattern() {
		words = append([]string{"by"}, s.Placeholders()...)
	} else if len(variables) > 0 {
		words = nil // the values follow
	}
	return string(pattern.NameWith(label(d, append([]string{s.Service}, words...)), variables))
}

// SplitterName returns the name whose splitter a pattern's route for some values leads to.
// A route cannot divide requests itself. virtual is the pattern's own name.
func (s Selector) SplitterName(virtual string, values pattern.Values) string {
	var d digest
	d.add("splitter", entry.FoldName(virtual), s.Describe(values))
	return label(d, append([]string{s.Service, "split"}, s.filled(values).words()...))
}

// PatternKey is equal for patterns that have the same combinations and the same
// matches for them, whatever their fallbacks and settings.
func (s Selector) PatternKey() string {
	return Selector{Service: entry.FoldName(s.Service), Selection: Selection{Filter: s.Filter, Pattern: s.Pattern}}.VirtualName()
}

// SubsetName returns the subset of the service's resolver that holds the
// selection, or "" if there is no filter. It covers the fallbacks too, since
// Consul keys failover by subset.
func (s Selection) SubsetName() string {
	if s.Empty() {
		return ""
	}
	return s.OwnSubsetName()
}

// FallbackName returns the subset that holds f when it is a fallback. Unlike
// a selection, "any instance" needs one too.
func (f Filter) FallbackName() string { return Selection{Filter: f}.OwnSubsetName() }

// OwnSubsetName is [Selection.SubsetName], but gives "any instance" a subset too.
func (s Selection) OwnSubsetName() string {
	if s.Subset != "" {
		return s.Subset
	}
	var d digest
	d.selection(s)
	return label(d, s.words())
}

// words are for people reading a list of names; the hash tells names apart.
func (f Filter) words() []string {
	f = f.Normal()
	words := slices.Concat(f.Tags, pairs(f.Meta), []string{f.Node}, pairs(f.NodeMeta), []string{f.Subset})
	for _, tag := range f.NotTags {
		words = append(words, "not", tag)
	}
	if f.Empty() {
		words = append(words, "any")
	}
	return words
}

func separatesWords(r rune) bool {
	return r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

func label(d digest, words []string) string {
	words = strings.FieldsFunc(entry.GeneratedPrefix+strings.Join(words, "-"), separatesWords)
	slug := strings.ToLower(strings.Join(words, "-"))
	slug = slug[:min(len(slug), maxLabel-hashLength-1)]
	sum := sha256.Sum256(d)
	return strings.TrimRight(slug, "-") + "-" + hex.EncodeToString(sum[:])[:hashLength]
}

// digest is the text that is hashed. Values carry their length, so that no two
// selectors share one, and unset fields add nothing, so that a new kind of
// filter leaves existing names alone.
type digest []byte

func (d *digest) add(field string, values ...string) {
	*d = append(*d, field...)
	for _, v := range values {
		*d = append(*d, " "+strconv.Itoa(len(v))+":"+v...)
	}
	*d = append(*d, '\n')
}

func (d *digest) selection(s Selection) {
	d.filter(s.Filter)
	for _, f := range s.Fallback {
		d.add("fallback")
		d.filter(f)
	}
	for _, leg := range s.Split {
		d.add("split")
		d.filter(leg.Filter)
	}
	for _, m := range s.Match {
		d.add("match", m.Host, m.PathPrefix, strconv.FormatBool(m.StripPrefix))
		for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
			d.add("header", name, m.Headers[name])
		}
		for _, name := range slices.Sorted(maps.Keys(m.Query)) {
			d.add("query", name, m.Query[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Allowed)) {
		d.add("values", append([]string{name}, sortedSet(s.Allowed[name])...)...)
	}
}

func (d *digest) filter(f Filter) {
	f = f.Normal()
	for _, tag := range f.Tags {
		d.add("tag", tag)
	}
	for _, tag := range f.NotTags {
		d.add("not_tag", tag)
	}
	for _, key := range slices.Sorted(maps.Keys(f.Meta)) {
		d.add("meta", key, f.Meta[key])
	}
	for _, key := range slices.Sorted(maps.Keys(f.NodeMeta)) {
		d.add("node_meta", key, f.NodeMeta[key])
	}
	for _, field := range [][2]string{{"node", f.Node}, {"expression", f.Expression}, {"subset", f.Subset}} {
		if field[1] != "" {
			d.add(field[0], field[1])
		}
	}
	if f.OnlyPassing {
		d.add("only_passing")
	}
	if f.Live {
		d.add("live", strconv.FormatBool(f.ExactlyOne))
	}
}
