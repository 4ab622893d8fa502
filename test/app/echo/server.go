// Package echo is a service that says who it is, and a client for it. It
// speaks HTTP/1.1, HTTP/2 without TLS and gRPC on one port.
//
//	HTTP                     gRPC (waypost.test.Echo)
//	/ and any other path     Who            the name
//	/slow?for=20s            Slow("20s")    the name, after that long
//	/stream?silence=6s       Stream("6s")   the name, silence, then "done"
//	/health                                 200, or 503 while failing
//	POST /health?fail=true                  starts failing; false ends it
//	/env                                    the process's Env, as JSON
//
// HTTP replies are lines of text. gRPC messages are google.protobuf.StringValue.
package echo

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// lastLine ends a stream that was not cut.
const lastLine = "done"

// Env is how a process was started.
type Env struct {
	Args []string
	Vars map[string]string
	// ResolvConf is the content of /etc/resolv.conf, empty if there is none.
	ResolvConf string
}

// NewServer returns a server for all three protocols, with no timeouts: those
// under test are the mesh's.
func NewServer(handler http.Handler) *http.Server {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{Handler: handler, Protocols: protocols}
}

// IdleHandler serves only /health and /env.
func IdleHandler() *http.ServeMux {
	var failing atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		if failing.Load() {
			http.Error(w, "failing", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("POST /health", func(w http.ResponseWriter, r *http.Request) {
		fail, err := strconv.ParseBool(r.FormValue("fail"))
		if err != nil {
			http.Error(w, "fail: "+err.Error(), http.StatusBadRequest)
			return
		}
		failing.Store(fail)
	})
	mux.HandleFunc("GET /env", serveEnv)
	return mux
}

func serveEnv(w http.ResponseWriter, _ *http.Request) {
	resolvConf, _ := os.ReadFile("/etc/resolv.conf")
	env := Env{Args: os.Args[1:], Vars: map[string]string{}, ResolvConf: string(resolvConf)}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		env.Vars[name] = value
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(env) // fails only if the client has left
}

// Handler serves the whole service under the given name.
func Handler(name string) *http.ServeMux {
	mux := IdleHandler()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, name) })
	mux.HandleFunc("POST "+grpcPrefix+"Who", serveGRPC(func(_ *http.Request, _ string, send func(string)) error {
		send(name)
		return nil
	}))

	slow := func(r *http.Request, duration string, send func(string)) error {
		return pause(r, duration, func() {}, func() { send(name) })
	}
	mux.HandleFunc("/slow", serveText("for", slow))
	mux.HandleFunc("POST "+grpcPrefix+"Slow", serveGRPC(slow))

	stream := func(r *http.Request, duration string, send func(string)) error {
		return pause(r, duration, func() { send(name) }, func() { send(lastLine) })
	}
	mux.HandleFunc("/stream", serveText("silence", stream))
	mux.HandleFunc("POST "+grpcPrefix+"Stream", serveGRPC(stream))
	return mux
}

// A method answers in either protocol. Each send reaches the client at once.
// It may fail only for a bad argument, before it has sent anything.
type method func(r *http.Request, argument string, send func(string)) error

func pause(r *http.Request, duration string, before, after func()) error {
	d, err := time.ParseDuration(duration)
	if err != nil {
		return err
	}
	before()
	select {
	case <-time.After(d):
		after()
	case <-r.Context().Done():
	}
	return nil
}

func serveText(parameter string, m method) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := m(r, r.FormValue(parameter), func(line string) { sendNow(w, []byte(line+"\n")) })
		if err != nil {
			http.Error(w, parameter+": "+err.Error(), http.StatusBadRequest)
		}
	}
}

// sendNow ignores errors, which mean that the client has left.
func sendNow(w http.ResponseWriter, data []byte) {
	_, _ = w.Write(data)
	_ = http.NewResponseController(w).Flush()
}
