package stacktest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/waypost-mesh/waypost/test/stack"
)

// Example returns the path of a file in the examples folder.
func Example(name string) string { return filepath.Join(stack.Root(), "examples", name) }

// Shipped returns the text of a file in the deploy folder.
func Shipped(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(stack.Root(), "deploy", name))
	Must(t, err)
	return string(text)
}
