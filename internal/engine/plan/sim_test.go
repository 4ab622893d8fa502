package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/mesh/declaration"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
)

// failer is what *testing.T and *rapid.T have in common.
type failer interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// sim carries out plans in memory. Like Consul it takes one write at a time,
// and fails the test if one breaks a dependency. That those are the ones that Consul
// checks is proved against the real one, in test/ownership.
type sim struct {
	t       failer
	entries map[entry.ID]entry.Entry
	kv      map[string][]byte
	extra   Snapshot // all but Entries and Ledger

	budget int // writes until the process dies; negative for no end
	log    []string

	backwards bool // make each wave's writes in the opposite order, which must do as well

	sampled int // plans for which a sample of the callers was enough

	cutOff map[string]bool // jobs whose last command died
}

func newSim(t failer, entries ...string) *sim {
	s := &sim{t: t, entries: map[entry.ID]entry.Entry{}, kv: map[string][]byte{}, extra: Snapshot{Version: "1.14.11"}, budget: -1, cutOff: map[string]bool{}}
	for _, text := range entries {
		s.put(text)
	}
	return s
}

func resolverOf(name string) entry.ID   { return spellings{}.resolverOf(name) }
func routerOf(name string) entry.ID     { return spellings{}.routerOf(name) }
func intentionsOf(name string) entry.ID { return spellings{}.intentionsOf(name) }

func parseEntry(t failer, text string) entry.Entry {
	t.Helper()
	e, found := entry.Declare(json.RawMessage(text), nil)
	if found.HasErrors() {
		t.Fatalf("%s: %v", text, found)
	}
	return e
}

// put overwrites an entry, as another tool would.
func (s *sim) put(text string) {
	e := parseEntry(s.t, text)
	s.entries[e.ID] = e
}

// edit changes one field, as a careful operator would.
func (s *sim) edit(id entry.ID, path entry.Path, value entry.Value) {
	e, ok := s.entries[id]
	if !ok {
		e = entry.New(id)
	}
	s.entries[id] = e.With(entry.Fields{path: value})
	if s.entries[id].Hollow() {
		delete(s.entries, id)
	}
}

func (s *sim) state() state {
	all := state{}
	for id, e := range s.entries {
		all[id] = fieldsOf(e)
	}
	return all
}

func (s *sim) records() []ledger.Record {
	s.t.Helper()
	records, unreadable := ledger.Decode(s.kv)
	if len(unreadable) > 0 {
		s.t.Fatalf("%v", unreadable)
	}
	return records
}

func owner(job string) ledger.Owner {
	return ledger.Owner{Cluster: "c1", Region: "global", Namespace: "default", Job: job}
}

func (s *sim) request(job, declared string) Request {
	s.t.Helper()
	d, found := declaration.Decode(declared)
	if found.HasErrors() {
		s.t.Fatalf("%s: %v", declared, found)
	}
	return Request{Owner: owner(job), Declaration: d, Stage: Registered}
}

func stopped(job string) Request { return Request{Owner: owner(job), Stage: Stopped} }

// plan plans from the snapshot of the request, and checks that the
// whole would have given the same writes.
func (s *sim) plan(req Request) Plan {
	s.t.Helper()
	var index Index
	index.SetLedger(s.records())
	for id, e := range s.entries {
		index.SetEntry(id, &e)
	}
	part := index.Select(req, s.extra.Allocations)
	part.Registered, part.Callers, part.DefaultAllow = s.extra.Registered, s.extra.Callers, s.extra.DefaultAllow
	part.Version, part.Hidden, part.Backends, part.Now = s.extra.Version, s.extra.Hidden, s.extra.Backends, s.extra.Now
	whole := s.extra
	whole.Entries, whole.Ledger = slices.Collect(maps.Values(s.entries)), s.records()

	p, full := Make(req, part), Make(req, whole)
	if diff := cmp.Diff(full.Waves, p.Waves); diff != "" || p.Found.HasErrors() != full.Found.HasErrors() {
		s.t.Fatalf("the selected part gives another plan than the whole:\n%s\n%v\n%v", diff, full.Found, p.Found)
	}

	req.Narrow = true
	if sample := index.Select(req, s.extra.Allocations); sample.Sampled() {
		part.Entries, part.Ledger, part.samples = sample.Entries, sample.Ledger, sample.samples
		s.sampled += s.wantSamePlan(p, Make(req, part))
	}
	if !req.NeedsListing() {
		named := s.selectByName(req)
		part.Entries, part.Ledger, part.samples, part.Unlisted = named.Entries, named.Ledger, named.samples, true
		s.wantSamePlan(p, Make(req, part))
	}
	return p
}

