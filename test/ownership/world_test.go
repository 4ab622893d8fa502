// Package ownership checks what the waypost command does to config entries, on
// a real Consul and a real Nomad server. No job is ever placed: package
// gateways has the cases that need traffic.
package ownership

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/waypost-mesh/waypost/test/jobs"
	"github.com/waypost-mesh/waypost/test/stack"
	"github.com/waypost-mesh/waypost/test/stack/stacktest"
)

func TestMain(m *testing.M) {
	stack.Seal(stack.Waypost)
	m.Run()
}

// A world is a cluster with no entries, ledger or jobs, which waypost reaches
// through a proxy. Tests take turns with it: there is one ledger and one lock,
// and they compare all that Consul has.
type world struct {
	stacktest.Cluster
	t     *testing.T
	proxy *proxy
}

func newWorld(t *testing.T) *world {
	t.Helper()
	return join(t, stacktest.Shared(t, stack.Options{Engines: stack.NomadServer}))
}

// join empties a cluster that the test or its parent has.
func join(t *testing.T, c stacktest.Cluster) *world {
	t.Helper()
	w := &world{Cluster: c, t: t, proxy: newProxy(t)}
	w.wipe()
	return w
}

// subtest runs test in an emptied world.
func (w *world) subtest(name string, test func(*world)) {
	w.t.Run(name, func(t *testing.T) { test(join(t, w.Cluster)) })
}

func (w *world) must(err error) {
	w.t.Helper()
	stacktest.Must(w.t, err)
}

// result is what a command said, and the writes that it sent.
type result struct {
	stack.Result
	Entries []struct {
		Kind, Name, Action string
		Fields             []struct{ Field, Reason string }
	}
	Lifted      []string
	Diagnostics []finding
	Writes      []write
}

type finding struct {
	Severity, Code, Detail string
	Position               struct {
		File string
		Line int
	}
}

// command prepares waypost. With no nomad binary on PATH it has the agent parse
// the job, which is several times quicker.
func (w *world) command(args ...string) *exec.Cmd {
	cmd := w.Command(w.t.Context(), stack.Binary("waypost"), args...)
	cmd.Env = append(cmd.Env, "PATH=", "CONSUL_HTTP_ADDR="+w.proxy.consul.URL, "NOMAD_ADDR="+w.proxy.nomad.URL)
	return cmd
}

// waypost runs a command with JSON output, and accepts any exit code.
func (w *world) waypost(command string, args ...string) result {
	w.t.Helper()
	before := len(w.proxy.log())
	out, err := stack.Capture(w.command(slices.Concat([]string{command, "-format=json"}, args)...))
	w.must(err)
	r := result{Result: out, Writes: w.proxy.log()[before:]}
	if err := json.Unmarshal([]byte(out.Stdout), &r); err != nil {
		w.t.Fatalf("waypost %s: %v: %v", command, err, out)
	}
	return r
}

func (w *world) exits(code int, r result) result {
	w.t.Helper()
	if r.Code != code {
		w.t.Fatalf("want exit code %d: %v", code, r.Result)
	}
	return r
}

func (w *world) tryRun(jobspec string, flags ...string) result {
	w.t.Helper()
	return w.waypost("run", append(flags, "-detach", jobs.File(w.t, jobspec))...)
}

func (w *world) run(jobspec string, flags ...string) result {
	w.t.Helper()
	return w.exits(0, w.tryRun(jobspec, flags...))
}

func (w *world) plan(jobspec string) result {
	w.t.Helper()
	return w.waypost("plan", jobs.File(w.t, jobspec))
}

// planText returns a plan with changes as a person sees it.
func (w *world) planText(jobspec string, flags ...string) string {
	w.t.Helper()
	out, err := stack.Capture(w.command(slices.Concat([]string{"plan"}, flags, []string{jobs.File(w.t, jobspec)})...))
	w.must(err)
	w.exits(1, result{Result: out})
	return out.Stderr + out.Stdout
}

