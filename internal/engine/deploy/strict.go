package deploy

import (
	"reflect"
	"slices"
	"strings"

	"github.com/waypost-mesh/waypost/internal/diag"
	"github.com/waypost-mesh/waypost/internal/engine/lint"
	"github.com/waypost-mesh/waypost/internal/engine/plan"
)

var codeStrict = diag.Define("WP740", "Refused by -strict")

// StrictCodes are the warnings that say that a change breaks a call or loses a setting.
var StrictCodes = []string{
	"WP229", "WP230", "WP243", // what the job file shows
	"WP607", "WP608", "WP610", plan.CodeOutage.ID, "WP628", "WP656", "WP657", "WP659", lint.CodeBreaks.ID,
}

// Strict makes the warnings in [StrictCodes] stop a command before it writes anything.
type Strict struct {
	On    bool
	Allow []string // the codes that stay warnings
}

// Judge returns an error if some of the findings stop the command.
func (s Strict) Judge(found diag.List) error {
	var codes []string
	for _, d := range found {
		if s.On && d.Severity == diag.Warning && slices.Contains(StrictCodes, d.ID) && !slices.Contains(s.Allow, d.ID) {
			codes = append(codes, d.ID)
		}
	}
	if len(codes) == 0 {
		return nil
	}
	codes = slices.Compact(slices.Sorted(slices.Values(codes)))
	return codeStrict.Errorf("The change breaks a working call or loses a setting (%s), so nothing was written. Correct it, or if it is meant, add -allow %s.",
		diag.Join(codes), strings.Join(codes, " -allow "))
}

// SetStrict says what the deployer's later commands refuse.
func (d *Deployer) SetStrict(s Strict) { d.strict = s }

// isNew returns those of a submission's warnings that the registered job does not have too:
// a selector that it declares just so has lost its settings already.
func isNew(found diag.List, sub submission) diag.List {
	was := sub.registered.ForLint().Declaration
	if was.Empty() {
		return found
	}
	next := sub.asks.Declaration
	return slices.DeleteFunc(slices.Clone(found), func(d diag.Diagnostic) bool {
		return d.Code != lint.CodeBreaks && slices.ContainsFunc(was.SelectorNames(), func(name string) bool {
			return d.Subject == diag.Selector(name) && reflect.DeepEqual(was.Selectors[name], next.Selectors[name])
		})
	})
}
