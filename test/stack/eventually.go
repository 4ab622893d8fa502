package stack

import (
	"context"
	"fmt"
	"time"
)

// Patience is a limit for anything that should happen soon, generous enough
// for two clusters on two busy cores.
const Patience = 2 * time.Minute

// Eventually calls check until it returns nil. If the limit passes or ctx
// ends first, the error wraps the last one that check returned.
func Eventually(ctx context.Context, limit time.Duration, check func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("gave up after %v", limit))
	defer cancel()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pause):
		}
	}
}