func (w *world) stop(job string, flags ...string) result {
	w.t.Helper()
	return w.exits(0, w.waypost("stop", append(flags, job)...))
}

// settled checks that a job's plan is empty and that running it writes nothing.
func (w *world) settled(jobspec string) {
	w.t.Helper()
	w.settledFile(jobs.File(w.t, jobspec))
}

func (w *world) settledFile(path string) {
	w.t.Helper()
	w.exits(0, w.waypost("plan", path))
	if r := w.exits(0, w.waypost("run", "-detach", path)); len(r.Writes) > 0 {
		w.t.Fatalf("a repeat wrote %v", r.Writes)
	}
}

// refuses checks that both plan and run fail with a finding, and change nothing.
func (w *world) refuses(jobspec, code string, words ...string) {
	w.t.Helper()
	w.says(w.exits(255, w.plan(jobspec)), code, words...)
	r := w.exits(1, w.tryRun(jobspec))
	w.says(r, code, words...)
	if changes := r.changes(); len(changes) > 0 {
		w.t.Fatalf("a refused run wrote %v", changes)
	}
}

// says returns the command's finding that has the code and all the words.
func (w *world) says(r result, code string, words ...string) finding {
	w.t.Helper()
	for _, f := range r.Diagnostics {
		if f.Code == code && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(f.Detail, word) }) {
			return f
		}
	}
	w.t.Fatalf("want %s with %q: %v", code, words, r.Result)
	return finding{}
}

// changes returns the writes other than those that take and free the lock.
func (r result) changes() []write {
	return slices.DeleteFunc(slices.Clone(r.Writes), func(w write) bool { return w.target == toLock })
}

// order returns the writes to entries, as "PUT kind/name" or "DELETE kind/name".
func (r result) order() []string {
	var order []string
	for _, w := range r.Writes {
		if w.target == toEntry {
			order = append(order, w.String())
		}
	}
	return order
}

// inOrder checks that a command made these writes in this order, among others.
func (w *world) inOrder(r result, writes ...string) {
	w.t.Helper()
	rest := r.order()
	for _, want := range writes {
		i := slices.Index(rest, want)
		if i < 0 {
			w.t.Fatalf("want %q in the order %q, got %q", want, writes, r.order())
		}
		rest = rest[i+1:]
	}
}

// job returns a job with the given HCL in it. Its groups have count 0, so that
// Nomad has nothing left to do once it has the job.
func job(name string, body ...string) string {
	const idle = "group \"idle\" {\ncount = 0\ntask \"none\" {\ndriver = \"raw_exec\"\n}\n}"
	return jobs.Job(name, jobs.Text(strings.Join(body, "\n")), jobs.Text(idle))
}

// provides returns a group that registers a service, with lines for its connect block.
func provides(service string, lines ...string) string {
	return jobs.Backend{Service: service, InGroup: "count = 0", InConnect: strings.Join(lines, "\n")}.HCL()
}

// dials returns a group with upstreams.
func dials(upstreams ...string) string {
	return jobs.Frontend{Service: "caller", InGroup: "count = 0", Upstreams: upstreams}.HCL()
}

func configEntry(kind, name string, lines ...string) string {
	return fmt.Sprintf("config_entry %q %q {\n%s\n}", kind, name, strings.Join(lines, "\n"))
}

// named returns a selector block that picks a service's instances by one tag.
func named(name, service, tag string, lines ...string) string {
	return fmt.Sprintf("selector %q {\nservice = %q\ntags = [%q]\n%s\n}", name, service, tag, strings.Join(lines, "\n"))
}

// folder writes files, given by name, and returns the path of the job among them.
func (w *world) folder(jobspec string, files map[string]string) string {
	w.t.Helper()
	path := jobs.File(w.t, jobspec)
	for name, content := range files {
		w.must(os.WriteFile(filepath.Join(filepath.Dir(path), name), []byte(content), 0o600))
	}
	return path
}
