package reconcile

import (
	"net/netip"
	"testing"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

func TestHoldDown(t *testing.T) {
	const hold = 5 * time.Second
	vm := intent.Address{IP: netip.MustParseAddr("192.0.2.10"), Network: "public"}
	gone := intent.Intent{Networks: []intent.Network{{ID: "public"}}}
	here := intent.Intent{Networks: gone.Networks, Addresses: []intent.Address{vm}}
	type step struct {
		at               time.Duration
		in               intent.Intent
		wired, announced bool
	}
	for name, steps := range map[string][]step{
		"it is announced, then only wired, then gone": {
			{0, here, true, true},
			{time.Second, gone, true, true},
			{hold, gone, true, true},
			{time.Second + hold, gone, true, false},
			{time.Second + hold + unwireDelay, gone, false, false},
		},
		"a return starts the time anew": {
			{0, here, true, true}, {0, gone, true, true}, {hold, here, true, true}, {hold + unwireDelay, gone, true, true},
		},
		"it goes with its network": {{0, here, true, true}, {0, intent.Intent{}, false, false}},
	} {
		t.Run(name, func(t *testing.T) {
			var h holdDown
			start := time.Unix(1e9, 0)
			for _, s := range steps {
				got, expired := h.extend(s.in, hold, start.Add(s.at))
				wired := len(got.Addresses) == 1
				announced := wired && !expired[state.VPNPrefix{Prefix: state.HostPrefix(vm.IP)}]
				if wired != s.wired || announced != s.announced {
					t.Fatalf("at %s: wired %t, announced %t; want %t, %t", s.at, wired, announced, s.wired, s.announced)
				}
				if waits := wired && len(s.in.Addresses) == 0; waits == h.nextExpiry.IsZero() {
					t.Fatalf("at %s: the next change is at %s", s.at, h.nextExpiry)
				}
			}
		})
	}
}

func TestHoldDownTellsTenantsApart(t *testing.T) {
	const hold = 5 * time.Second
	ip := netip.MustParseAddr("192.0.2.10")
	stays := intent.Address{IP: ip, VPN: intent.VPN{VNI: 1}}
	leaves := intent.Address{IP: ip, VPN: intent.VPN{VNI: 2}}
	after := intent.Intent{Addresses: []intent.Address{stays}}
	var h holdDown
	start := time.Unix(1e9, 0)
	h.extend(intent.Intent{Addresses: []intent.Address{stays, leaves}}, hold, start)
	got, expired := h.extend(after, hold, start)
	if len(got.Addresses) != 2 || len(expired) > 0 {
		t.Errorf("within the hold time: addresses %v, expired %v; want both announced", got.Addresses, expired)
	}
	_, expired = h.extend(after, hold, start.Add(hold))
	if len(expired) != 1 || !expired[state.VPNPrefix{VNI: 2, Prefix: state.HostPrefix(ip)}] {
		t.Errorf("after the hold time: expired %v, want only the address in VNI 2", expired)
	}
}
