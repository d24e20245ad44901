package reconcile

import (
	"errors"
	"fmt"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/ovn/intent"
)

func TestWhichInheritedVLANsStopTheAgent(t *testing.T) {
	inherited := state.Inherited{Segments: []state.Segment{
		{Bridge: "br-ex", InUse: true},
		{Bridge: "br-ex", VLAN: 100, InUse: true},
		{Bridge: "br-ex", VLAN: 101},
		{Bridge: "br-vlan", VLAN: 300, InUse: true},
		{Bridge: "br-unmapped", VLAN: 5, InUse: true},
	}}
	for _, tt := range []struct {
		name   string
		change func(*config.Config, *databases.View)
		want   string
	}{
		{"all on mapped bridges", func(*config.Config, *databases.View) {}, "provider_vlans = inner:300:300, public:100:101"},
		{"none once the option is there", func(c *config.Config, _ *databases.View) { c.ProviderVLANs.Stated = true }, ""},
		{"none in an EVPN", func(c *config.Config, _ *databases.View) { c.Method = config.MethodVRF }, ""},
		{"not those of a denied physnet", func(c *config.Config, _ *databases.View) {
			c.Admission.Deny.Physnets = []state.Physnet{"inner"}
		}, "provider_vlans = public:100:101"},
		{"with allow_networks, those in use that it lacks", func(c *config.Config, v *databases.View) {
			c.Admission.Allow.Networks = []string{"on 100"}
			v.Intent.PrivateNetworks = []intent.Network{{Bridge: "br-ex", VLAN: 101}, {Bridge: "br-vlan", VLAN: 300}}
		}, "provider_vlans = inner:300:300"},
		{"nothing is decided without the mappings", func(_ *config.Config, v *databases.View) { v.Local.Chassis = intent.Chassis{} }, errMappingsUnknown.Error()},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var cfg config.Config
			var v databases.View
			v.Local.Chassis = intent.Chassis{ID: "node", Mappings: []intent.Mapping{{Physnet: "public", Bridge: "br-ex"}, {Physnet: "inner", Bridge: "br-vlan"}}}
			tt.change(&cfg, &v)
			var got string
			err := checkInheritedVLANs(cfg, v, inherited)
			if unlisted, ok := errors.AsType[UnlistedVLANs](err); ok {
				got = unlisted.Line()
			} else if err != nil {
				got = fmt.Sprint(err)
			}
			if got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}
