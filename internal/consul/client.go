// Package consul is Consul's HTTP API, narrowed to what a deployment needs.
// Entries and keys are read consistently from the primary datacenter, a read
// that ACLs cut short is an error, and a leader election is waited out.
package consul

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/internal/fanout"
)

// Client talks to one Consul agent. It is safe for concurrent use.
type Client struct {
	api    *api.Client
	config *api.Config

	reached atomic.Bool // the agent has answered before, so it is worth waiting for
	noACLs  atomic.Bool // rights cannot be asked for, and the agent logs an error for each try

	listings listings

	mu    sync.Mutex // guards agent
	agent *Agent
}

// Agent is what the agent says of itself.
type Agent struct {
	Datacenter        string
	PrimaryDatacenter string
	Version           string
}

// New returns a client configured by the CONSUL_* variables. address and token
// take precedence if they are set. It makes no request.
func New(address, token string) (*Client, error) {
	config := api.DefaultConfig()
	config.Address = cmp.Or(address, config.Address)
	if token != "" {
		config.Token, config.TokenFile = token, ""
	}
	config.Transport.MaxIdleConnsPerHost = 2 * fanout.Width
	config.Transport.ResponseHeaderTimeout = 2 * longestWait
	client, err := api.NewClient(config) // completes config: scheme, TLS, token file
	if err != nil {
		return nil, fmt.Errorf("setting up the Consul client from CONSUL_* variables: %w", err)
	}
	// On loopback, compression only slows a long listing down.
	host := (&url.URL{Host: config.Address}).Hostname()
	config.Transport.DisableCompression = host == "localhost" || net.ParseIP(host).IsLoopback()
	return &Client{api: client, config: config}, nil
}

// longestWait bounds a blocking query.
const longestWait = time.Minute

// Agent returns the agent's description, asking only once.
func (c *Client) Agent(ctx context.Context) (Agent, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.agent == nil {
		var self struct{ Config Agent }
		err := c.call(ctx, "reading the agent's datacenter and version", func() error {
			_, err := c.api.Raw().Query("/v1/agent/self", &self, new(api.QueryOptions).WithContext(ctx))
			return err
		})
		_, notJSON := errors.AsType[*json.SyntaxError](err)
		if _, otherJSON := errors.AsType[*json.UnmarshalTypeError](err); notJSON || otherJSON {
			return Agent{}, codeUnreachable.Errorf("What answers at %s is not a Consul agent. Check CONSUL_HTTP_ADDR; Consul's usual port is 8500.", c.Address())
		}
		if err != nil {
			return Agent{}, err
		}
		self.Config.PrimaryDatacenter = cmp.Or(self.Config.PrimaryDatacenter, self.Config.Datacenter)
		c.agent = &self.Config
	}
	return *c.agent, nil
}

// AtLeast reports whether the agent is that version or a later one.
func (a Agent) AtLeast(major, minor int) bool {
	var have [2]int
	_, _ = fmt.Sscanf(a.Version, "%d.%d", &have[0], &have[1]) // unreadable counts as old
	return have[0] > major || have[0] == major && have[1] >= minor
}

// onPrimary is [Client.call] for a request to the primary datacenter.
func (c *Client) onPrimary(ctx context.Context, doing string, request func(*api.QueryOptions) error) error {
	agent, err := c.Agent(ctx)
	if err != nil {
		return err
	}
	return c.call(ctx, doing, func() error {
		return request((&api.QueryOptions{Datacenter: agent.PrimaryDatacenter, RequireConsistent: true}).WithContext(ctx))
	})
}

func writeOptions(q *api.QueryOptions) *api.WriteOptions {
	return (&api.WriteOptions{Datacenter: q.Datacenter}).WithContext(q.Context())
}

// raw makes a request that the api package has no untyped form of.
func (c *Client) raw(q *api.QueryOptions, method, path string, params url.Values, body []byte, reply any) (http.Header, error) {
	query := url.Values{}
	maps.Copy(query, params)
	for key, value := range map[string]string{"dc": q.Datacenter, "ns": c.config.Namespace, "partition": c.config.Partition} {
		if value != "" {
			query.Set(key, value)
		}
	}
	if q.RequireConsistent && method == http.MethodGet {
		query.Set("consistent", "")
	}
	target := url.URL{Scheme: c.config.Scheme, Host: c.config.Address, Path: c.config.PathPrefix + path, RawQuery: query.Encode()}
	if _, isUnix := c.unixSocket(); isUnix {
		target.Host = "consul"
	}
	request, err := http.NewRequestWithContext(q.Context(), method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.config.Token != "" {
		request.Header.Set("X-Consul-Token", c.config.Token)
	}
	if auth := c.config.HttpAuth; auth != nil {
		request.SetBasicAuth(auth.Username, auth.Password)
	}
	response, err := c.config.HttpClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, api.StatusError{Code: response.StatusCode, Body: string(bytes.TrimSpace(text))}
	}
	return response.Header, json.Unmarshal(text, reply)
}

// unixSocket returns the agent's socket, if that is how it is reached.
func (c *Client) unixSocket() (string, bool) {
	return c.config.Address, len(c.config.Address) > 0 && c.config.Address[0] == '/'
}

// Address returns where the agent is, for messages.
func (c *Client) Address() string {
	if path, isUnix := c.unixSocket(); isUnix {
		return "unix://" + path
	}
	return c.config.Scheme + "://" + c.config.Address
}
