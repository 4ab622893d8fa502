package consul

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/hashicorp/consul/api"
)

// Chain returns the compiled discovery chain that the proxies in the agent's
// datacenter get for a name. datacenter and protocol are an upstream's own, or
// "". It is raw because the api package's type lacks a resolver's RequestTimeout.
func (c *Client) Chain(ctx context.Context, name, datacenter, protocol string) (json.RawMessage, error) {
	body, err := json.Marshal(struct{ OverrideProtocol string }{protocol})
	if err != nil {
		return nil, err
	}
	var reply struct{ Chain json.RawMessage }
	err = c.call(ctx, fmt.Sprintf("compiling the routes of %q", name), func() error {
		_, err := c.raw(new(api.QueryOptions).WithContext(ctx), http.MethodPost, "/v1/discovery-chain/"+name, url.Values{"compile-dc": {datacenter}}, body, &reply)
		return err
	})
	return reply.Chain, err
}

// Intention is the rule that decides a call.
type Intention struct {
	Source, Destination string // either may be "*"; both are empty for Consul's default
	Allows              bool
	PerRequest          bool // it has permissions, so Allows means nothing
}

// Intention returns the rule for calls from one local service to another.
func (c *Client) Intention(ctx context.Context, source, destination string) (rule Intention, err error) {
	err = c.call(ctx, fmt.Sprintf("reading the intentions of %q", destination), func() error {
		q := new(api.QueryOptions).WithContext(ctx)
		matches, _, err := c.api.Connect().IntentionMatch(&api.IntentionMatch{By: api.IntentionMatchDestination, Names: []string{destination}}, q)
		if err != nil {
			return err
		}
		for _, m := range matches[destination] { // in order of precedence
			if m.SourcePeer == "" && (m.SourceName == source || m.SourceName == "*") {
				rule = Intention{m.SourceName, m.DestinationName, m.Action == api.IntentionActionAllow, len(m.Permissions) > 0}
				return nil
			}
		}
		rule.Allows, _, err = c.api.Connect().IntentionCheck(&api.IntentionCheck{Source: source, Destination: destination}, q)
		return err
	})
	return rule, err
}

// Leader returns the address of the leader in the agent's datacenter, or "".
func (c *Client) Leader(ctx context.Context) (leader string, err error) {
	err = c.call(ctx, "asking for the leader", func() error {
		leader, err = c.api.Status().LeaderWithQueryOptions(new(api.QueryOptions).WithContext(ctx))
		return err
	})
	return leader, err
}
