package consul

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// listings has each kind's last listing, so that the next one decodes only the entries that
// changed, or is not needed at all. The zero value is ready for use.
type listings struct {
	mu   sync.Mutex // guards last, whose values never change
	last map[entry.Kind]decoded
}

// decoded is a listing as Consul gave it at some index.
type decoded struct {
	Listing
	index  uint64
	at     time.Time
	byText map[string]entry.Entry // the key is an entry's whole JSON, so it is never stale
}

const (
	// A listing of fewer entries costs about as much as any other request.
	longListing = 50

	// The index does not show that the token has lost a right, or that Consul was set up anew.
	reuseFor = time.Minute
)

// recent returns the last listing of a kind, and whether that may stand for a new one
// if Consul's index is still the same.
func (l *listings) recent(kind entry.Kind) (decoded, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.last[kind]
	return last, len(last.Entries) >= longListing && !last.Partial && time.Since(last.at) < reuseFor
}

// HadFew reports whether a kind's last listing was complete and short. It makes no request.
func (c *Client) HadFew(kind entry.Kind) bool {
	c.listings.mu.Lock()
	defer c.listings.mu.Unlock()
	last, listed := c.listings.last[kind]
	return listed && !last.Partial && len(last.Entries) < longListing
}

func (l *listings) decode(kind entry.Kind, texts []json.RawMessage, partial bool, index uint64) (Listing, error) {
	known, _ := l.recent(kind)
	next := decoded{Listing{make([]entry.Entry, len(texts)), partial}, index, time.Now(), make(map[string]entry.Entry, len(texts))}
	for i, text := range texts {
		e, ok := known.byText[string(text)]
		if !ok {
			if err := e.UnmarshalJSON(text); err != nil {
				return Listing{}, err
			}
		}
		next.Entries[i], next.byText[string(text)] = e, e
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last == nil {
		l.last = map[entry.Kind]decoded{}
	}
	l.last[kind] = next
	return next.Listing, nil
}
