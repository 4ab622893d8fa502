package consul

import (
	"context"

	"github.com/hashicorp/consul/api"
)

// Keys returns all keys below a prefix with their values, and the index of the
// last change there.
func (c *Client) Keys(ctx context.Context, prefix string) (map[string][]byte, uint64, error) {
	var pairs api.KVPairs
	var meta *api.QueryMeta
	err := c.onPrimary(ctx, "reading the keys below "+prefix, func(q *api.QueryOptions) (err error) {
		pairs, meta, err = c.api.KV().List(prefix, q)
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	if meta.ResultsFilteredByACLs {
		return nil, 0, denied(Right{Resource: "key", Access: "read"}, []string{prefix})
	}
	values := make(map[string][]byte, len(pairs))
	for _, pair := range pairs {
		values[pair.Key] = pair.Value
	}
	return values, meta.LastIndex, nil
}

// KeysIndex returns just the index that [Client.Keys] would. If after is not
// zero, it first waits a while for the index to pass it.
func (c *Client) KeysIndex(ctx context.Context, prefix string, after uint64) (index uint64, err error) {
	err = c.onPrimary(ctx, "watching the keys below "+prefix, func(q *api.QueryOptions) error {
		q.WaitIndex, q.WaitTime = after, longestWait
		_, meta, err := c.api.KV().Keys(prefix, "/", q)
		if err == nil {
			index = meta.LastIndex
		}
		return err
	})
	return index, err
}
