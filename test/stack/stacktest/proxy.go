package stacktest

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
)

// Between returns the URL of a proxy to one of the test's agents. It answers
// with the status that hook returns, or passes the request on if that is zero.
func Between(t testing.TB, agent string, hook func(*http.Request) int) string {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: agent})
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status := hook(r); status != 0 {
			http.Error(w, "injected fault", status)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// VacantURL returns a loopback address at which nothing listens.
func VacantURL(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	defer listener.Close()
	return "http://" + listener.Addr().String()
}
