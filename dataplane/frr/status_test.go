package frr

import (
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

func inVNI(vni state.VNI, prefix string) state.VPNPrefix {
	return state.VPNPrefix{VNI: vni, Prefix: netip.MustParsePrefix(prefix)}
}

func wantOf(change func(*state.State), announced ...state.VPNPrefix) Want {
	s := &state.State{}
	s.Claims.EVPN = true
	change(s)
	want := Want{Config: s.FRR, EVPN: EVPNOf(s, nil), Announced: map[state.VPNPrefix]bool{}}
	for _, p := range announced {
		want.Announced[p] = true
	}
	return want
}

func unchanged(*state.State) {}

// checkedKeeper has found all prefixes of want sent.
func checkedKeeper(want Want) *Keeper {
	k := New(slog.New(slog.DiscardHandler), func() {})
	k.Set(want)
	k.updateStatus(want, state.FRRStatus{}, time.Now())
	return k
}

func TestWhichChangesOutdateACheck(t *testing.T) {
	prefixesUnknown := wantOf(unchanged)
	prefixesUnknown.Announced = nil
	for _, tt := range []struct {
		name          string
		before, after Want
		checked       bool
	}{
		{"the first prefixes", prefixesUnknown, wantOf(unchanged, inVNI(7, "192.0.2.1/32")), false},
		{"a drain", wantOf(unchanged), wantOf(func(s *state.State) { s.Drained = true }), false},
		{"a tenant's prefix", wantOf(unchanged), wantOf(unchanged, inVNI(7, "192.0.2.1/32")), true},
		{"a tenant's network", wantOf(unchanged), wantOf(func(s *state.State) {
			s.FRR.VNIs = []state.L3VNI{{VNI: 7, AS: 64999}}
			s.FRR.Adverts = []state.RouterAdvert{{Device: "vrf0"}}
		}), true},
	} {
		k := checkedKeeper(tt.before)
		k.Set(tt.after)
		atOnce := k.Status().Checked
		k.updateStatus(tt.before, state.FRRStatus{}, time.Now()) // A check that was under way ends.
		if atOnce != tt.checked || k.Status().Checked != tt.checked {
			t.Errorf("after %s, Checked is %v and then %v, want %v", tt.name, atOnce, k.Status().Checked, tt.checked)
		}
	}
}

func TestOnlyANewPrefixMayBeOnItsWay(t *testing.T) {
	old, added := inVNI(7, "192.0.2.1/32"), inVNI(7, "192.0.2.2/32")
	for _, tt := range []struct {
		stage   state.FRRStage
		age     time.Duration
		excused bool
	}{
		{state.VNIDown, 0, true},
		{state.NotInRIB, 0, true},
		{state.Filtered, 0, true},
		{state.NoPeer, 0, false},
		{state.Filtered, arrivalTime + time.Second, false},
	} {
		k := checkedKeeper(wantOf(unchanged, old))
		both := wantOf(unchanged, old, added)
		k.Set(both)
		found := map[state.VPNPrefix]state.FRRStage{old: tt.stage, added: tt.stage}
		want := maps.Clone(found)
		if tt.excused {
			delete(want, added)
		}
		k.updateStatus(both, state.FRRStatus{Stages: found}, time.Now().Add(tt.age))
		if got := k.Status().Stages; !maps.Equal(got, want) {
			t.Errorf("%s after %v: the stages are %v, want %v", tt.stage, tt.age, got, want)
		}
	}
}

func TestACheckFromBeforeAnOutageDoesNotCount(t *testing.T) {
	k := checkedKeeper(wantOf(unchanged))
	k.setUnreachable(errors.New("frozen"))
	if got := k.Status(); got.Error != "frozen" {
		t.Errorf("during the outage, the status is %+v", got)
	}
	k.setUnreachable(nil)
	if got := k.Status(); got.Checked {
		t.Errorf("after the outage, the status is %+v", got)
	}
}

func TestWhichAggregateCarriesAPrefix(t *testing.T) {
	running := parseConfig(`router bgp 64999
 address-family ipv4 unicast
  network 0.0.0.0/0
  aggregate-address 192.0.2.0/24 summary-only
  aggregate-address 192.0.2.0/25 as-set summary-only
 address-family ipv4 multicast
  aggregate-address 198.18.0.0/15 summary-only
router bgp 64999 vrf bgp-vrf
 address-family ipv6 unicast
  aggregate-address 2001:db8::/32 suppress-map some
router bgp 64999 vrf vrf-7
 address-family ipv4 unicast
  aggregate-address 198.51.100.0/24
`)
	found := running.aggregates(state.FRR{AS: 64999, Leak: state.Leak{VRF: "bgp-vrf"}, VNIs: []state.L3VNI{{VNI: 7, AS: 64999}}})
	for _, tt := range []struct {
		prefix       state.VPNPrefix
		unsent, want string
	}{
		{prefix: inVNI(0, "192.0.2.1/32"), want: "192.0.2.0/25"},
		{prefix: inVNI(0, "192.0.2.1/32"), unsent: "192.0.2.0/25", want: "192.0.2.0/24"},
		{prefix: inVNI(0, "192.0.2.200/32"), unsent: "192.0.2.0/24"},
		{prefix: inVNI(0, "192.0.2.0/23")},
		{prefix: inVNI(0, "198.18.0.1/32")},
		{prefix: inVNI(0, "2001:db8:1::/64"), want: "2001:db8::/32"},
		{prefix: inVNI(0, "198.51.100.1/32")},
		{prefix: inVNI(7, "198.51.100.1/32"), want: "198.51.100.0/24"},
		{prefix: inVNI(7, "192.0.2.1/32")},
	} {
		got, covered := found.around(tt.prefix, func(p state.VPNPrefix) bool { return p.Prefix.String() != tt.unsent })
		if covered != (tt.want != "") || covered && got.String() != tt.want {
			t.Errorf("%v leaves in %v, want %q", tt.prefix, got, tt.want)
		}
	}
}

func TestDevicesOfUnnumberedPeers(t *testing.T) {
	_, got := parseConfig(`router bgp 64999
 neighbor uplink peer-group
 neighbor eth1 interface peer-group uplink
 neighbor eth0 interface v6only remote-as external
 neighbor fe80::1 interface eth2
router bgp 64999 vrf other
 neighbor eth3 interface remote-as external
`).neighbours()
	if want := []state.Device{"eth0", "eth1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Whatever else a table has, a row of the handler is found, and rows of others are not mistaken for it.
func FuzzInvocations(f *testing.F) {
	const row = "    1          3.052        41       74       912       80       915         0         0          0  R      vtysh_read\n"
	for _, seed := range []string{"", " vtysh_read", "1 2 x vtysh_read", strings.Replace(row, "vtysh_read", "not_vtysh_read", 1)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, other string) {
		if count, known := invocations(row+other, commandHandler); count != 41 || !known {
			t.Errorf("got %d and %v before %q", count, known, other)
		}
		if _, known := invocations(other, commandHandler); known && !strings.Contains(other, " "+commandHandler) {
			t.Errorf("found a count in %q", other)
		}
	})
}

func TestAgeOfBGPdConnection(t *testing.T) {
	for rows, want := range map[string]time.Duration{
		"bgp           01:08:09     00:00:02    00:00:02   2/0   2/0\n": time.Hour + 8*time.Minute + 9*time.Second,
		"vnc           00:00:01\nbgp           2d03h04m     00:00:02\n": 24 * time.Hour,
		"static        00:00:05\nbgp[0:1]      00:00:05\n":              0,
	} {
		age, connected := ageOfBGPdConnection("Name      Connect Time\n-----\n" + rows)
		if connected != (want != 0) || connected && age != want {
			t.Errorf("%q: got %v and %v, want %v", rows, age, connected, want)
		}
	}
}
