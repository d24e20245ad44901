// Package task runs background work: it starts and stops goroutines, wakes them,
// and spaces their retries.
package task

import (
	"context"
	"sync"
	"time"
)

// Start runs each function in a goroutine. Calling stop cancels their context and waits
// until all have returned. It may be called again.
func Start(functions ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for _, run := range functions {
		wg.Go(func() { run(ctx) })
	}
	return func() {
		cancel()
		wg.Wait()
	}
}

// Sleep waits for d and returns true. It returns false at once if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
