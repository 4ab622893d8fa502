// Package fanout makes many requests to an agent, a few at a time.
package fanout

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Width is how many requests to have under way at once. More reads gain nothing, and
// a Consul agent allows each address only 200 connections.
const Width = 8

// Each calls do for every item. After the first error it starts no more, and
// returns that error once those under way have ended.
func Each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	return EachAtMost(ctx, Width, items, do)
}

// EachAtMost is [Each] with another width.
func EachAtMost[T any](ctx context.Context, width int, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	waiting := make(chan T, len(items))
	for _, item := range items {
		waiting <- item
	}
	close(waiting)
	for range min(width, len(items)) { // a goroutine for each item would have to grow its stack anew
		group.Go(func() error {
			for item := range waiting {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				if err := do(ctx, item); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// Fetch reads a value for each distinct key, and fails as [Each] does.
func Fetch[K comparable, V any](ctx context.Context, keys []K, read func(context.Context, K) (V, error)) (map[K]V, error) {
	var distinct []K
	values := make(map[K]V, len(keys))
	for _, key := range keys {
		if _, seen := values[key]; !seen {
			values[key], distinct = *new(V), append(distinct, key)
		}
	}
	var mu sync.Mutex // guards values
	err := Each(ctx, distinct, func(ctx context.Context, key K) error {
		value, err := read(ctx, key)
		mu.Lock()
		defer mu.Unlock()
		values[key] = value
		return err
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}
