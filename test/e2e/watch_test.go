package e2e

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"sync"
	"testing"

	"github.com/waypost-mesh/waypost/test/stack"
	"github.com/waypost-mesh/waypost/test/stack/stacktest"
)

// readOnly matches the requests that change nothing, though some are no GET.
var readOnly = regexp.MustCompile(`^GET |^(PUT|POST) /v1/(job/[^/]+/plan|jobs/parse|internal/acl/authorize)$`)

// watched returns c with both agents behind proxies, and a function that
// returns the requests to write since its last call.
func (c cluster) watched(t *testing.T) (cluster, func() []string) {
	t.Helper()
	var mu sync.Mutex
	var writes []string
	note := func(r *http.Request) int {
		if request := r.Method + " " + r.URL.Path; !readOnly.MatchString(request) {
			mu.Lock()
			defer mu.Unlock()
			writes = append(writes, request)
		}
		return 0
	}
	return c.with("CONSUL_HTTP_ADDR="+stacktest.Between(t, stack.ConsulAddr, note), "NOMAD_ADDR="+stacktest.Between(t, stack.NomadAddr, note)), func() []string {
		mu.Lock()
		defer mu.Unlock()
		seen := writes
		writes = nil
		return seen
	}
}

// submissions returns c with a proxy before Nomad, and the body of each job that
// is registered through it.
func (c cluster) submissions(t *testing.T) (cluster, <-chan string) {
	t.Helper()
	bodies := make(chan string, 16)
	proxy := stacktest.Between(t, stack.NomadAddr, func(r *http.Request) int {
		if r.Method == http.MethodPut && r.URL.Path == "/v1/jobs" {
			body, _ := io.ReadAll(r.Body) // Nomad refuses one that is cut short
			r.Body = io.NopCloser(bytes.NewReader(body))
			bodies <- string(body)
		}
		return 0
	})
	return c.with("NOMAD_ADDR=" + proxy), bodies
}