// selectByName returns a snapshot without the entries that only a listing would show.
func (s *sim) selectByName(req Request) Snapshot {
	var index Index
	index.SetLedger(s.records())
	for read, n := (nameSet{wildcard: true}), -1; ; {
		snap := index.Select(req, s.extra.Allocations)
		if len(read) == n {
			return snap
		}
		n = len(read)
		read.add(snap.Names...)
		for id, e := range s.entries {
			if read.has(id.Name) || !slices.Contains(UnlistedKinds, id.Kind) || slices.ContainsFunc(snap.Names, Universal) {
				index.SetEntry(id, &e)
			}
		}
	}
}

// wantSamePlan checks that a plan from a narrow snapshot is the one from the whole, unless
// it asks for that. It returns how many plans it has compared.
func (s *sim) wantSamePlan(all, sampled Plan) int {
	s.t.Helper()
	if sampled.NeedsWhole {
		return 0
	}
	outcome := func(p Plan) string {
		var codes []string // a reason may name another of several callers
		for _, d := range p.Found {
			codes = append(codes, d.ID)
		}
		text, _ := json.MarshalIndent([]any{p.Waves, p.Changes, p.RecordsBefore, p.RecordsAfter, p.NeedsCleanUp, codes}, "", " ")
		return string(text)
	}
	if want, got := outcome(all), outcome(sampled); want != got {
		s.t.Fatalf("a narrow snapshot gives another plan than the whole:\n%s", cmp.Diff(want, got))
	}
	return 1
}

func (s *sim) spend() bool {
	if s.budget == 0 {
		return false
	}
	s.budget--
	return true
}

func (s *sim) store(records []ledger.Record) {
	for _, r := range records {
		if !s.spend() {
			return
		}
		delete(s.kv, ledger.Key(r.Owner))
		if !r.Empty() {
			for _, pair := range ledger.Encode(r) {
				s.kv[pair.Key] = pair.Value
			}
		}
	}
}

func (s *sim) write(c Change) {
	s.t.Helper()
	var live *entry.Entry
	for id, e := range s.entries {
		if id == c.ID() {
			live = &e
		} else if id.Same(c.ID()) {
			s.t.Fatalf("a write to %s would replace %s", c.ID(), id)
		}
	}
	next, err := c.Apply(live)
	if err != nil {
		s.t.Fatalf("%s: %v", c.ID(), err)
	}
	delete(s.entries, c.ID())
	if next != nil {
		s.entries[c.ID()] = *next
	}
	s.log = append(s.log, fmt.Sprintf("%s %s", c.Action, c.ID()))
	if why := s.broken(); why != "" {
		s.t.Fatalf("Consul would refuse the last of these writes: %s\n%s", why, strings.Join(s.log, "\n"))
	}
}

func (s *sim) broken() string {
	spelt := spellings{}
	spelt.add(slices.Collect(maps.Keys(s.entries))...)
	g := graph{spellings: spelt}.with(s.state())
	for _, dependencies := range g.dependencies {
		for _, t := range dependencies {
			if why := g.broken(t); why != "" {
				return why
			}
		}
	}
	return ""
}

// try plans a request and carries it out, unless it has errors.
func (s *sim) try(req Request) Plan {
	s.t.Helper()
	s.t.Logf("%s", describe(req))
	p := s.plan(req)
	s.log = nil
	s.store(p.RecordsBefore)
	for _, wave := range p.Waves {
		wave = slices.Clone(wave)
		if s.backwards {
			slices.Reverse(wave)
		}
		for _, c := range wave {
			if s.spend() {
				s.write(c)
			}
		}
	}
	s.store(p.RecordsAfter)
	s.t.Logf("    wrote %q, refused %t, died %t", s.log, p.Found.HasErrors(), s.budget == 0)
	if s.budget == 0 {
		s.cutOff[req.Owner.Job] = true
	} else if !p.Found.HasErrors() {
		delete(s.cutOff, req.Owner.Job)
	}
	return p
}

// cutOffAfter is try for a command that dies after some writes.
func (s *sim) cutOffAfter(writes int, req Request) Plan {
	s.t.Helper()
	s.budget = writes
	defer func() { s.budget = -1 }()
	return s.try(req)
}

