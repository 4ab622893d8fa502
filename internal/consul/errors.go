package consul

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/waypost-mesh/waypost/internal/diag"
)

var (
	codeUnreachable = diag.Define("WP701", "Cannot reach Consul")
	codeDenied      = diag.Define("WP702", "Missing Consul ACL right")
)

// RefusedError is Consul's answer that it will not do something.
type RefusedError struct {
	Doing  string
	Status int
	Reason string
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("%s: Consul refused: %s", e.Doing, e.Reason)
}

// Refusal returns Consul's reason, if err is its refusal.
func Refusal(err error) (reason string, refused bool) {
	if e, ok := errors.AsType[*RefusedError](err); ok {
		return e.Reason, true
	}
	return "", false
}

// Declined reports whether err is Consul's word that a request had no effect.
// After any other error, a write may have got through.
func Declined(err error) bool {
	_, refused := Refusal(err)
	finding, _ := errors.AsType[diag.Diagnostic](err)
	return refused || finding.Code == codeDenied
}

// patience is how long a request is retried. It outlasts a leader election.
const patience = 30 * time.Second

// passing matches the errors with status 500 that are not refusals. Consul uses
// that status for an entry that fails validation, too, and no retry helps there.
var passing = regexp.MustCompile(`(?i)no cluster leader|leadership lost|not the leader|leadership transfer|not ready (to serve|for) consistent|` +
	`no known consul servers|rpc error.*(EOF|connection (refused|reset)|broken pipe|shut ?down|stream closed|i/o (timeout|deadline)|failed to get conn)|raft is already shutdown`)

// call runs a request, again if it fails for a passing reason, and explains the
// failure. Every request in this package is safe to repeat.
func (c *Client) call(ctx context.Context, doing string, request func() error) error {
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := request()
		status, answered := errors.AsType[api.StatusError](err)
		if err == nil || answered {
			c.reached.Store(true)
		}
		if err == nil {
			return nil
		}
		_, lost := errors.AsType[*url.Error](err)
		retry := lost && c.reached.Load() ||
			status.Code == http.StatusTooManyRequests || status.Code == http.StatusServiceUnavailable ||
			status.Code == http.StatusInternalServerError && passing.MatchString(status.Body)
		if ctx.Err() != nil {
			return fmt.Errorf("%s: %w", doing, context.Cause(ctx))
		}
		if !retry || time.Now().After(deadline) {
			return c.explain(doing, err, retry)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (c *Client) explain(doing string, err error, retried bool) error {
	if lost, ok := errors.AsType[*url.Error](err); ok {
		return codeUnreachable.Errorf("No answer from %s while %s: %v. Check that the agent runs, and CONSUL_HTTP_ADDR and the CONSUL_* TLS variables.", c.Address(), doing, lost.Err)
	}
	status, ok := errors.AsType[api.StatusError](err)
	switch reason := strings.TrimSuffix(strings.TrimSpace(status.Body), "."); {
	case !ok:
		return fmt.Errorf("%s: %w", doing, err)
	case retried:
		return codeUnreachable.Errorf("Consul at %s kept failing while %s: %s. Check that its servers have a leader, and try again.", c.Address(), doing, reason)
	case status.Code == http.StatusForbidden:
		return codeDenied.Errorf("Consul refused %s: %s. Set CONSUL_HTTP_TOKEN to a token with that right.", doing, reason)
	default:
		return &RefusedError{Doing: doing, Status: status.Code, Reason: reason}
	}
}
