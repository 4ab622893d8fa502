package echo_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/waypost-mesh/waypost/test/app/echo"
)

func serve(t *testing.T, handler http.Handler) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := echo.NewServer(handler)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return listener.Addr().String()
}

func TestCalls(t *testing.T) {
	const delay = 20 * time.Millisecond
	addr := serve(t, echo.Handler("größe"))
	// This one is cut off as soon as it falls silent, as by a proxy.
	impatient := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), delay)
		defer cancel()
		echo.Handler("cut").ServeHTTP(w, r.WithContext(ctx))
	}))
	for _, protocol := range []echo.Protocol{echo.HTTP, echo.HTTP2, echo.GRPC} {
		t.Run(string(protocol), func(t *testing.T) {
			client := echo.Client{Addr: addr, Protocol: protocol}
			if err := client.Expect(t.Context(), "größe"); err != nil {
				t.Error(err)
			}
			if client.Expect(t.Context(), "other") == nil {
				t.Error("Expect accepted the wrong name")
			}
			for what, call := range map[string]func(context.Context, time.Duration) (string, error){"Slow": client.Slow, "Stream": client.Stream} {
				start := time.Now()
				if name, err := call(t.Context(), delay); name != "größe" || err != nil || time.Since(start) < delay {
					t.Errorf("%s gave %q, %v after %v", what, name, err, time.Since(start))
				}
			}
			client.Addr = impatient
			if name, err := client.Stream(t.Context(), time.Hour); name != "cut" || err == nil {
				t.Errorf("a cut stream gave %q, %v, want its name and an error", name, err)
			}
		})
	}
}

func TestHealthCanBeSwitched(t *testing.T) {
	client := echo.Client{Addr: serve(t, echo.IdleHandler())}
	for _, failing := range []bool{true, false} {
		if err := client.SetFailing(t.Context(), failing); err != nil {
			t.Fatal(err)
		}
		_, err := client.Get(t.Context(), "/health")
		status, _ := errors.AsType[*echo.StatusError](err)
		if failing && (status == nil || status.Code != http.StatusServiceUnavailable) || !failing && err != nil {
			t.Errorf("failing = %t, but /health gave %v", failing, err)
		}
	}
}
