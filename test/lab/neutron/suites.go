package neutron

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"ovn-bgp-agent/test/lab"
)

// This file works around faults of the programs in other suites than Debian 13.

func isNeutron21() bool { return os.Getenv("LAB_SUITE") == "bookworm" }

// showToNeutron21 copies a setting of a node to the external_ids of its Chassis. Debian
// 12's Neutron reads it there, where its OVN no longer writes it.
func (c *Cloud) showToNeutron21(node *lab.Node, key string) {
	if isNeutron21() {
		value := node.VSCtl("--if-exists", "get", "Open_vSwitch", ".", "external_ids:"+key)
		c.SBCtl("set", "Chassis", node.SystemID, fmt.Sprintf("external_ids:%s=%q", key, strings.Trim(value, `"`)))
	}
}

// letARPIn undoes what OVN 26.03.2 reverts. Until then, a provider network with a
// router takes ARP requests from outside only on that router's gateway node.
func (c *Cloud) letARPIn() {
	for _, node := range c.Nodes {
		if version := node.Run("ovn-controller", "--version"); strings.Contains(version, " 26.03.0\n") || strings.Contains(version, " 26.03.1\n") {
			// This is just above the drop in ls_in_apply_port_sec, and has the same match.
			node.OFCtl("-O", "OpenFlow15", "add-flow", "br-int", "table=9,priority=71,arp,reg0=0x400000/0x400000,actions=resubmit(,10)")
		}
	}
}

// virtualAddresses leaves a virtual port one address under Neutron 21, which drops the
// others from its row whenever it writes that again.
func (n *Network) virtualAddresses() Attrs {
	if isNeutron21() {
		return Attrs{"fixed_ips": []Attrs{{"subnet_id": n.Subnets[0].ID}}}
	}
	return nil
}

// Misname gives a port a name with control characters. Neutron 29 refuses those, but
// keeps the names that it was given before an upgrade.
func (c *Cloud) Misname(p *Port, name string) {
	if os.Getenv("LAB_SUITE") != "sid" {
		p.Update(Attrs{"name": name})
		return
	}
	quoted, err := json.Marshal(name)
	c.must(err)
	c.NBCtl("set", "Logical_Switch_Port", p.ID, `external_ids:"neutron:port_name"=`+string(quoted))
}
