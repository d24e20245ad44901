package sb

import (
	"fmt"
	"testing"

	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovsdb"
)

func TestPortsOnManyVLANsNeedNoPatternForEach(t *testing.T) {
	patternsFor := func(networks int) (patterns int) {
		rows := cloud.With(metadataPort)
		for i := range networks {
			network := fmt.Sprint("vlan", i)
			name := "neutron-" + network
			link := drivertest.Edit(patchPort("if"+network, network, "", "router"),
				key("device_owner", "network:router_interface"), key("network_name", name))
			rows = rows.With(
				&datapathRow{UUID: network, ExternalIDs: map[string]string{"name": name}},
				localnet("provnet-"+network, network, "elsewhere", new(i+1)),
				vm("vm"+network, network, "198.18.0.5/24"), link)
		}
		d := New()
		d.Follow(drivertest.Here, hosts)
		server := drivertest.Serve(d, rows)
		server.Settle()

		for i := range networks {
			if link := fmt.Sprint("ifvlan", i); !server.Holds(link) {
				t.Errorf("with %d networks, the interface %s is not held", networks, link)
			}
		}
		for clause := range d.Needs().Conditions() {
			if clause.Kind == ovsdb.KindIncludesPairs {
				patterns++
			}
		}
		return patterns
	}
	if some, many := patternsFor(2*maxInterfaceSwitches), patternsFor(10*maxInterfaceSwitches); many != some {
		t.Errorf("%d patterns have become %d", some, many)
	}
}
