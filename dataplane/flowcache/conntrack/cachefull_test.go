//go:build lab && full

package conntrack

import (
	"testing"
	"time"
)

func TestIdleConnectionsAreTrackedAsWithoutTheCache(t *testing.T) {
	for name, interval := range map[string]time.Duration{"without the cache": 0, "with the cache": 100 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newRouter(t, interval).CheckIdle(t)
		})
	}
}
