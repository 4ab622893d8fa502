package stacktest

import (
	"fmt"
	"strings"
	"testing"
)

// Contains returns an error for the first part that text lacks, as
// [Eventually] wants one.
func Contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in:\n%s", part, text)
		}
	}
	return nil
}

// Says fails the test for each part that text lacks, and lets it go on.
func Says(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err := Contains(text, part); err != nil {
			t.Error(err)
		}
	}
}

// Omits fails the test for each part that text has, and lets it go on.
func Omits(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("unexpected %q in:\n%s", part, text)
		}
	}
}

// Squeeze takes the padding out of tables, and joins wrapped lines.
func Squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }
