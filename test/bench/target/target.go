// Package target judges a benchmark's figures.
package target

import (
	"errors"
	"fmt"
)

// A Target is a figure with the bound that it has to keep.
type Target struct {
	what, relation string
	got, bound     float64
	met            bool
}

// AtLeast is met by a figure that is not below the bound.
func AtLeast(what string, got, bound float64) Target {
	return Target{what, "at least", got, bound, got >= bound}
}

// AtMost is met by a figure that is not above the bound.
func AtMost(what string, got, bound float64) Target {
	return Target{what, "at most", got, bound, got <= bound}
}

// Judge prints a line for each target, and returns an error for those missed.
func Judge(targets ...Target) error {
	var missed []error
	for _, t := range targets {
		verdict := "met"
		if !t.met {
			verdict = "MISSED"
			missed = append(missed, fmt.Errorf("missed the target for %s", t.what))
		}
		fmt.Printf("%-38s %7.2f   %-8s %6.2f   %s\n", t.what, t.got, t.relation, t.bound, verdict)
	}
	return errors.Join(missed...)
}
