package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/waypost-mesh/waypost/test/stack"
)

const jobID = "frontend"

// These reach each of a service's backends in two environments.
const (
	protocol  = `config_entry "service-defaults" "backend" { Protocol = "http" }`
	selection = `destination_name = "backend"
                tags = ["registry-${floor(upstreams.value / 2)}", ["env-prod", "env-ote"][upstreams.value % 2]]`
)

// jobspec is a format that takes a job's entries and what each upstream leads to.
const jobspec = `
variable "selectors" { type = number }

job "` + jobID + `" {
  %s

  group "frontend" {
    network { mode = "bridge" }
    service {
      name = "frontend"
      connect {
        sidecar_service {
          proxy {
            dynamic "upstreams" {
              for_each = flatten([for tens in range(var.selectors / 10) : range(10 * tens, 10 * tens + 10)])
              content {
                %s
                local_bind_port = 10000 + upstreams.value
              }
            }
          }
        }
      }
    }
    task "app" {
      driver = "docker"
      config { image = "` + stack.AppImage + `" }
    }
  }
}`

// A deployment is what was measured of one `waypost run -detach`.
type deployment struct {
	took    time.Duration
	memory  float64 // peak resident MB of waypost or of Nomad's parser, whichever is more
	entries entries
}

// consulPhase times a part of a deployment. It takes a run of its own, since the proxy
// that sees the phase begin and end also slows the run down.
func (b bench) consulPhase(ctx context.Context, n int) (time.Duration, error) {
	var clock phaseClock
	nomad := httptest.NewServer(&clock)
	defer nomad.Close()
	if _, err := b.waypost(ctx, n, "NOMAD_ADDR="+nomad.URL); err != nil {
		return 0, err
	}
	return clock.phase()
}

// waypost deploys a job with n selectors to an empty cluster, and empties that again.
func (b bench) waypost(ctx context.Context, n int, env ...string) (d deployment, err error) {
	cmd := b.Command(ctx, "waypost", "run", "-detach", "-var", fmt.Sprint("selectors=", n), "-")
	cmd.Env, cmd.Stdin = append(cmd.Env, env...), strings.NewReader(fmt.Sprintf(jobspec, protocol, selection))
	d.took, err = timed(cmd)
	if err != nil {
		return d, err
	}
	d.memory = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	d.entries, err = b.read()
	if err != nil {
		return d, err
	}
	if got, want := d.entries.count(), 2*n+2; got != want {
		return d, fmt.Errorf("waypost wrote %d entries, not %d", got, want)
	}
	if _, _, err := b.Nomad.Jobs().Deregister(jobID, true, nil); err != nil {
		return d, err
	}
	if _, err := b.Consul.KV().DeleteTree("waypost/", nil); err != nil {
		return d, err
	}
	return d, b.remove(ctx, d.entries)
}

// phaseClock is a proxy for Nomad that notes when the dry run ends and when the
// job is submitted. All of Waypost's writes to entries lie between the two.
type phaseClock struct {
	mu                 sync.Mutex
	planned, submitted time.Time
}

var toNomad = httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: stack.NomadAddr})

func (c *phaseClock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	arrived := time.Now()
	toNomad.ServeHTTP(w, r)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case strings.HasSuffix(r.URL.Path, "/plan"):
		c.planned = time.Now()
	case r.URL.Path == "/v1/jobs" && r.Method != http.MethodGet:
		c.submitted = arrived
	}
}

func (c *phaseClock) phase() (time.Duration, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.planned.IsZero() || !c.submitted.After(c.planned) {
		return 0, fmt.Errorf("saw no dry run and then a submission, but %v and %v", c.planned, c.submitted)
	}
	return c.submitted.Sub(c.planned), nil
}
