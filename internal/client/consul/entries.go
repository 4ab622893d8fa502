package consul

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/internal/client/request"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// Entries travel as raw JSON: the api package's types would drop any field that
// is newer than they are.

// Listing is the entries of one kind that the token may read.
type Listing struct {
	Entries []entry.Entry
	Partial bool // ACLs may have hidden some entries
}

// Entries lists the entries of a kind. A long listing is not fetched twice if no entry has
// changed in between, so the caller must not change the result.
func (c *Client) Entries(ctx context.Context, kind entry.Kind) (Listing, error) {
	if last, ok := c.listings.recent(kind); ok {
		switch index, err := c.EntriesIndex(ctx); {
		case err != nil:
			return Listing{}, err
		case index == last.index:
			return last.Listing, nil
		}
	}
	var texts []json.RawMessage
	var header http.Header
	err := c.onPrimary(ctx, "listing "+string(kind)+" entries", func(q *api.QueryOptions) (err error) {
		header, err = c.raw(q, http.MethodGet, "/v1/config/"+string(kind), nil, nil, &texts)
		return err
	})
	if err != nil {
		return Listing{}, err
	}
	partial := filtered(header)
	if c.config.Token == "" { // Consul does not tell an anonymous caller that it left something out
		lacking, err := c.lacks(ctx, []Right{ToRead(entry.ID{Kind: kind})})
		if err != nil {
			return Listing{}, err
		}
		partial = partial || len(lacking) > 0
	}
	index, err := indexIn(header)
	if err != nil {
		return Listing{}, err
	}
	return c.listings.decode(kind, texts, partial, index)
}

// EntriesIndex returns the index at which any entry last changed. Consul has one for all
// kinds, so this lists a kind that has at most one entry.
func (c *Client) EntriesIndex(ctx context.Context) (uint64, error) {
	_, index, err := c.EntryIndexes(ctx, entry.ProxyDefaults, 0)
	return index, err
}

// Secondaries returns the datacenters that copy the primary's entries.
func (c *Client) Secondaries(ctx context.Context) (datacenters []string, err error) {
	err = c.onPrimary(ctx, "listing datacenters", func(q *api.QueryOptions) error {
		_, err := c.raw(q, http.MethodGet, "/v1/catalog/datacenters", nil, nil, &datacenters)
		datacenters = slices.DeleteFunc(datacenters, func(name string) bool { return name == q.Datacenter })
		return err
	})
	return datacenters, err
}

// Replica returns a secondary datacenter's copy of the entries of a kind.
func (c *Client) Replica(ctx context.Context, datacenter string, kind entry.Kind) (entries []entry.Entry, err error) {
	err = c.call(ctx, "listing "+string(kind)+" entries in "+datacenter, func(q *api.QueryOptions) error {
		q.Datacenter = datacenter
		_, err := c.raw(q, http.MethodGet, "/v1/config/"+string(kind), nil, nil, &entries)
		return err
	})
	return entries, err
}

// Entry returns one entry, or nil if there is none.
func (c *Client) Entry(ctx context.Context, id entry.ID) (e *entry.Entry, err error) {
	err = c.onPrimary(ctx, "reading "+id.String(), func(q *api.QueryOptions) error {
		_, err := c.find(q, "/v1/config/"+id.String(), nil, &e)
		return err
	})
	if err != nil {
		return nil, err
	}
	return e, nil
}

// MaxSwaps is how many writes to entries a client has under way at once; more wait. Raft commits
// those that arrive together in one step, but an agent allows each address only 200 connections.
const MaxSwaps = 32

// Swap replaces the entry that was read as old with next, and reports whether
// it was still as read. Either may be nil, for no entry.
//
// After a failure it reads the entry again and calls written, which reports whether the write
// is in it. If that read fails too, the error is [request.InDoubt].
func (c *Client) Swap(ctx context.Context, id entry.ID, old, next *entry.Entry, written func(*entry.Entry) bool) (won bool, err error) {
	cas := url.Values{"cas": {"0"}}
	if old != nil {
		cas.Set("cas", strconv.FormatUint(old.Index, 10))
	}
	doing, method, path := "deleting ", http.MethodDelete, "/v1/config/"+id.String()
	var body []byte
	if next != nil {
		doing, method, path = "writing ", http.MethodPut, "/v1/config"
		body, err = next.MarshalJSON()
		if err != nil {
			return false, err
		}
	}
	options, err := c.primary(ctx)
	if err != nil {
		return false, err
	}
	if c.swaps.Acquire(ctx, 1) != nil {
		return false, c.explain(ctx, doing+id.String(), context.Cause(ctx))
	}
	defer c.swaps.Release(1)
	var repeated bool
	tookEffect := func(ctx context.Context) (bool, error) {
		live, err := c.Entry(ctx, id)
		won, repeated = err == nil && written(live), true
		return won, err
	}
	err = c.send(ctx, doing+id.String(), options, request.Request{TookEffect: tookEffect}, func(q *api.QueryOptions) error {
		_, err := c.raw(q, method, path, cas, body, &won)
		if err == nil && !won && repeated { // the check-and-set may have lost to our own earlier attempt
			return request.Status{Code: http.StatusConflict, Body: "the entry changed while a reply was lost"}
		}
		return err
	})
	return won, err
}

// EntryIndexes returns the ModifyIndex of each entry of a kind by name, and the
// index of the list. If after is not zero, it first waits a while for a change.
func (c *Client) EntryIndexes(ctx context.Context, kind entry.Kind, after uint64) (map[string]uint64, uint64, error) {
	var listed []struct {
		Name        string
		ModifyIndex uint64
	}
	var header http.Header
	err := c.watch(ctx, "watching "+string(kind)+" entries", after, func(q *api.QueryOptions) (err error) {
		header, err = c.raw(q, http.MethodGet, "/v1/config/"+string(kind), nil, nil, &listed)
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	indexes := make(map[string]uint64, len(listed))
	for _, e := range listed {
		indexes[cmp.Or(e.Name, string(kind))] = e.ModifyIndex // the mesh entry has no name
	}
	index, err := indexIn(header)
	return indexes, index, err
}
