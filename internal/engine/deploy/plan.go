package deploy

import (
	"context"
	"maps"
	"slices"

	"github.com/waypost-mesh/waypost/internal/client/nomad"
	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/ledger"
	"github.com/waypost-mesh/waypost/internal/engine/lint"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
	"github.com/waypost-mesh/waypost/internal/engine/snapshot"
	"github.com/waypost-mesh/waypost/internal/mesh/declaration"
)

var codeNoController = diag.Define("WP738", "Nothing follows the nodes")

// Preview is what running a job would do.
type Preview struct {
	Entries []plan.Change `json:"entries"`
	Lifted  []string      `json:"lifted,omitempty"` // entries that are briefly away
	Ledger  bool          `json:"ledger_changes"`

	Selectors    []lint.Match       `json:"selectors"`
	PortMoves    []lint.PortMove    `json:"port_moves,omitempty"`
	Replacements []lint.Replacement `json:"replacements,omitempty"`

	Nomad *nomad.Plan `json:"nomad"`

	plan plan.Plan
}

// Pending reports whether running the job would change anything.
func (p Preview) Pending() bool { return len(p.Entries) > 0 || p.Ledger || !p.Nomad.Idle() }

// Plan says what [Deployer.Run] would do by the time that the deployment is
// over, and writes nothing.
func (d *Deployer) Plan(ctx context.Context, s nomad.Submission, adopt bool) (Preview, error) {
	sub, err := d.prepare(ctx, s, adopt, snapshot.ToRead)
	if err != nil {
		return Preview{}, err
	}
	return d.planPrepared(ctx, sub)
}

func (d *Deployer) planPrepared(ctx context.Context, sub submission) (Preview, error) {
	s := sub.Submission
	preview := Preview{Entries: []plan.Change{}, Selectors: []lint.Match{}, Nomad: sub.dryRun}
	if !sub.registered.Stopped() {
		preview.PortMoves, _ = lint.PortMoves(sub.registered.Job, s.Job, d.nomad.Namespace())
		preview.Replacements = lint.Replacements(sub.registered.Job, s.Job, sub.dryRun.Replaced())
	}

	_, sub.routed = d.servicesToRoute(ctx, sub, snapshot.ToRead)
	if declaration.Declares(s.Job) || everDeclared(sub.registered.State) || len(sub.routed) > 0 {
		inUse := sub.registered.NamesInUse()
		if sub.dryRun.NewVersion() && sub.registered.Hidden == nil { // the running allocations will be gone by then
			inUse = snapshot.NamesOf(nomad.Fallback(sub.registered.Versions))
		}
		p, matches, err := d.preview(ctx, &sub, inUse)
		if err != nil {
			return Preview{}, err
		}
		preview.Entries, preview.Ledger = append(preview.Entries, p.Changes...), p.ChangesLedger()
		preview.plan, preview.Selectors = p, append(preview.Selectors, matches...)
		for _, id := range p.Lifted {
			preview.Lifted = append(preview.Lifted, id.String())
		}
	}
	d.observer.Found(unplaced(nomad.Unplaced(sub.dryRun.FailedTGAllocs)))
	return preview, d.checkCalls(ctx, sub)
}

// preview plans a submission without the lock, and shows and keeps its warnings. inUse are
// the names to retain.
func (d *Deployer) preview(ctx context.Context, sub *submission, inUse map[string]bool) (plan.Plan, []lint.Match, error) {
	if err := d.reader.Refresh(ctx, d.ref(sub.ID())); err != nil {
		return plan.Plan{}, nil, err
	}
	req, err := d.request(*sub)
	if err != nil {
		return plan.Plan{}, nil, err
	}
	req.InUse, req.Narrow = inUse, true
	p, err := d.reader.Preview(ctx, req, snapshot.ToRead)
	if err != nil {
		return plan.Plan{}, nil, err
	}
	matches, warnings, err := d.reader.Lint(ctx, req, p)
	if err != nil {
		return plan.Plan{}, nil, err
	}
	unfollowed, err := d.warnOfNoController(ctx, req.Declaration, p)
	d.observer.Found(append(warnings, unfollowed...))
	sub.warnings.Add(warnings...)
	return p, matches, err
}

// warnOfNoController warns of selectors that differ between allocations and of live
// filters, if nothing would follow the nodes or the tags.
func (d *Deployer) warnOfNoController(ctx context.Context, declared declaration.Declaration, p plan.Plan) (found diag.List, err error) {
	if len(p.Values) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(p.Values)))
		found.Add(codeNoController.Warnf("The job selects per allocation, and no controller is active. After a node joins or changes, or `nomad job scale`, " +
			"calls from the new allocations fail until someone runs `waypost sync`. Start `waypost controller`.").About(diag.Selector(first)))
	}
	found.Add(lint.UnfollowedLists(declared)...)
	if cluster := d.reader.Cluster; cluster.ID != "" && len(found) > 0 {
		if holder, err := d.consul.Holder(ctx, ledger.ControllerKey(cluster.ID)); holder != "" || err != nil {
			return nil, err
		}
	}
	return found, nil
}
