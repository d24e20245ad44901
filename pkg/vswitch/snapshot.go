package vswitch

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

const mappingsKey = "ovn-bridge-mappings"

// Snapshot is what the agent needs of the local database.
type Snapshot struct {
	Chassis intent.Chassis
	// Skipped holds the entries of ovn-bridge-mappings that cannot be used.
	Skipped []intent.Fault
	// OtherMappings holds, as written, the mappings of each further chassis that
	// shares this switch.
	OtherMappings map[string]string
	// SBRemote is external_ids:ovn-remote.
	SBRemote string
	// NBRemote is external_ids:ovn-nb-remote.
	NBRemote string
	// GatewaysDrained is set while a drain keeps the chassis out of gateway duty.
	GatewaysDrained bool
	// Bridges holds the mapped ones, by name. So a VM's tap on br-int changes nothing.
	Bridges []Bridge
	// Tunnels holds, in order, the other ends of all tunnels.
	Tunnels []netip.Addr
	// TunnelPorts holds, in order, the UDP ports that tunnels name in place of their default.
	TunnelPorts []uint16
}

// Bridge is an OVS bridge.
type Bridge struct {
	// Name is as the database has it, and need not be a valid state.Device.
	Name string
	// Ports is sorted by name. A bond appears as its members.
	Ports []Port
	// MTU is the requested one, or else the least among the ports that are not the agent's.
	MTU int
}

// Port is an interface of a bridge.
type Port struct {
	Name string
	// Type is "patch", "internal" and so on, or empty for a system device.
	Type string
	// Tag is set for an access port.
	Tag state.VLAN
	// OFPort is zero while the interface has no OpenFlow port, or has failed.
	OFPort uint16
	// Ours is set for a port that this agent has added.
	Ours bool
}

// Bridge finds a bridge by name.
func (s Snapshot) Bridge(name state.Device) (Bridge, bool) {
	i, ok := slices.BinarySearchFunc(s.Bridges, string(name), func(b Bridge, name string) int {
		return strings.Compare(b.Name, name)
	})
	if !ok {
		return Bridge{}, false
	}
	return s.Bridges[i], true
}

// MappingsOf reads the mappings of a further chassis.
func (s Snapshot) MappingsOf(chassis string) (mappings []intent.Mapping, skipped []intent.Fault) {
	mappings, skipped = parseMappings(s.OtherMappings[chassis])
	for i := range skipped {
		skipped[i].Origin.Row += "-" + chassis
	}
	return mappings, skipped
}

// parseMappings reads a list of physnet:bridge.
func parseMappings(list string) (mappings []intent.Mapping, skipped []intent.Fault) {
	for i, entry := range strings.Split(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		m, err := parseMapping(entry)
		if err == nil && slices.ContainsFunc(mappings, func(o intent.Mapping) bool { return o.Physnet == m.Physnet }) {
			err = errors.New("an earlier entry maps the same network")
		}
		if err != nil {
			skipped = append(skipped, intent.Fault{Origin: intent.Origin{
				Table: "Open_vSwitch",
				Row:   "external_ids:" + mappingsKey,
				Why:   fmt.Sprintf("entry %d, %.60q, is skipped: %v", i+1, entry, err),
			}})
			continue
		}
		m.Position = i + 1
		mappings = append(mappings, m)
	}
	return mappings, skipped
}

func parseMapping(entry string) (intent.Mapping, error) {
	physnet, name, ok := strings.Cut(entry, ":")
	if physnet = strings.TrimSpace(physnet); !ok || physnet == "" {
		return intent.Mapping{}, errors.New("it is not of the form network:bridge")
	}
	bridge, err := state.ParseDevice(strings.TrimSpace(name))
	return intent.Mapping{Physnet: intent.Physnet(physnet), Bridge: bridge}, err
}
