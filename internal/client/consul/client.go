// Package consul is Consul's HTTP API, narrowed to what a deployment needs. Entries and keys
// are read consistently from the primary datacenter. A read reports when ACLs have filtered
// its result, and requests are retried during a leader election.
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
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/semaphore"

	"github.com/waypost-mesh/waypost/internal/client/request"
)

const (
	timeLimit   = 30 * time.Second // for one attempt, beyond the time that it is told to block
	retryFor    = 30 * time.Second // for repeating a request; it outlasts a leader election
	longestWait = time.Minute      // of a blocking query
)

// Config overrides the CONSUL_* variables where it is set.
type Config struct {
	Address, Token string
	HTTPClient     *http.Client // in place of one that is set up from the variables
}

// Client talks to one Consul agent. It is safe for concurrent use.
type Client struct {
	api      *api.Client
	config   *api.Config
	sender   request.Sender
	listings listings
	swaps    *semaphore.Weighted

	agent   atomic.Pointer[Agent]
	aclsOff atomic.Pointer[time.Time] // when the agent last reported that ACLs are off
}

// New returns a client. It makes no request.
func New(overrides Config) (*Client, error) {
	config := api.DefaultConfig()
	config.Address, config.HttpClient = cmp.Or(overrides.Address, config.Address), overrides.HTTPClient
	if overrides.Token != "" {
		config.Token, config.TokenFile = overrides.Token, ""
	}
	config.Transport.MaxIdleConnsPerHost = MaxSwaps
	client, err := api.NewClient(config) // completes config: scheme, TLS, token file
	if err != nil {
		return nil, fmt.Errorf("setting up the Consul client from CONSUL_* variables: %w", err)
	}
	config.Transport.DisableCompression = request.Loopback(config.Address)
	return &Client{api: client, config: config, sender: request.Sender{RetryFor: retryFor}, swaps: semaphore.NewWeighted(MaxSwaps)}, nil
}

// Namespace returns the Consul namespace that entries go to.
func (c *Client) Namespace() string { return cmp.Or(c.config.Namespace, "default") }

// attempt makes a request once, with the given options.
type attempt func(*api.QueryOptions) error

// send makes a request with retries, and turns a failure into a message for the user. It sets
// r.Send from try; the caller sets the other fields of r.
func (c *Client) send(ctx context.Context, doing string, options api.QueryOptions, r request.Request, try attempt) error {
	r.Limit = cmp.Or(r.Limit, timeLimit)
	r.Send = func(ctx context.Context, wait time.Duration) error {
		q := options.WithContext(ctx)
		q.WaitTime = wait
		if wait == 0 {
			q.WaitIndex = 0
		}
		err := try(q)
		if status, ok := errors.AsType[api.StatusError](err); ok {
			return request.Status(status)
		}
		return err
	}
	inDoubt, err := c.sender.Do(ctx, r)
	if err == nil {
		return nil
	}
	err = c.explain(ctx, doing, err)
	if inDoubt {
		return request.InDoubt(err)
	}
	return err
}

// call makes a request that is safe to repeat, in the agent's own datacenter.
func (c *Client) call(ctx context.Context, doing string, try attempt) error {
	return c.send(ctx, doing, api.QueryOptions{}, request.Request{}, try)
}

// primary returns the options of a request to the primary datacenter.
func (c *Client) primary(ctx context.Context) (api.QueryOptions, error) {
	agent, err := c.Agent(ctx)
	return api.QueryOptions{Datacenter: agent.PrimaryDatacenter, RequireConsistent: true}, err
}

// onPrimary is [Client.call] for the primary datacenter.
func (c *Client) onPrimary(ctx context.Context, doing string, try attempt) error {
	return c.watch(ctx, doing, 0, try)
}

// watch is [Client.onPrimary] as a blocking query. If after is not zero, it
// first waits a while for the index to pass that.
func (c *Client) watch(ctx context.Context, doing string, after uint64, try attempt) error {
	options, err := c.primary(ctx)
	if err != nil {
		return err
	}
	var r request.Request
	if after != 0 {
		options.WaitIndex, r.Wait = after, longestWait
	}
	return c.send(ctx, doing, options, r, try)
}

func writeOptions(q *api.QueryOptions) *api.WriteOptions {
	return (&api.WriteOptions{Datacenter: q.Datacenter}).WithContext(q.Context())
}

// raw makes a request without the api package. That is needed where the package has no call
// for raw JSON, or would take a proxy's 404 for an empty result. It returns the reply's header
// even if the status is an error.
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
	if q.WaitIndex != 0 {
		query.Set("index", strconv.FormatUint(q.WaitIndex, 10))
		query.Set("wait", q.WaitTime.String())
	}
	target := url.URL{Scheme: c.config.Scheme, Host: c.config.Address, Path: c.config.PathPrefix + path, RawQuery: query.Encode()}
	if _, isUnix := c.unixSocket(); isUnix {
		target.Host = "consul"
	}
	req, err := http.NewRequestWithContext(q.Context(), method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.config.Token != "" {
		req.Header.Set("X-Consul-Token", c.config.Token)
	}
	if auth := c.config.HttpAuth; auth != nil {
		req.SetBasicAuth(auth.Username, auth.Password)
	}
	response, err := c.config.HttpClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return response.Header, request.Status{Code: response.StatusCode, Body: string(text)}
	}
	return response.Header, json.Unmarshal(text, reply)
}

// find is a GET of something that may not exist, in which case it leaves reply
// as it is. Consul's own 404 has an index; a proxy's has none, and proves nothing.
func (c *Client) find(q *api.QueryOptions, path string, params url.Values, reply any) (http.Header, error) {
	header, err := c.raw(q, http.MethodGet, path, params, nil, reply)
	if hasStatus(err, http.StatusNotFound) && header.Get(indexHeader) != "" {
		return header, nil
	}
	return header, err
}

const indexHeader = "X-Consul-Index"

// indexIn returns the index of a reply. It is never zero, which would not block.
func indexIn(header http.Header) (uint64, error) {
	index, err := strconv.ParseUint(header.Get(indexHeader), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the reply has no valid %s header; a proxy in between must pass Consul's headers on", indexHeader)
	}
	return max(index, 1), nil
}

// filtered reports whether Consul left out of a reply what the token may not read.
func filtered(header http.Header) bool {
	return header.Get("X-Consul-Results-Filtered-By-ACLs") == "true"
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
