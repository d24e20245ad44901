//go:build lab && full

package dataplane

import (
	"strings"
	"testing"

	"ovn-bgp-agent/bench/dataplane/result"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, lab.WithAgent()) }

// The run itself fails if an arm's frames take another's path, or if the flows
// are not as the arm says.
func TestGuestWholePath(t *testing.T) {
	o, err := parseOptions(strings.Fields("--native=false --guest --sizes=3 --rounds=1 --slice=1ms --arms=classic,noflows"))
	if err != nil {
		t.Fatal(err)
	}
	rig := carryOut(t, o.plans[0], t.Output())
	if !rig.WholePath || len(rig.Packets) != 4 || len(rig.TCP) != 4 || len(rig.Latency) != 2 {
		t.Fatalf("want the whole path, in both directions and families: %+v", rig)
	}
	for _, cell := range rig.Packets {
		for _, arm := range []result.Arm{result.Classic, result.NoFlows} {
			if s := cell.Series[arm]; s == nil || s.Delivered == 0 {
				t.Errorf("%s, %s: nothing arrived", cell.Traffic(), arm)
			}
		}
	}
}
