package consul

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/internal/entry"
)

// Entries travel as raw JSON: the api package's types would drop any field that
// is newer than they are.

// Entries returns all entries of a kind that the token may read. Consul leaves
// out the others without a word, so ask [Client.Require] for those that matter.
func (c *Client) Entries(ctx context.Context, kind entry.Kind) ([]entry.Entry, error) {
	var entries []entry.Entry
	err := c.onPrimary(ctx, "listing "+string(kind)+" entries", func(q *api.QueryOptions) error {
		var texts []json.RawMessage
		_, err := c.raw(q, http.MethodGet, "/v1/config/"+string(kind), nil, nil, &texts)
		if err == nil {
			entries, err = c.listings.decode(kind, texts)
		}
		return err
	})
	return entries, err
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

// Replica is [Client.Entries] for a secondary datacenter's copy.
func (c *Client) Replica(ctx context.Context, datacenter string, kind entry.Kind) (entries []entry.Entry, err error) {
	err = c.call(ctx, "listing "+string(kind)+" entries in "+datacenter, func() error {
		_, err := c.raw((&api.QueryOptions{Datacenter: datacenter}).WithContext(ctx), http.MethodGet, "/v1/config/"+string(kind), nil, nil, &entries)
		return err
	})
	return entries, err
}

// Entry returns one entry, or nil if there is none.
func (c *Client) Entry(ctx context.Context, id entry.ID) (*entry.Entry, error) {
	var e entry.Entry
	err := c.onPrimary(ctx, "reading "+id.String(), func(q *api.QueryOptions) error {
		_, err := c.raw(q, http.MethodGet, "/v1/config/"+id.String(), nil, nil, &e)
		return err
	})
	if refused, ok := errors.AsType[*RefusedError](err); ok && refused.Status == http.StatusNotFound {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &e, nil
}

// Swap replaces the entry that was read as old with next, and reports whether
// it was still as read. Either may be nil, for no entry.
func (c *Client) Swap(ctx context.Context, id entry.ID, old, next *entry.Entry) (won bool, err error) {
	cas := url.Values{"cas": {"0"}}
	if old != nil {
		cas.Set("cas", strconv.FormatUint(old.Index, 10))
	}
	doing, method, path := "deleting ", http.MethodDelete, "/v1/config/"+id.String()
	var body []byte
	if next != nil {
		doing, method, path = "writing ", http.MethodPut, "/v1/config"
		if body, err = next.MarshalJSON(); err != nil {
			return false, err
		}
	}
	err = c.onPrimary(ctx, doing+id.String(), func(q *api.QueryOptions) error {
		_, err := c.raw(q, method, path, cas, body, &won)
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
	wait := url.Values{"index": {strconv.FormatUint(after, 10)}, "wait": {longestWait.String()}}
	err := c.onPrimary(ctx, "watching "+string(kind)+" entries", func(q *api.QueryOptions) (err error) {
		header, err = c.raw(q, http.MethodGet, "/v1/config/"+string(kind), wait, nil, &listed)
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	indexes := make(map[string]uint64, len(listed))
	for _, e := range listed {
		indexes[cmp.Or(e.Name, string(kind))] = e.ModifyIndex // the mesh entry has no name
	}
	index, err := strconv.ParseUint(header.Get("X-Consul-Index"), 10, 64)
	return indexes, max(index, 1), err
}
