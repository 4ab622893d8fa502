package store

import (
	"context"
	"encoding/base64"
	"slices"

	"github.com/waypost-mesh/waypost/internal/client/consul"
	"github.com/waypost-mesh/waypost/internal/client/request"
	"github.com/waypost-mesh/waypost/internal/engine/ledger"
)

// Lock is the right to change entries and the ledger, in a whole federation.
type Lock struct {
	*consul.Lock
	store *Store
}

// Lock waits for some parts of the lock, or with none for the whole. The ledger has to be read
// under it before it is written. purpose is shown to those who wait in turn, and waiting is
// called with that of each holder.
func (s *Store) Lock(ctx context.Context, purpose string, waiting func(holder string), parts ...string) (_ *Lock, err error) {
	var held *consul.Lock
	if len(parts) == 0 {
		held, err = s.client.Lock(ctx, ledger.LockKey, purpose, waiting)
	} else {
		held, err = s.client.SharedLock(ctx, ledger.LockKey, parts, purpose, waiting)
	}
	if err != nil {
		return nil, err
	}
	return &Lock{Lock: held, store: s}, nil
}

// Write stores records, and deletes the empty ones. Each record changes at one
// stroke, though not all need to at the same one. Calls for different owners
// may overlap. After an error that is not [request.InDoubt], none has changed.
func (l *Lock) Write(records []ledger.Record) error {
	var writes []consul.KeyWrite
	for _, r := range records {
		writes = append(writes, l.store.stage(r)...)
	}
	for i, batch := range batches(writes) {
		if l.store.state == current {
			batch = append(batch, newStamp())
		}
		err := l.Transact(batch)
		l.store.sent(batch, err)
		if err != nil && i > 0 {
			return request.InDoubt(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sent notes in the copy what came of a transaction.
func (s *Store) sent(writes []consul.KeyWrite, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = s.failed || err != nil
	for _, w := range writes {
		key := ledger.RecordKey(w.Key)
		if r := s.records[key]; r != nil && w.Value == nil && err == nil {
			delete(r.pairs, w.Key)
			if len(r.pairs) == 0 {
				delete(s.records, key)
			}
		}
	}
}

// stage returns the writes that store a record, and notes it in the copy. Even
// a write that fails may have got through.
func (s *Store) stage(r ledger.Record) []consul.KeyWrite {
	var writes []consul.KeyWrite
	if !r.Empty() {
		for _, pair := range ledger.Encode(r) {
			writes = append(writes, consul.KeyWrite(pair))
		}
	}

	key := ledger.Key(r.Owner)
	s.mu.Lock()
	defer s.mu.Unlock()
	was, next := s.records[key], &stored{pairs: map[string][]byte{}}
	if was != nil {
		next.pairs = was.pairs
	}
	if !r.Empty() {
		next.records = []ledger.Record{r}
	}
	s.allIndex, s.partIndex, s.records[key] = 0, 0, next
	var obsolete []string // also the parts of a write that was cut off
	for old := range next.pairs {
		if !slices.ContainsFunc(writes, func(w consul.KeyWrite) bool { return w.Key == old }) {
			obsolete = append(obsolete, old)
		}
	}
	for _, w := range writes {
		next.pairs[w.Key] = w.Value
	}
	slices.Sort(obsolete) // a record goes before its parts
	for _, old := range obsolete {
		writes = append(writes, consul.KeyWrite{Key: old})
	}
	if s.state != current {
		return writes
	}
	// If this is cut off between transactions, the index has a key too many, and none too few.
	add, remove := indexChanges(was.indexKeys(), next.indexKeys())
	return slices.Concat(add, writes, remove)
}

// batches cuts writes into transactions that stay within Consul's limits, with room for the index's stamp.
func batches(writes []consul.KeyWrite) [][]consul.KeyWrite {
	const (
		maxBytes = 480 << 10
		overhead = 256 // JSON around each write
	)
	var all [][]consul.KeyWrite
	var size int
	for _, w := range writes {
		n := len(w.Key) + base64.StdEncoding.EncodedLen(len(w.Value)) + overhead
		if len(all) == 0 || len(all[len(all)-1]) == consul.MaxWrites-1 || size+n > maxBytes {
			all, size = append(all, nil), 0
		}
		all[len(all)-1], size = append(all[len(all)-1], w), size+n
	}
	return all
}
