package logging

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"ovn-bgp-agent/pkg/config"
)

// stalledReader takes nothing until it is resumed.
type stalledReader struct {
	resumed chan struct{}
	got     bytes.Buffer
}

func (r *stalledReader) Write(p []byte) (int, error) {
	<-r.resumed
	return r.got.Write(p)
}

func TestAStalledReaderCostsOnlyLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lines = 3000
		out := &stalledReader{resumed: make(chan struct{})}
		l, err := open(config.Logging{}, environment{stdout: out, stderr: out})
		if err != nil {
			t.Fatal(err)
		}
		for range lines {
			l.Logger().Info("m", "text", strings.Repeat("x", 4000))
		}
		if err := l.Reconfigure(config.Logging{}); err != nil {
			t.Fatal(err)
		}
		l.Close()

		close(out.resumed)
		synctest.Wait()
		if out.got.Len() > maxQueued {
			t.Errorf("%d bytes were queued", out.got.Len())
		}
		l.Logger().Info("again")
		synctest.Wait()
		kept := strings.Count(out.got.String(), " m text=")
		if dropped := l.Dropped(); dropped == 0 || uint64(lines-kept) != dropped {
			t.Errorf("of %d lines, %d were written and %d counted as dropped", lines, kept, dropped)
		}
		if want := fmt.Sprintf("not read in time count=%d\n", lines-kept); strings.Count(out.got.String(), want) != 1 {
			t.Errorf("the log does not say %q once", want)
		}
	})
}
