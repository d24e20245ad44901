package vswitch

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// This file keeps the monitored rows, and derives a Snapshot from them.

const (
	// integrationBridgeKey is the key of the switch's external_ids that names the bridge of ovn-controller.
	integrationBridgeKey = "ovn-bridge"
	// startupKey is the key of that bridge's external_ids in which ovn-controller notes when it has started.
	startupKey = "ovn-startup-ts"
)

type rootRow struct {
	UUID        string            `ovsdb:"_uuid"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type bridgeRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	Ports       []string          `ovsdb:"ports"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type portRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Interfaces  []string          `ovsdb:"interfaces"`
	Tag         *int              `ovsdb:"tag"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type interfaceRow struct {
	UUID       string            `ovsdb:"_uuid"`
	Name       string            `ovsdb:"name"`
	Type       string            `ovsdb:"type"`
	OFPort     *int              `ovsdb:"ofport"`
	MTU        *int              `ovsdb:"mtu"`
	MTURequest *int              `ovsdb:"mtu_request"`
	Options    map[string]string `ovsdb:"options"`
}

// rows holds each table's rows by UUID.
type rows struct {
	roots      map[string]rootRow
	bridges    map[string]bridgeRow
	ports      map[string]portRow
	interfaces map[string]interfaceRow
}

func newRows() *rows {
	return &rows{
		roots:      map[string]rootRow{},
		bridges:    map[string]bridgeRow{},
		ports:      map[string]portRow{},
		interfaces: map[string]interfaceRow{},
	}
}

// Add stores or deletes the row of a change.
func (r *rows) Add(c ovsdb.Change) {
	switch row := c.Row.(type) {
	case *rootRow:
		put(r.roots, row.UUID, row, c.Deleted)
	case *bridgeRow:
		put(r.bridges, row.UUID, row, c.Deleted)
	case *portRow:
		put(r.ports, row.UUID, row, c.Deleted)
	case *interfaceRow:
		put(r.interfaces, row.UUID, row, c.Deleted)
	}
}

func put[R any](table map[string]R, id string, row *R, deleted bool) {
	if deleted {
		delete(table, id)
	} else {
		table[id] = *row
	}
}

func (r *rows) snapshot(hostname string) Snapshot {
	var ids map[string]string
	for _, root := range r.roots { // The schema allows only one root row.
		ids = root.ExternalIDs
	}
	chassis := ids["system-id"]
	// As in ovn-controller, a key that ends in the chassis's name overrides the plain key.
	setting := func(key string) string { return cmp.Or(ids[key+"-"+chassis], ids[key]) }

	s := Snapshot{
		OtherMappings:   valuesByChassis(ids, mappingsKey),
		SBRemote:        setting("ovn-remote"),
		NBRemote:        ids["ovn-nb-remote"],
		GatewaysDrained: ids[drainedKey] != "",
		Tunnels:         r.tunnelAddresses(),
		TunnelPorts:     r.tunnelPorts(),
	}
	s.Controllers = r.controllers(ids)
	s.Chassis.ID = chassis
	s.Chassis.Hostname = cmp.Or(setting("hostname"), hostname)
	s.Chassis.Mappings, s.Skipped = parseMappings(setting(mappingsKey))

	allMappings := slices.Clone(s.Chassis.Mappings)
	for _, list := range s.OtherMappings {
		others, _ := parseMappings(list) // MappingsOf reports the entries that are skipped.
		allMappings = append(allMappings, others...)
	}
	s.Bridges = r.mappedBridges(allMappings)
	return s
}

// controllers returns the integration bridge of each chassis that names its own, and under "" that of any other.
func (r *rows) controllers(ids map[string]string) map[string]state.Controller {
	names := map[string]string{"": cmp.Or(ids[integrationBridgeKey], "br-int")}
	maps.Copy(names, valuesByChassis(ids, integrationBridgeKey))

	controllers := map[string]state.Controller{}
	for chassis, name := range names {
		// Other keys begin in the same way, such as ovn-bridge-mappings. They give entries that nobody asks for.
		device, err := state.ParseDevice(name)
		if err != nil {
			continue
		}
		controller := state.Controller{Bridge: device}
		for _, bridge := range r.bridges {
			if bridge.Name == name {
				controller.HasRun = bridge.ExternalIDs[startupKey] != ""
			}
		}
		controllers[chassis] = controller
	}
	return controllers
}

// valuesByChassis returns the values of the keys of the form SETTING-CHASSIS, or nil if there is none.
func valuesByChassis(ids map[string]string, setting string) map[string]string {
	lists := map[string]string{}
	for key, list := range ids {
		chassis, found := strings.CutPrefix(key, setting+"-")
		if found {
			lists[chassis] = list
		}
	}
	if len(lists) == 0 {
		return nil
	}
	return lists
}

// mappedBridges returns the existing bridges that the mappings name, sorted by name.
func (r *rows) mappedBridges(mappings []intent.Mapping) []Bridge {
	mapped := map[string]bool{}
	for _, m := range mappings {
		mapped[string(m.Bridge)] = true
	}

	var bridges []Bridge
	for _, row := range r.bridges {
		if mapped[row.Name] {
			bridges = append(bridges, Bridge{Name: row.Name, Ports: r.portsOf(row), MTU: r.mtuOf(row)})
		}
	}
	slices.SortFunc(bridges, func(a, b Bridge) int { return strings.Compare(a.Name, b.Name) })
	return bridges
}

func (r *rows) tunnelAddresses() []netip.Addr {
	var addresses []netip.Addr
	for _, row := range r.interfaces {
		text := row.Options["remote_ip"]
		if text == "" { // Most interfaces are taps, and a failed parse would allocate an error for each.
			continue
		}
		ip, err := netip.ParseAddr(text)
		if err == nil { // The option may also be "flow".
			addresses = append(addresses, ip.Unmap().WithZone(""))
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

func (r *rows) tunnelPorts() []uint16 {
	var ports []uint16
	for _, row := range r.interfaces {
		text := row.Options["dst_port"]
		if text == "" {
			continue
		}
		port, err := strconv.ParseUint(text, 10, 16)
		if err == nil {
			ports = append(ports, uint16(port))
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// isOurs reports whether the port has the mark that the dataplane gives the agent's ports.
func (p portRow) isOurs() bool { return p.ExternalIDs["owner"] == "ovn-bgp-agent" }

// mtuOf works out a bridge's MTU as OVS does, but ignores the agent's own ports. The agent gives
// those the resulting MTU, so counting them would keep the result from ever rising.
func (r *rows) mtuOf(bridge bridgeRow) int {
	const ethernetMTU = 1500
	var mtus []int
	for _, portID := range bridge.Ports {
		port := r.ports[portID]
		for _, interfaceID := range port.Interfaces {
			iface := r.interfaces[interfaceID]
			if iface.Name == bridge.Name && iface.MTURequest != nil {
				return *iface.MTURequest
			}
			if iface.MTU != nil && iface.Type != "internal" && !port.isOurs() {
				mtus = append(mtus, *iface.MTU)
			}
		}
	}
	if len(mtus) == 0 {
		return ethernetMTU
	}
	return slices.Min(mtus)
}

// portsOf returns a Port for each interface of a bridge, sorted by name.
func (r *rows) portsOf(bridge bridgeRow) []Port {
	var ports []Port
	for _, portID := range bridge.Ports {
		port := r.ports[portID]
		for _, interfaceID := range port.Interfaces {
			iface := r.interfaces[interfaceID]
			ports = append(ports, Port{
				Name:       iface.Name,
				Type:       iface.Type,
				Tag:        state.VLAN(ovsdb.Value(port.Tag)),
				OFPort:     iface.openFlowPort(),
				Ours:       port.isOurs(),
				MTURequest: ovsdb.Value(iface.MTURequest),
			})
		}
	}
	slices.SortFunc(ports, func(a, b Port) int { return strings.Compare(a.Name, b.Name) })
	return ports
}

// openFlowPort returns zero if ofport is not set yet, or is the -1 of an interface that has failed.
func (i interfaceRow) openFlowPort() uint16 {
	number := ovsdb.Value(i.OFPort)
	if number <= 0 || number > math.MaxUint16 {
		return 0
	}
	return uint16(number)
}
