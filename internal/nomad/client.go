// Package nomad is Nomad's HTTP API, narrowed to what a deployment needs. Jobs
// travel as raw JSON, so that fields newer than this client pass through.
package nomad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/waypost-mesh/waypost/internal/diag"
)

var (
	codeUnreachable = diag.Define("WP711", "Cannot reach Nomad")
	codeDenied      = diag.Define("WP712", "Missing Nomad ACL right")
)

// Config overrides the NOMAD_* variables where it is set.
type Config struct {
	Address, Region, Namespace, Token string
	TLS                               api.TLSConfig
}

// Client talks to one Nomad agent, about one namespace of one region.
type Client struct {
	api       *api.Client
	namespace string
	region    string // "" is the agent's own
}

// New returns a client. It makes no request.
func New(overrides Config) (*Client, error) {
	config := api.DefaultConfig()
	config.Address = cmp.Or(overrides.Address, config.Address)
	if !strings.Contains(config.Address, ":/") {
		return nil, fmt.Errorf("the Nomad address %q has no scheme; start -address or NOMAD_ADDR with http:// or https://", config.Address)
	}
	config.SecretID = cmp.Or(overrides.Token, config.SecretID)
	tls, given := config.TLSConfig, overrides.TLS
	tls.CACert, tls.CAPath = cmp.Or(given.CACert, tls.CACert), cmp.Or(given.CAPath, tls.CAPath)
	tls.ClientCert, tls.ClientKey = cmp.Or(given.ClientCert, tls.ClientCert), cmp.Or(given.ClientKey, tls.ClientKey)
	tls.TLSServerName, tls.Insecure = cmp.Or(given.TLSServerName, tls.TLSServerName), given.Insecure || tls.Insecure
	client, err := api.NewClient(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the Nomad client from flags and NOMAD_* variables: %w", err)
	}
	return &Client{
		api:       client,
		namespace: cmp.Or(overrides.Namespace, config.Namespace, api.DefaultNamespace),
		region:    cmp.Or(overrides.Region, config.Region),
	}, nil
}

// local reports whether the agent is on this machine. The api package gives a
// socket's address as loopback.
func (c *Client) local() bool {
	u, err := url.Parse(c.api.Address())
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

// In returns a client for another namespace and region; "" keeps c's.
func (c *Client) In(namespace, region string) *Client {
	return &Client{api: c.api, namespace: cmp.Or(namespace, c.namespace), region: cmp.Or(region, c.region)}
}

// Namespace returns the namespace that c is about.
func (c *Client) Namespace() string { return c.namespace }

// Address returns where the agent is, for messages.
func (c *Client) Address() string {
	if parsed, err := url.Parse(c.api.Address()); err == nil {
		return parsed.Redacted()
	}
	return "the address in NOMAD_ADDR"
}

// RefusedError is Nomad's answer that it will not do something.
type RefusedError struct {
	Doing  string
	Status int
	Reason string
}

func (e *RefusedError) Error() string { return fmt.Sprintf("%s: Nomad refused: %s", e.Doing, e.Reason) }

// inDoubt matches the failures that may strike after a write was committed.
var inDoubt = regexp.MustCompile(`(?i)leadership lost|rpc error.*(EOF|connection reset|broken pipe|timeout|shutdown)`)

// Declined reports whether err is Nomad's word that a request had no effect.
// After any other error, a write may have got through.
func Declined(err error) bool {
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Status <= http.StatusInternalServerError && !inDoubt.MatchString(refused.Reason) // above are a proxy's
	}
	finding, _ := errors.AsType[diag.Diagnostic](err)
	return finding.Code == codeDenied
}

// request is a call, and what it is for, to explain its failure.
type request struct {
	doing string // "reading job "web""
	right string // the ACL capability that it takes
	path  string

	// bulky has the reply compressed if it crosses a network. Nomad sets up a
	// compressor for each, which for a small one costs it more than all the rest.
	bulky bool
}

func (c *Client) explain(ctx context.Context, r request, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", r.doing, context.Cause(ctx))
	}
	if lost, ok := errors.AsType[*url.Error](err); ok {
		return codeUnreachable.Errorf("No answer from %s while %s: %v. Check that the agent runs, and NOMAD_ADDR and the NOMAD_* TLS variables.", c.Address(), r.doing, lost.Err)
	}
	answer, ok := errors.AsType[api.UnexpectedResponseError](err)
	switch reason := strings.TrimSpace(answer.Body()); {
	case !ok:
		return fmt.Errorf("%s: %w", r.doing, err)
	case answer.StatusCode() == http.StatusForbidden:
		return codeDenied.Errorf("Nomad refused %s: %s. That takes %s in namespace %q. Set NOMAD_TOKEN to a token that has it.", r.doing, reason, r.right, c.namespace)
	default:
		return &RefusedError{Doing: r.doing, Status: answer.StatusCode(), Reason: reason}
	}
}

// notFound reports whether Nomad itself said that there is no such thing. A
// bare 404 may come from a proxy in between, and proves nothing.
func notFound(err error, what string) bool {
	refused, ok := errors.AsType[*RefusedError](err)
	return ok && refused.Status == http.StatusNotFound && strings.HasPrefix(refused.Reason, what) && strings.HasSuffix(refused.Reason, "not found")
}

// timeLimit bounds one request, beyond the time that it is told to block.
const timeLimit = time.Minute

func (c *Client) get(ctx context.Context, r request, reply any) error {
	_, err := c.watch(ctx, r, 0, 0, reply)
	return err
}

// watch is get as a blocking query: it answers when the index has passed after,
// or when wait is over.
func (c *Client) watch(ctx context.Context, r request, after uint64, wait time.Duration, reply any) (index uint64, err error) {
	limited, cancel := context.WithTimeout(ctx, wait+timeLimit)
	defer cancel()
	q := &api.QueryOptions{Namespace: c.namespace, Region: c.region, WaitIndex: after, WaitTime: wait}
	if !r.bulky || c.local() { // the api package adds gzip, but Nomad goes by what comes first
		q.Headers = map[string]string{"Accept-Encoding": "identity"}
	}
	meta, err := c.api.Raw().Query(r.path, reply, q.WithContext(limited))
	if err != nil {
		return 0, c.explain(ctx, r, err)
	}
	return meta.LastIndex, nil
}

func (c *Client) put(ctx context.Context, r request, body, reply any) error {
	limited, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	_, err := c.api.Raw().Write(r.path, body, reply, c.writeOptions(limited))
	return c.explain(ctx, r, err)
}

func (c *Client) writeOptions(ctx context.Context) *api.WriteOptions {
	return (&api.WriteOptions{Namespace: c.namespace, Region: c.region}).WithContext(ctx)
}

func jobPath(id string) string { return "/v1/job/" + url.PathEscape(id) }
