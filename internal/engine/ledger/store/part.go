package store

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/waypost-mesh/waypost/internal/base/fanout"
	"github.com/waypost-mesh/waypost/internal/engine/ledger"
)

// part says which records a copy has that was read through the index.
type part struct {
	keys     map[string]bool // these records, if they exist
	prefixes map[string]bool // all that the index has below these
}

// maxPart is how many records or names are read one by one. For more, all are read at once.
const maxPart = 64

// IsPart reports whether the copy has only some of the records.
func (s *Store) IsPart() bool { return s.part != nil }

// readPart starts a part, unless the copy is one that has those owners and that nothing has outdated.
func (s *Store) readPart(ctx context.Context, index uint64, owners []ledger.Owner) error {
	if s.failed && s.part == nil {
		s.all = nil
	}
	if s.part == nil || s.partIndex != index || slices.ContainsFunc(owners, func(o ledger.Owner) bool { return !s.part.keys[ledger.Key(o)] }) {
		s.records, s.partIndex, s.failed = map[string]*stored{}, index, false
		s.part = &part{keys: map[string]bool{}, prefixes: map[string]bool{}}
	}
	_, err := s.Extend(ctx, owners, nil)
	return err
}

// Extend makes sure that the copy has the records of some owners, and all that mention
// some names. It reports whether it had to read any.
func (s *Store) Extend(ctx context.Context, owners []ledger.Owner, names []string) (read bool, err error) {
	if s.part == nil {
		return false, nil
	}
	prefixes, keys := []string{ledger.IndexOfAll}, []string{}
	for _, name := range names {
		prefixes = append(prefixes, ledger.IndexOf(name))
	}
	prefixes = missing(prefixes, s.part.prefixes)
	if len(s.part.prefixes)+len(prefixes) > maxPart {
		return true, s.Update(ctx)
	}
	listed, err := fanout.Fetch(ctx, prefixes, s.client.KeyNames)
	if err != nil {
		return false, err
	}
	for prefix, below := range listed {
		for _, key := range below {
			keys = append(keys, ledger.OwnersPrefix+strings.TrimPrefix(key, prefix))
		}
	}
	for _, owner := range owners {
		keys = append(keys, ledger.Key(owner))
	}
	keys = missing(keys, s.part.keys)
	if len(s.part.keys)+len(keys) > maxPart {
		return true, s.Update(ctx)
	}
	fetched, err := fanout.Fetch(ctx, keys, s.readRecord)
	if err != nil {
		return false, err
	}
	for key, pairs := range fetched {
		maps.Copy(s.records, decode(pairs, nil))
		s.part.keys[key] = true
	}
	for _, prefix := range prefixes {
		s.part.prefixes[prefix] = true
	}
	return len(keys) > 0, nil
}

// readRecord returns a record's key and its parts.
func (s *Store) readRecord(ctx context.Context, key string) (map[string][]byte, error) {
	pairs, _, err := s.client.Keys(ctx, key)
	maps.DeleteFunc(pairs, func(other string, _ []byte) bool { return ledger.RecordKey(other) != key }) // a job with a longer ID
	return pairs, err
}

func missing(wanted []string, have map[string]bool) []string {
	slices.Sort(wanted)
	return slices.DeleteFunc(slices.Compact(wanted), func(key string) bool { return have[key] })
}
