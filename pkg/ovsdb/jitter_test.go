package ovsdb

import (
	"slices"
	"testing"
	"time"
)

func TestJitterSpreadsWiderAfterASlowDownload(t *testing.T) {
	for download, window := range map[time.Duration]time.Duration{
		0:           time.Second,
		time.Second: 4 * time.Second,
		time.Minute: 8 * time.Second,
	} {
		c := &Conn{downloadTime: download}
		waits := make([]time.Duration, 1000)
		for i := range waits {
			waits[i] = c.jitter(firstRetry)
		}
		// So many draws reach the first and the last tenth of the window.
		if first, last := slices.Min(waits), slices.Max(waits); first < 0 || first > window/10 || last < window*9/10 || last >= window {
			t.Errorf("after a download of %v: waits from %v to %v, want them spread over %v", download, first, last, window)
		}
	}
}