func describe(req Request) string {
	if req.Stage == Stopped {
		return "stop " + req.Owner.Job
	}
	return fmt.Sprintf("run %s %s, adopt %t, old allocations %t", req.Owner.Job, req.Declaration.Encode(), req.Adopt, req.InUse != nil)
}

// do is try for a request that must go through, and leave nothing to do.
func (s *sim) do(req Request) Plan {
	s.t.Helper()
	p := s.try(req)
	if p.Found.HasErrors() {
		s.t.Fatalf("job %s: %v", req.Owner.Job, p.Found)
	}
	s.wantUpToDate(req)
	return p
}

// wantUpToDate checks that a repeat does nothing. While another job's command is
// unfinished, a repeat may find that it can now complete a part of that.
func (s *sim) wantUpToDate(req Request) {
	s.t.Helper()
	if len(s.cutOff) > 0 {
		return
	}
	if again := s.plan(req); !again.Empty() || again.Found.HasErrors() {
		s.t.Fatalf("job %s: a repeat is not empty: %+v\n%+v\n%v", req.Owner.Job, again.Waves, again.RecordsAfter, again.Found)
	}
}

// command plays a whole run or stop, and reports whether it went through. A
// stop has to, unless another job's command is unfinished.
func (s *sim) command(req Request) (ok bool) {
	s.t.Helper()
	p := s.try(req)
	switch refused := p.Found.HasErrors(); {
	case refused && req.Stage == Stopped && !s.othersCutOff(req):
		s.t.Fatalf("a stop is refused: %v", p.Found)
	case refused:
		return false
	case p.NeedsCleanUp && req.Stage != Stopped:
		s.do(req) // the clean-up after a deployment
	default:
		s.wantUpToDate(req)
	}
	return true
}

func (s *sim) othersCutOff(req Request) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s.cutOff)), func(job string) bool { return job != req.Owner.Job })
}

// stopAll stops every job. As in a sync, one that is held up is tried again
// after the others, for as long as any gets through.
func (s *sim) stopAll() {
	s.t.Helper()
	for waiting := s.records(); len(waiting) > 0; {
		n := len(waiting)
		waiting = slices.DeleteFunc(waiting, func(r ledger.Record) bool { return s.command(stopped(r.Owner.Job)) })
		if len(waiting) == n {
			s.t.Fatalf("%d jobs hold each other up", n)
		}
	}
}

func (s *sim) run(job, declared string) Plan {
	s.t.Helper()
	return s.do(s.request(job, declared))
}

func (s *sim) adopt(job, declared string) Plan {
	s.t.Helper()
	req := s.request(job, declared)
	req.Adopt = true
	return s.do(req)
}

func (s *sim) stop(job string) Plan {
	s.t.Helper()
	return s.do(stopped(job))
}

// refuse checks that a declaration gets the error, with all the words, and no writes.
func (s *sim) refuse(job, declared string, code diag.Code, words ...string) {
	s.t.Helper()
	p := s.plan(s.request(job, declared))
	s.wantFinding(p, code, words...)
	if !p.Found.HasErrors() || !p.Empty() {
		s.t.Fatalf("want an error and no writes, got %v and %v", p.Found, p.Waves)
	}
}

func (s *sim) wantFinding(p Plan, code diag.Code, words ...string) {
	s.t.Helper()
	for _, d := range p.Found {
		if d.Code == code && !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(d.Detail, w) }) {
			return
		}
	}
	s.t.Fatalf("want %s with %q, got %+v", code.ID, words, []diag.Diagnostic(p.Found))
}

func (s *sim) wantQuiet(p Plan) {
	s.t.Helper()
	if len(p.Found) > 0 {
		s.t.Fatalf("want no findings, got %+v", []diag.Diagnostic(p.Found))
	}
}

func (s *sim) wantField(id entry.ID, path entry.Path, want entry.Value) {
	s.t.Helper()
	if got := s.state()[id][path]; got != want {
		s.t.Fatalf("%s is %s, want %s", ledger.FieldOf(id, path), show(got), show(want))
	}
}

// wantRestored checks that the entries are as in start, and the ledger empty.
func (s *sim) wantRestored(start state) {
	s.t.Helper()
	if diff := cmp.Diff(start, s.state()); diff != "" {
		s.t.Fatalf("entries are not as they were (-start +now):\n%s\nledger: %s", diff, s.kv)
	}
	if len(s.kv) > 0 {
		s.t.Fatalf("the ledger is not empty: %s", s.kv)
	}
}
