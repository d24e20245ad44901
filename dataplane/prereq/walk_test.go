package prereq

import (
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
)

const (
	traceStart = "Flow: tcp\n\nbridge(\"br-ex\")\n---------------\n 0. priority 0\n    NORMAL\n\n"
	intoOVN    = "bridge(\"br-int\")\n----------------\n 0. in_port=2, priority 100\n    drop\n\n"
	intoEmpty  = "bridge(\"br-int\")\n----------------\n 0. reg0=0x2, priority 0\n    drop\n\n"
	intoNone   = "bridge(\"br-int\")\n----------------\n 0. No match.\n    drop\n\n"
)

func TestReadingATrace(t *testing.T) {
	for _, tt := range []struct {
		middle, actions                string
		toPort2, undecided, hasNoFlows bool
	}{
		{"", "drop", false, false, false},
		{"", "12,meter(2),push_vlan(vid=2,pcp=0)", false, false, false},
		{"", "pop_vlan,2", true, false, false},
		{"", "clone(set(eth(dst=02:00:00:00:00:02)),2),3", true, false, false},
		{"", "ct(zone=1),recirc(0x2)", false, true, false},
		{intoOVN, "drop", false, false, false},
		{intoEmpty + intoNone, "drop", false, false, true},
		{intoNone + intoOVN, "drop", false, false, false},
	} {
		trace := traceStart + tt.middle + "Datapath actions: " + tt.actions + "\n"
		got := [3]bool{sendsTo(trace, "2"), isUndecided(trace), hasNoFlows(trace, "br-int")}
		if want := [3]bool{tt.toPort2, tt.undecided, tt.hasNoFlows}; got != want {
			t.Errorf("got %v, want %v for\n%s", got, want, trace)
		}
	}

	const ports = "system@ovs-system: hit:1\n  xbr-ex:\n    xbr-ex 65534/1: (internal)\n  br-ex:\n    br-ex 65534/12: (internal)\n"
	if got := ownPortOf(ports, "br-ex"); got != "12" {
		t.Errorf("the bridge's own port is %q, want 12", got)
	}
}

func FuzzTrace(f *testing.F) {
	f.Add(traceStart + intoEmpty + "Datapath actions: 2\n")
	f.Fuzz(func(t *testing.T, trace string) {
		if hasNoFlows(trace, "br-int") && len(furtherBridges(trace)) == 0 {
			t.Errorf("%q enters no bridge", trace)
		}
		if sendsTo(trace, "2") && !strings.Contains(trace, "Datapath actions: ") {
			t.Errorf("%q has no actions", trace)
		}
	})
}

func TestEachProviderAddressGetsItsTurnAndNoTenantAddress(t *testing.T) {
	var announcements []state.Announcement
	ip := netip.MustParseAddr("198.18.0.0")
	for i := range 200 {
		ip = ip.Next()
		a := state.Announcement{Prefix: state.HostPrefix(ip), Path: state.Path{Route: state.Route{Device: "lo"}}}
		if i%2 == 1 {
			a.Path.Route.Via = ip.Prev()
		}
		announcements = append(announcements, a)
	}

	seen := map[netip.Addr]bool{}
	for turn := range 200/samplesPerWalk + 1 {
		samples := chooseSamples(announcements, turn, func(state.Device) (d link) { d.Up = true; return d })
		for _, s := range samples {
			seen[s.address()] = true
			if s.Path.Route.Via.IsValid() || len(samples) > samplesPerWalk {
				t.Fatalf("turn %d has %v among %d samples", turn, s.address(), len(samples))
			}
		}
	}
	if len(seen) != 100 {
		t.Errorf("%d of 100 addresses have had a turn", len(seen))
	}
}
