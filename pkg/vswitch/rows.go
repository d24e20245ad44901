package vswitch

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

type rootRow struct {
	UUID        string            `ovsdb:"_uuid"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type bridgeRow struct {
	UUID  string   `ovsdb:"_uuid"`
	Name  string   `ovsdb:"name"`
	Ports []string `ovsdb:"ports"`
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

// rows holds each table by UUID.
type rows struct {
	roots      map[string]rootRow
	bridges    map[string]bridgeRow
	ports      map[string]portRow
	interfaces map[string]interfaceRow
}

func newRows() *rows {
	return &rows{map[string]rootRow{}, map[string]bridgeRow{}, map[string]portRow{}, map[string]interfaceRow{}}
}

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
	for _, root := range r.roots { // The schema allows only one.
		ids = root.ExternalIDs
	}
	// As for ovn-controller, a key that ends in the chassis's name comes first.
	setting := func(key string) string { return cmp.Or(ids[key+"-"+ids["system-id"]], ids[key]) }
	s := Snapshot{SBRemote: setting("ovn-remote"), NBRemote: ids["ovn-nb-remote"], GatewaysDrained: ids[drainedKey] != ""}
	s.Chassis.ID = ids["system-id"]
	s.Chassis.Hostname = cmp.Or(setting("hostname"), hostname)
	s.Chassis.Mappings, s.Skipped = parseMappings(setting(mappingsKey))
	mapped := slices.Clone(s.Chassis.Mappings)
	for key, list := range ids {
		if chassis, ok := strings.CutPrefix(key, mappingsKey+"-"); ok {
			if s.OtherMappings == nil {
				s.OtherMappings = map[string]string{}
			}
			s.OtherMappings[chassis] = list
			others, _ := parseMappings(list)
			mapped = append(mapped, others...)
		}
	}
	for _, row := range r.bridges {
		if !slices.ContainsFunc(mapped, func(m intent.Mapping) bool { return string(m.Bridge) == row.Name }) {
			continue
		}
		s.Bridges = append(s.Bridges, Bridge{
			Name:  row.Name,
			Ports: r.portsOf(row),
			MTU:   r.mtuOf(row),
		})
	}
	slices.SortFunc(s.Bridges, func(a, b Bridge) int { return strings.Compare(a.Name, b.Name) })
	s.Tunnels, s.TunnelPorts = r.tunnels(), r.tunnelPorts()
	return s
}

func (r *rows) tunnels() (ends []netip.Addr) {
	for _, row := range r.interfaces {
		if text := row.Options["remote_ip"]; text != "" {
			if ip, err := netip.ParseAddr(text); err == nil { // It may also be "flow".
				ends = append(ends, ip.Unmap().WithZone(""))
			}
		}
	}
	slices.SortFunc(ends, netip.Addr.Compare)
	return slices.Compact(ends)
}

func (r *rows) tunnelPorts() (ports []uint16) {
	for _, row := range r.interfaces {
		if text := row.Options["dst_port"]; text != "" {
			if port, err := strconv.ParseUint(text, 10, 16); err == nil {
				ports = append(ports, uint16(port))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func (p portRow) isOurs() bool { return p.ExternalIDs["owner"] == "ovn-bgp-agent" }

// mtuOf works out a bridge's MTU as OVS does, but without the agent's own ports.
// Those follow the result, and would keep it from ever changing.
func (r *rows) mtuOf(bridge bridgeRow) int {
	const ethernet = 1500
	var mtus []int
	for _, portID := range bridge.Ports {
		port := r.ports[portID]
		for _, id := range port.Interfaces {
			switch row := r.interfaces[id]; {
			case row.Name == bridge.Name && row.MTURequest != nil:
				return *row.MTURequest
			case row.MTU != nil && row.Type != "internal" && !port.isOurs():
				mtus = append(mtus, *row.MTU)
			}
		}
	}
	if len(mtus) == 0 {
		return ethernet
	}
	return slices.Min(mtus)
}

func (r *rows) portsOf(bridge bridgeRow) []Port {
	var ports []Port
	for _, portID := range bridge.Ports {
		for _, id := range r.ports[portID].Interfaces {
			row := r.interfaces[id]
			port := Port{Name: row.Name, Type: row.Type, Tag: state.VLAN(ovsdb.Value(r.ports[portID].Tag)), Ours: r.ports[portID].isOurs()}
			if n := ovsdb.Value(row.OFPort); n > 0 && n <= math.MaxUint16 {
				port.OFPort = uint16(n)
			}
			ports = append(ports, port)
		}
	}
	slices.SortFunc(ports, func(a, b Port) int { return strings.Compare(a.Name, b.Name) })
	return ports
}
