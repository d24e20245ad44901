//go:build lab && full

package recovery

import (
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, lab.WithAgent()) }

// No figure is judged here but one that load cannot lower: without BFD, only the hold timer notices a silent link.
func TestSmallRun(t *testing.T) {
	o, err := parseOptions(strings.Fields("--sessions ipv4 --measure silence --rounds 1"))
	if err != nil {
		t.Fatal(err)
	}
	r := carryOut(t, o.plan)
	if len(r) != 4 {
		t.Fatalf("got %v, want two events in two arms", r)
	}
	for _, f := range r {
		least := 0.0
		if f.Event == "The link falls silent" {
			least = 500
		}
		if len(f.Milliseconds) != 1 || f.Milliseconds[0] < least {
			t.Errorf("got %v, want one time of at least %v ms", f, least)
		}
	}
}
