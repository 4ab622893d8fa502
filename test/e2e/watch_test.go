package e2e

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"sync"
	"testing"

	"github.com/waypost-mesh/waypost/test/stack"
)

// readOnly matches the requests that change nothing, though some are no GET.
var readOnly = regexp.MustCompile(`^GET |^(PUT|POST) /v1/(job/[^/]+/plan|jobs/parse|internal/acl/authorize)$`)

// spyOn returns the URL of a proxy that shows each request to see before the
// agent gets it.
func spyOn(t *testing.T, agent string, see func(*http.Request)) string {
	t.Helper()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: agent})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		see(r)
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// watched returns c with both agents behind proxies, and a function that
// returns the requests to write since its last call.
func (c cluster) watched(t *testing.T) (cluster, func() []string) {
	t.Helper()
	var mu sync.Mutex
	var writes []string
	note := func(r *http.Request) {
		if request := r.Method + " " + r.URL.Path; !readOnly.MatchString(request) {
			mu.Lock()
			defer mu.Unlock()
			writes = append(writes, request)
		}
	}
	return c.with("CONSUL_HTTP_ADDR="+spyOn(t, stack.ConsulAddr, note), "NOMAD_ADDR="+spyOn(t, stack.NomadAddr, note)), func() []string {
		mu.Lock()
		defer mu.Unlock()
		seen := writes
		writes = nil
		return seen
	}
}

// vacantURL returns an address at which nothing listens.
func vacantURL(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return "http://" + listener.Addr().String()
}

// submissions returns c with a proxy before Nomad, and the body of each job that
// is registered through it.
func (c cluster) submissions(t *testing.T) (cluster, <-chan string) {
	t.Helper()
	bodies := make(chan string, 16)
	proxy := spyOn(t, stack.NomadAddr, func(r *http.Request) {
		if r.Method == http.MethodPut && r.URL.Path == "/v1/jobs" {
			body, _ := io.ReadAll(r.Body) // Nomad refuses one that is cut short
			r.Body = io.NopCloser(bytes.NewReader(body))
			bodies <- string(body)
		}
	})
	return c.with("NOMAD_ADDR=" + proxy), bodies
}
