//go:build lab && full

package conntrack

import (
	"testing"
	"time"
)

func TestIdleConnectionsAreTrackedAsWithoutTheCache(t *testing.T) {
	t.Parallel()
	newRouter(t, 20*time.Millisecond).CheckIdle(t)
}

// This shows that the checks ask for what the kernel does.
func TestTheChecksPassWithoutTheCache(t *testing.T) {
	t.Parallel()
	r := newRouter(t, 0)
	r.CheckActive(t)
	r.CheckIdle(t)
}
