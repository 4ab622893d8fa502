// Package store keeps the ledger in Consul's KV. Anyone may read it; writing
// takes the lock, and each write is fenced by it.
package store

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/waypost-mesh/waypost/internal/client/consul"
	"github.com/waypost-mesh/waypost/internal/engine/ledger"
)

// Rights returns what it takes to read the ledger, or to lock and write it.
func Rights(write bool) []consul.Right {
	if write {
		return []consul.Right{{Resource: "key", Segment: ledger.Prefix, Access: "write"}, {Resource: "session", Access: "write"}}
	}
	return []consul.Right{{Resource: "key", Segment: ledger.Prefix, Access: "read"}}
}

// Store reads and writes the ledger, and keeps a copy so that reading an
// unchanged one is cheap. Only its writes may overlap with each other.
type Store struct {
	client *consul.Client

	mu sync.Mutex // guards the rest during writes

	// These are Consul's indexes as of all and of part. Each only ever comes from the read
	// that made that copy, and a write clears both: someone without the lock, such as an
	// operator who deletes a key, may have written just before or after.
	allIndex, partIndex uint64

	records map[string]*stored // by the record's key
	failed  bool               // a write has failed since the last read, so records may be wrong
	all     map[string]*stored // records as of the last time that it had all, which spares decoding them again
	part    *part              // nil if the copy has all records
	state   indexState         // as of the last read

	changed map[ledger.Owner]bool // by others, since Changed was last called
}

// stored is the copy of one record.
type stored struct {
	pairs map[string][]byte // its key, and those of any parts

	// It is in at most one of these. A write that was cut off may have left only parts.
	records    []ledger.Record
	unreadable []ledger.Unreadable
}

func (r *stored) exists() bool { return r != nil && len(r.records)+len(r.unreadable) > 0 }

// New returns a store. It makes no request.
func New(client *consul.Client) *Store {
	return &Store{client: client, records: map[string]*stored{}, changed: map[ledger.Owner]bool{}}
}

// Read returns all records. Without the lock they may be in mid-change.
func (s *Store) Read(ctx context.Context) ([]ledger.Record, []ledger.Unreadable, error) {
	if err := s.Update(ctx); err != nil {
		return nil, nil, err
	}
	records, unreadable := s.Copy()
	return records, unreadable, nil
}

// Update brings the copy up to date. If it is given a few owners and the ledger's
// index is current, the copy then has only a part, with theirs in it; see [Store.Extend].
func (s *Store) Update(ctx context.Context, owners ...ledger.Owner) (err error) {
	var index uint64
	s.state, index, err = s.readIndexState(ctx)
	switch {
	case err != nil:
		return err
	case s.state == current && len(owners) > 0 && len(owners) <= maxPart:
		return s.readPart(ctx, index, owners)
	default:
		return s.readAll(ctx, index)
	}
}

// readAll reads the keys unless their index, which may be zero for unknown, is that of the last such read.
func (s *Store) readAll(ctx context.Context, index uint64) (err error) {
	if s.allIndex != 0 && index == 0 {
		if index, err = s.client.KeysIndex(ctx, ledger.OwnersPrefix, 0); err != nil {
			return err
		}
	}
	if s.allIndex != 0 && index == s.allIndex {
		s.records, s.part = s.all, nil
		return nil
	}
	pairs, index, err := s.client.Keys(ctx, ledger.OwnersPrefix)
	if err != nil {
		return err
	}
	usable := s.all
	if s.failed {
		usable = nil
	}
	records := decode(pairs, usable)
	for _, side := range []map[string]*stored{s.all, records} {
		for key, each := range side {
			if s.all[key] != records[key] && each.exists() {
				s.changed[ledger.OwnerOf(key)] = true
			}
		}
	}
	s.records, s.all, s.allIndex, s.failed, s.part = records, records, index, false, nil
	return nil
}

// decode returns the records in some pairs. For one that has not changed, that is the earlier one.
func decode(pairs map[string][]byte, earlier map[string]*stored) map[string]*stored {
	records := make(map[string]*stored, len(pairs))
	for key, value := range pairs {
		record := ledger.RecordKey(key)
		if records[record] == nil {
			records[record] = &stored{pairs: map[string][]byte{}}
		}
		records[record].pairs[key] = value
	}
	for key, now := range records {
		if was := earlier[key]; was != nil && maps.EqualFunc(was.pairs, now.pairs, bytes.Equal) {
			records[key] = was
		} else {
			now.records, now.unreadable = ledger.Decode(now.pairs)
		}
	}
	return records
}

// Copy returns the records that have been read or written.
func (s *Store) Copy() (records []ledger.Record, unreadable []ledger.Unreadable) {
	for _, key := range slices.Sorted(maps.Keys(s.records)) {
		records, unreadable = append(records, s.records[key].records...), append(unreadable, s.records[key].unreadable...)
	}
	return records, unreadable
}

// Changed returns the owners whose records reads of the whole ledger have found changed since it
// was last called, other than by this store while it had them all. The first time, that is all of them.
func (s *Store) Changed() []ledger.Owner {
	owners := slices.Collect(maps.Keys(s.changed))
	clear(s.changed)
	return owners
}
