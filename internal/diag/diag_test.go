package diag

import (
	"slices"
	"strings"
	"testing"
)

func TestSortedOrdersByLineAndDropsRepeats(t *testing.T) {
	code := Code{ID: "X1"}
	late, early := code.Errorf("a").At(Pos{File: "f", Line: 10}), code.Warnf("b").About(Service("web"))
	found := List{late, early, late}
	found.Locate(map[Subject]Pos{Service("web"): {File: "f", Line: 2}})
	if got := found.Sorted(); !slices.Equal(got, List{early.At(Pos{File: "f", Line: 2}), late}) {
		t.Errorf("got %+v", []Diagnostic(got))
	}
	if (List{early}).Err() != nil || found.Err() == nil {
		t.Error("only errors make a list an error")
	}
}

func TestDidYouMean(t *testing.T) {
	known := []string{"tags", "not_tags", "node", "meta"}
	for word, want := range map[string]string{"tgas": "tags", "Tags": "tags", "not-tags": "not_tags", "x": "", "weights": ""} {
		if got := DidYouMean(word, known); (got == "") != (want == "") || want != "" && !strings.Contains(got, `"`+want+`"`) {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}

func TestJoin(t *testing.T) {
	for items, want := range map[string]string{"a": "a", "ab": "a and b", "abcdefg": "a, b, c, d, e, f and g", "abcdefgh": "a, b, c, d, e, f and 2 more"} {
		if got := Join(strings.Split(items, "")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
