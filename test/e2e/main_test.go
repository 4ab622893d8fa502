// Package e2e drives the waypost binary, as a user would, against real Nomad,
// Consul and Envoy.
//
// Tests that need no allocation run first, one at a time, on a cluster without
// a Nomad client. Those that send traffic then share a full one, in parallel.
package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/waypost-mesh/waypost/test/app/native"
	"github.com/waypost-mesh/waypost/test/jobs"
	"github.com/waypost-mesh/waypost/test/stack"
	"github.com/waypost-mesh/waypost/test/stack/stacktest"
)

func TestMain(m *testing.M) {
	stack.Seal(stack.Waypost)
	stacktest.Parallel(16) // see turns
	m.Run()
}

var (
	must   = stacktest.Must
	says   = stacktest.Says
	omits  = stacktest.Omits
	tagged = native.Tagged
)

// A cluster is seen through a shell, which may have variables and input of its own.
type cluster struct {
	stacktest.Cluster
	env   []string
	stdin string
}

// servers returns a cluster where jobs register and never run.
func servers(t *testing.T) cluster {
	t.Helper()
	return cluster{Cluster: stacktest.Shared(t, stack.Options{Engines: stack.NomadServer})}
}

// full returns a cluster that carries traffic.
func full(t *testing.T) cluster {
	t.Helper()
	return cluster{Cluster: stacktest.Shared(t, stack.Options{DurableConsul: true})}
}

// turns bounds how many tests start allocations at once.
var turns = make(chan struct{}, 5)

// mesh is full for a test that runs in parallel.
func mesh(t *testing.T) cluster {
	t.Helper()
	t.Parallel()
	turns <- struct{}{}
	t.Cleanup(func() { <-turns })
	return full(t)
}

func (c cluster) with(env ...string) cluster {
	c.env = append(c.env[:len(c.env):len(c.env)], env...)
	return c
}

func (c cluster) piping(stdin string) cluster {
	c.stdin = stdin
	return c
}

// try runs a program. Unlike the methods that take a test, it suits any goroutine.
func (c cluster) try(name string, args ...string) (stack.Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*stack.Patience)
	defer cancel()
	cmd := c.Command(ctx, name, args...)
	cmd.Env, cmd.Stdin = append(cmd.Env, c.env...), strings.NewReader(c.stdin)
	return stack.Capture(cmd)
}

// exits runs a program, which has to end with the given code.
func (c cluster) exits(t *testing.T, code int, name string, args ...string) stack.Result {
	t.Helper()
	result, err := c.try(name, args...)
	must(t, err)
	if result.Code != code {
		t.Fatalf("%s %s: want exit code %d, got %v", name, strings.Join(args, " "), code, result)
	}
	return result
}

func (c cluster) waypost(t *testing.T, code int, args ...string) stack.Result {
	t.Helper()
	return c.exits(t, code, "waypost", args...)
}

// run deploys a jobspec, and has the job purged when the test ends.
func (c cluster) run(t *testing.T, id, jobspec string, flags ...string) stack.Result {
	t.Helper()
	c.purgeLater(t, id)
	return c.waypost(t, 0, append(append([]string{"run"}, flags...), jobs.File(t, jobspec))...)
}

func (c cluster) purgeLater(t *testing.T, id string) {
	t.Cleanup(func() {
		// It may be gone already. The second stop releases what the first left to running allocations.
		_, _ = c.try("waypost", "stop", "-detach", "-purge", id)
		_, _ = c.try("waypost", "stop", "-detach", id)
	})
}

func (c cluster) writeEntry(t *testing.T, kind, name, body string) {
	t.Helper()
	c.piping(fmt.Sprintf("Kind = %q\nName = %q\n%s", kind, name, body)).exits(t, 0, "consul", "config", "write", "-")
}

// entriesOf returns the entries of a service and of its virtual names.
func (c cluster) entriesOf(t *testing.T, service string) map[string]string {
	t.Helper()
	entries := map[string]string{}
	for id, text := range c.Entries(t) {
		if _, name, _ := strings.Cut(id, "/"); name == service || strings.HasPrefix(name, "wp-"+service+"-") {
			entries[id] = text
		}
	}
	return entries
}

// caller returns a job of one frontend. The job, its group and its service all have the name.
func caller(name string, upstreams ...string) string {
	return jobs.Job(name, jobs.Frontend{Service: name, Upstreams: upstreams})
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v:\n%s", err, text)
	}
	return value
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// at returns how a diagnostic names the first line of a job file that has the text.
func at(t *testing.T, jobspec, text string) string {
	t.Helper()
	before, _, found := strings.Cut(jobspec, text)
	if !found {
		t.Fatalf("no %q in:\n%s", text, jobspec)
	}
	return fmt.Sprintf("job.nomad.hcl line %d\n", 1+strings.Count(before, "\n"))
}
