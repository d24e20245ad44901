package frr

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
)

const leaking = `Building configuration...

Current configuration:
!
frr version 10.3
!
router bgp 64999
 neighbor uplink peer-group
 !
 address-family ipv4 unicast
  import vrf bgp-vrf
 exit-address-family
 !
 address-family ipv6 unicast
  import vrf bgp-vrf
 exit-address-family
exit
!
router bgp 64999 vrf bgp-vrf
 bgp router-id 192.0.2.1
 !
 address-family ipv4 unicast
  redistribute connected
 exit-address-family
 !
 address-family ipv6 unicast
  redistribute connected
 exit-address-family
exit
!
end
`

func leakLines() []line {
	return linesOfLeak(state.FRR{AS: 64999, Leak: state.Leak{VRF: "bgp-vrf", RedistributeConnected: true}}, netip.MustParseAddr("192.0.2.1"))
}

func TestWhatARunningConfigurationLacks(t *testing.T) {
	const (
		routerID  = "router bgp 64999 vrf bgp-vrf / bgp router-id 192.0.2.1"
		connected = "router bgp 64999 vrf bgp-vrf / address-family ipv4 unicast / redistribute connected"
		imports   = "router bgp 64999 / address-family ipv4 unicast / import vrf bgp-vrf"
	)
	for _, tc := range []struct {
		name, old, new string
		want           []string
	}{
		{name: "nothing"},
		{name: "a dotted AS", old: "router bgp 64999\n", new: "router bgp 0.64999 as-notation dot\n"},
		{name: "options of an instance", old: "64999 vrf bgp-vrf", new: "64999 vrf bgp-vrf as-notation plain"},
		{name: "the default VRF by name", old: "router bgp 64999\n", new: "router bgp 64999 vrf default\n"},
		{name: "an operator's route map", old: "connected", new: "connected route-map mine"},
		{"another router ID", "192.0.2.1", "192.0.2.10", []string{routerID}},
		{"another source", "connected", "static", []string{connected}},
		{"a VRF with a longer name", "import vrf bgp-vrf", "import vrf bgp-vrf2", []string{imports}},
		{"the line in another family", "ipv4 unicast", "ipv4 multicast", []string{imports}},
		{"the line commented out", "  import vrf", "  ! import vrf", []string{imports}},
	} {
		var got []string
		for _, l := range parseConfig(strings.Replace(leaking, tc.old, tc.new, 1)).missing(leakLines()) {
			got = append(got, l.String())
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s: missing %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestASMustBeThatOfTheDefaultInstance(t *testing.T) {
	for text, want := range map[string]string{
		"router bgp 65546\n":                             "",
		"router bgp 1.10\n":                              "",
		"router bgp 64899\nrouter bgp 65546 vrf other\n": "bgp_AS is 65546 but FRR runs AS 64899",
		"router bgp 65546 vrf other\n":                   `no "router bgp" instance`,
		"router bgp 65546 view mine\n":                   `no "router bgp" instance`,
		"":                                               `no "router bgp" instance`,
	} {
		if err := parseConfig(text).checkAS(65546); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

// Whatever FRR holds, the lines that are found missing are all that it lacks.
func FuzzMissingLinesCompleteAConfiguration(f *testing.F) {
	for _, seed := range []string{"", leaking, leaking[:200], " address-family \n\r\nrouter bgp 1.\nrouter bgp 1 vrf"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, running string) {
		for _, l := range parseConfig(running).missing(leakLines()) {
			running += "\n" + l.node + "\n " + l.family + "\n  " + l.command
		}
		if lost := parseConfig(running).missing(leakLines()); len(lost) > 0 {
			t.Errorf("in\n%s\nthese are still missing: %q", running, lost)
		}
	})
}
