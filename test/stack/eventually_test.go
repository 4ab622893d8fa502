package stack_test

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waypost-mesh/waypost/test/stack"
)

func TestEventuallyReportsTheLastError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		err := stack.Eventually(t.Context(), time.Minute, func() error {
			tries++
			return fmt.Errorf("try %d: %w", tries, io.EOF)
		})
		want := fmt.Sprintf("gave up after 1m0s: try %d: EOF", tries)
		if tries < 2 || !errors.Is(err, io.EOF) || err.Error() != want {
			t.Errorf("got %v after %d tries, want %s", err, tries, want)
		}
	})
}
