//go:build lab

package frr

import (
	"context"
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vty"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const operatorConfig = `frr defaults traditional
vrf vrf-77
 vni 77
exit-vrf
interface br-77
 description the operator's
exit
router bgp 64999
 bgp router-id 192.0.2.1
 address-family l2vpn evpn
  advertise-all-vni
 exit-address-family
exit
router bgp 64999 vrf vrf-77
 address-family l2vpn evpn
  route-target import 64999:77
 exit-address-family
exit
`

func targets(numbers ...uint32) (tags []state.RouteTarget) {
	for _, n := range numbers {
		tags = append(tags, state.RouteTarget{AS: 64999, Number: n})
	}
	return tags
}

// Each step knows only what FRR holds, as an agent does after a restart.
func TestEVPNLinesFollowTheState(t *testing.T) {
	l := lab.New(t)
	host := l.Host("node")
	daemons := host.StartFRR(operatorConfig)
	before := daemons.Vtysh("show running-config")
	subnet, server := netip.MustParsePrefix("2001:db8:100::/64"), netip.MustParseAddr("2001:db8::53")
	vni := func(v state.L3VNI, a state.RouterAdvert) state.State {
		v.VNI, a.Device = 1001, "vrf0123abcd-45"
		return state.State{FRR: state.FRR{VNIs: []state.L3VNI{v}, Adverts: []state.RouterAdvert{a}}}
	}
	for _, step := range []struct {
		name string
		// operator is what the operator configures first.
		operator   []string
		want       state.State
		has, lacks []string
		vrfIsGone  bool
	}{
		{
			name: "a new VNI",
			want: vni(state.L3VNI{AS: 64999, RedistributeKernel: true, RD: state.RouteTarget{IP: netip.MustParseAddr("192.0.2.1"), Number: 5}, Import: targets(1), Export: targets(1, 2)},
				state.RouterAdvert{Prefixes: []state.OnLinkPrefix{{Prefix: subnet}}, DNS: []netip.Addr{server}}),
			has: []string{
				"vni 1001", "redistribute kernel", "rd 192.0.2.1:5", "import 64999:1", "export 64999:2",
				"managed-config-flag", "2001:db8:100::/64 no-autoconfig", "rdnss 2001:db8::53", "no ipv6 nd suppress-ra",
			},
		},
		{
			name: "edits",
			want: vni(state.L3VNI{AS: 64999, RD: targets(6)[0], Import: targets(10), Export: targets(2)},
				state.RouterAdvert{Prefixes: []state.OnLinkPrefix{{Prefix: subnet, Stateless: true}}}),
			has:   []string{"rd 64999:6", "import 64999:10", "export 64999:2", "other-config-flag", "prefix 2001:db8:100::/64"},
			lacks: []string{"192.0.2.1:5", "64999:1\n", "managed-config-flag", "no-autoconfig", "rdnss"},
		},
		{
			name: "no more targets or prefixes", want: vni(state.L3VNI{AS: 64999}, state.RouterAdvert{}),
			lacks: []string{" rd ", "64999:10", "64999:2", "ipv6 nd"},
		},
		{
			name:     "a target of the operator's",
			operator: []string{"configure", "router bgp 64999 vrf vrf-1001", "address-family l2vpn evpn", "route-target import 64999:9"},
			want:     vni(state.L3VNI{AS: 64999}, state.RouterAdvert{}), has: []string{"import 64999:9"},
		},
		{
			name: "another AS", want: vni(state.L3VNI{AS: 64998}, state.RouterAdvert{}),
			has: []string{"router bgp 64998 vrf vrf-1001", "vni 1001"}, lacks: []string{"64999 vrf vrf-1001"},
		},
		{name: "an incomplete view", want: state.State{Partial: true}, vrfIsGone: true, has: []string{"vni 1001", "vrf0123abcd-45"}},
		{name: "a VRF that is kept", has: []string{"vni 1001"}, lacks: []string{"vrf0123abcd-45"}},
		{name: "nothing", vrfIsGone: true, lacks: []string{"1001"}},
	} {
		if step.operator != nil {
			daemons.Vtysh(step.operator...)
		}
		vrfs := []state.VNI{1001}
		if step.vrfIsGone {
			vrfs = nil
		}
		step.want.Claims.EVPN = true
		e := EVPNOf(&step.want, vrfs)
		// The daemons tell each other of a change after vtysh has returned.
		l.Eventually(step.name, func() (err error) {
			host.Do(func() { _, _, err = e.sync(context.Background(), vty.Ask) })
			return err
		})
		running := daemons.Vtysh("show running-config")
		for _, text := range step.has {
			if !strings.Contains(running, text) {
				t.Errorf("after %s, FRR lacks %q:\n%s", step.name, text, running)
			}
		}
		for _, text := range step.lacks {
			if strings.Contains(running, text) {
				t.Errorf("after %s, FRR still has %q:\n%s", step.name, text, running)
			}
		}
	}
	if after := daemons.Vtysh("show running-config"); after != before {
		t.Errorf("FRR began with\n%s\nand ended with\n%s", before, after)
	}

	daemons.Vtysh("configure", "router bgp 64999", "address-family l2vpn evpn", "no advertise-all-vni")
	want := vni(state.L3VNI{AS: 64999}, state.RouterAdvert{})
	want.Claims.EVPN = true
	expectError := func(text string) {
		t.Helper()
		host.Do(func() {
			if _, _, err := EVPNOf(&want, nil).sync(context.Background(), vty.Ask); err == nil || !strings.Contains(err.Error(), text) {
				t.Errorf("error = %v, want %q in it", err, text)
			}
		})
	}
	expectError(`lacks "advertise-all-vni"`)
	want.FRR.AS = 64899
	expectError("bgp_AS is 64899 but FRR runs AS 64999")
	daemons.BGPd.Kill()
	expectError("bgpd does not answer")
}
