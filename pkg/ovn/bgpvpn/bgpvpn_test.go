package bgpvpn

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

func TestSwitch(t *testing.T) {
	for _, tt := range []struct{ key, value, want string }{
		{keyVNI, " 16777215 ", "16777215 {0:0 [] []}"},
		{keyBoth, "['64999:2', '64999:1']", "1001 {0:0 [64999:1 64999:2] [64999:1 64999:2]}"},
		{keyBoth, "64999:1", "1001 {0:0 [64999:1] [64999:1]}"},
		{keyBoth, "'64999:1'", "1001 {0:0 [64999:1] [64999:1]}"},
		{keyBoth, "[]", "1001 {0:0 [] []}"},
		{keyImport, `("192.0.2.1:7", "4200000000:7",)`, "1001 {0:0 [4200000000:7 192.0.2.1:7] []}"},
		{keyExport, "64999:4294967295, 64999:4294967295", "1001 {0:0 [] [64999:4294967295]}"},
		{keyRD, "['64999:9', '64999:1']", "1001 {64999:9 [] []}"},

		{keyType, "l2", "neutron_bgpvpn:type: l2 is not implemented"},
		{keyType, "L3", `neutron_bgpvpn:type: "L3" is not l3`},
		{keyType, "", "neutron_bgpvpn:type: the key is missing"},
		{keyVNI, "", "neutron_bgpvpn:vni: the key is missing"},
		{keyVNI, "abc", `neutron_bgpvpn:vni: "abc" is not a number from 1 to 16777215`},
		{keyVNI, "0", `neutron_bgpvpn:vni: "0" is not a number`},
		{keyVNI, "16777216", `neutron_bgpvpn:vni: "16777216" is not a number`},
		{keyVNI, "254", "neutron_bgpvpn:vni: 254 is the number of one of the kernel's own routing tables"},
		{keyBoth, "['64999:1\nexit']", `neutron_bgpvpn:rt: "64999:1\nexit" is neither`},
		{keyBoth, "64999:1\n", `neutron_bgpvpn:rt: "64999:1\n" is neither`},
		{keyImport, "['64999:1'", `neutron_bgpvpn:it: "['64999:1'" is neither`},
		{keyExport, "0:1", `neutron_bgpvpn:et: "0:1" is neither`},
		{keyRD, "192.0.2.1:65536", `neutron_bgpvpn:rd: "192.0.2.1:65536" does not fit`},
		{keyRD, "65536:65536", `neutron_bgpvpn:rd: "65536:65536" does not fit`},
		{keyBoth, strings.Repeat("1:1,", maxTargets+1), "neutron_bgpvpn:rt: more items than the limit"},
	} {
		ids := map[string]string{keyType: "l3", keyVNI: "1001"}
		ids[tt.key] = tt.value
		vni, targets, err := Switch(ids)
		got := fmt.Sprint(vni, " ", targets)
		if err != nil && vni == 0 {
			got = err.Error()
		}
		if !strings.HasPrefix(got, tt.want) {
			t.Errorf("%s=%.40q gives %s, want %s", tt.key, tt.value, got, tt.want)
		}
	}
}

func TestPort(t *testing.T) {
	for _, tt := range []struct{ vni, as, want string }{
		{"", "", "{0 0} <nil>"},
		{"1001", "4200000000", "{1001 4200000000} <nil>"},
		{"1001", "", "{0 0} neutron_bgpvpn:as: the key is missing"},
		{"", "64999", "{0 0} neutron_bgpvpn:vni: the key is missing"},
		{"1001", "0", `{0 0} neutron_bgpvpn:as: "0" is not the number of an AS`},
	} {
		vpn, err := Port(map[string]string{keyVNI: tt.vni, keyAS: tt.as})
		if got := fmt.Sprint(vpn, " ", err); got != tt.want {
			t.Errorf("vni=%q as=%q gives %s, want %s", tt.vni, tt.as, got, tt.want)
		}
	}
}

func FuzzAnnotationsGiveOnlyWhatFRRCanTake(f *testing.F) {
	f.Add("l3", "1001", "64999", "['64999:1']", "192.0.2.1:1, 4200000000:2")
	f.Add("l3", "254", "1.10", "['64999:1\nexit']", `("::1:1",)`)
	f.Add("l2", "abc", "-1", "'", "[,,]")
	printed := regexp.MustCompile(`\A[0-9.]+:[0-9]+\z`)
	f.Fuzz(func(t *testing.T, kind, number, as, first, second string) {
		ids := map[string]string{
			keyType: kind, keyVNI: number, keyAS: as, keyRD: first, keyImport: first, keyBoth: second, keyExport: second,
		}
		vni, targets, switchErr := Switch(ids)
		vpn, portErr := Port(ids)
		if switchErr != nil && vni != 0 || portErr != nil && vpn != (intent.VPN{}) {
			t.Fatalf("a refused annotation gives %d and %v", vni, vpn)
		}
		for _, err := range []error{switchErr, portErr} {
			if err != nil && (strings.ContainsAny(err.Error(), "\r\n") || len(err.Error()) > 600) {
				t.Errorf("the error is not one short line: %q", err)
			}
		}
		for _, v := range []state.VNI{vni, vpn.VNI} {
			if _, err := state.ParseDevice(string(v.VXLAN())); err != nil || v >= 1<<24 || v >= 253 && v <= 255 {
				t.Errorf("VNI %d was accepted: %v", v, err)
			}
		}
		tags := slices.Concat(targets.Import, targets.Export)
		if targets.RD != (state.RouteTarget{}) {
			tags = append(tags, targets.RD)
		}
		for _, tag := range tags {
			if again, err := state.ParseRouteTarget(tag.String()); err != nil || again != tag || !printed.MatchString(tag.String()) {
				t.Errorf("%#v is printed as %q, which reads as %#v, %v", tag, tag, again, err)
			}
		}
	})
}
