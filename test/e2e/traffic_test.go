package e2e

import (
	"fmt"
	"testing"

	"github.com/waypost-mesh/waypost/test/app/echo"
	"github.com/waypost-mesh/waypost/test/stack"
	"github.com/waypost-mesh/waypost/test/stack/stacktest"
)

// tries is how many requests in a row show where an upstream leads. Envoy takes
// the instances in turn, so a selection that is too wide shows within a few.
const tries = 12

// start deploys a job whose only group has the job's name, and returns its allocation.
func (c cluster) start(t *testing.T, id, jobspec string) *stack.Alloc {
	t.Helper()
	c.run(t, id, jobspec)
	return c.Running(t, id, id, 1)[0]
}

func port(from *stack.Alloc, port int) echo.Client { return echo.Upstream(from, port, echo.HTTP) }

// reaches waits for an upstream's first answer. That and all that follow have
// to come from the named instance.
func reaches(t *testing.T, upstream echo.Client, want string) {
	t.Helper()
	var first string
	stacktest.Eventually(t, func() (err error) {
		first, err = upstream.Who(t.Context())
		return err
	})
	if first != want {
		t.Fatalf("%q answered on %s, want %q", first, upstream.Addr, want)
	}
	must(t, onlyFrom(t, upstream, want))
}

// movesTo waits until an upstream that led elsewhere leads only to the named instance.
func movesTo(t *testing.T, upstream echo.Client, want string) {
	t.Helper()
	stacktest.Eventually(t, func() error { return onlyFrom(t, upstream, want) })
}

func onlyFrom(t *testing.T, upstream echo.Client, want string) error {
	for range tries {
		if err := upstream.Expect(t.Context(), want); err != nil {
			return err
		}
	}
	return nil
}

// reachesNobody waits until requests through an upstream fail, several in a row.
func reachesNobody(t *testing.T, upstream echo.Client) {
	t.Helper()
	stacktest.Eventually(t, func() error {
		for range tries {
			if name, err := upstream.Who(t.Context()); err == nil {
				return fmt.Errorf("%q answered on %s, want nobody", name, upstream.Addr)
			}
		}
		return nil
	})
}

func envOf(t *testing.T, alloc *stack.Alloc) (env echo.Env) {
	t.Helper()
	stacktest.Eventually(t, func() (err error) {
		env, err = port(alloc, 8080).Env(t.Context())
		return err
	})
	return env
}
