// Package ledger is Waypost's memory of which job declared what, and of which
// values in Consul's entries were written for it. This package holds the
// records and their stored form; package store reads and writes them.
package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/mesh/declaration"
	"github.com/waypost-mesh/waypost/internal/mesh/entry"
	"github.com/waypost-mesh/waypost/internal/mesh/pattern"
	"github.com/waypost-mesh/waypost/internal/mesh/selector"
)

// Owner is a job. Several Nomad clusters may share one Consul, so the cluster
// is part of it.
type Owner struct {
	Cluster   string `json:"cluster"`
	Region    string `json:"region"`
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
}

// Compare orders owners.
func (o Owner) Compare(other Owner) int {
	return cmp.Or(
		cmp.Compare(o.Cluster, other.Cluster), cmp.Compare(o.Region, other.Region),
		cmp.Compare(o.Namespace, other.Namespace), cmp.Compare(o.Job, other.Job),
	)
}

// Describe names o with as much as it takes to tell it from the reader's job.
func (o Owner) Describe(reader Owner) string {
	s := fmt.Sprintf("job %q", o.Job)
	if o.Namespace != reader.Namespace {
		s += fmt.Sprintf(" in namespace %q", o.Namespace)
	}
	if o.Region != reader.Region {
		s += fmt.Sprintf(" in region %q", o.Region)
	}
	if o.Cluster != reader.Cluster {
		s += fmt.Sprintf(" of Nomad cluster %.8s", o.Cluster)
	}
	return s
}

// Record is all that the ledger has on one owner.
type Record struct {
	Owner       Owner                   `json:"owner"`
	Declaration declaration.Declaration `json:"declaration,omitzero"`

	// Retained are selectors that the job no longer declares and that something still uses.
	Retained map[string]Retained `json:"retained,omitempty"`

	// Routed has the combinations that have a route. Those of a pattern are under its
	// [selector.Selector.PatternKey], and those of a [pattern.Name] under that name. The
	// instances that a live filter lists are under its [selector.Filter.ListKey].
	Routed map[string][]pattern.Combination `json:"routed,omitempty"`

	// Gateways are entries that Nomad wrote for the job and will never remove.
	Gateways []entry.ID `json:"gateways,omitempty"`

	// Owned are the fields that Waypost wrote for the job, in order. A declared
	// value that was there before Waypost is not among them.
	Owned []OwnedField `json:"holds,omitempty"`

	// Rewriting names services whose selectors, other jobs' included, were
	// being rewritten. It outlives a run only if the run was interrupted.
	Rewriting []string `json:"unsettled,omitempty"`

	// Accepted has the digests of the last declarations that a user ran with
	// their own Consul token, the most recently used last. No policy applies to those.
	Accepted []string `json:"accepted,omitempty"`

	// FillsFronts says that the settings of the job's services also go on the other names
	// that it routes to them. The first release did not put them there, and an upgrade must
	// change no entry, so this is set only along with a new declaration.
	FillsFronts bool `json:"fills_fronts,omitempty"`

	// Trouble is why the last sync could not follow the job. The rest of the
	// record is then about an earlier version.
	Trouble *Trouble `json:"trouble,omitempty"`

	// Released is all that `waypost release` leaves of a record. The job still carries
	// its declaration, and this keeps the controller from acting on it.
	Released bool `json:"released,omitempty"`
}

// Trouble is a job's state after a sync that went wrong, with the reasons.
type Trouble struct {
	State   string    `json:"state"`
	Reasons diag.List `json:"reasons"`
}

// Same reports whether other, which may be nil, says the same as t.
func (t *Trouble) Same(other *Trouble) bool {
	return other != nil && t.State == other.State && t.Reasons.SameWords(other.Reasons)
}

// Accept makes r's declaration the newest accepted one. As many are kept as a
// revert is likely to reach back, and the least recently used goes first.
func (r *Record) Accept() {
	const most = 16
	if r.Declaration.Empty() {
		return
	}
	digest := r.Declaration.Digest()
	all := append(slices.DeleteFunc(slices.Clone(r.Accepted), func(d string) bool { return d == digest }), digest)
	r.Accepted = all[max(0, len(all)-most):]
}

// Accepts reports whether a user ran just this declaration.
func (r Record) Accepts(d declaration.Declaration) bool {
	return len(r.Accepted) > 0 && slices.Contains(r.Accepted, d.Digest())
}

// Retained is a selector that is on its way out.
type Retained struct {
	selector.Selector

	// ForOthers is set once the job's own allocations and previous version are
	// done with the name, and only other jobs or entries still use it.
	ForOthers bool `json:"for_others,omitempty"`
}

// Exists is the field that stands for an entry's existence. Whoever creates an
// entry owns this, and an entry is deleted only when it is given up.
const Exists entry.Path = ""

// Field is one field of one entry.
type Field struct {
	Kind entry.Kind `json:"kind"`
	Name string     `json:"name"`
	Path entry.Path `json:"field,omitempty"`
}

// FieldOf returns the field at path in an entry.
func FieldOf(id entry.ID, path entry.Path) Field { return Field{id.Kind, id.Name, path} }

// ID returns the field's entry.
func (f Field) ID() entry.ID { return entry.ID{Kind: f.Kind, Name: f.Name} }

// Compare orders fields by entry, then path.
func (f Field) Compare(other Field) int {
	return cmp.Or(f.ID().Compare(other.ID()), cmp.Compare(f.Path, other.Path))
}

func (f Field) String() string {
	if f.Path == Exists {
		return f.ID().String()
	}
	return fmt.Sprintf("%s of %s", f.Path, f.ID())
}

// OwnedField is a field whose value Waypost wrote for a job.
type OwnedField struct {
	Field

	// Values has what was written. While a change is under way it has both the
	// old value and the new, since either may be found after a crash.
	Values []entry.Value `json:"values"`

	// Kept marks a value that is no longer declared but that something needs.
	Kept bool `json:"kept,omitempty"`
}

// Wrote reports whether v is a value that Waypost put in the field.
func (f OwnedField) Wrote(v entry.Value) bool {
	return slices.ContainsFunc(f.Values, func(w entry.Value) bool { return entry.Same(f.Kind, f.Path, w, v) })
}

// Empty reports whether there is nothing to remember, so that the record can go.
func (r Record) Empty() bool {
	return r.Declaration.Empty() && len(r.Retained)+len(r.Gateways)+len(r.Owned)+len(r.Rewriting) == 0 && r.Trouble == nil && !r.Released
}
