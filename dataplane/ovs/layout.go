package ovs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovsdb/oneshot"
)

// The agent's ports have this key and value in their external_ids.
const (
	markKey   = "owner"
	markValue = "ovn-bgp-agent"
)

// pythonAgentVeth matches the names of the veth ports that the Python agent adds, without
// a mark. Its vlan-N ports could as well be an operator's, so those are adopted only while wanted.
var pythonAgentVeth = regexp.MustCompile(`^(veth-ovs-[0-9]+|ovs[0-9a-f]{8}-[0-9a-f]{2})$`)

// Layout is the bridges and ports of the switch at one moment. It is never modified.
type Layout struct {
	// Taps maps the iface-id of each logical port that is plugged in to its device.
	Taps map[string]state.Device

	// bridges is sorted. It leaves out the names that are not valid for a state.Device.
	bridges []state.Device
	ports   map[state.Device]port
	// ownPorts holds, by name, the ports that the agent may remove. With this list,
	// a pass need not look at the ports of the VMs.
	ownPorts []port
}

// Bridges returns, sorted, the bridges that have a name which the agent could have used.
// The caller owns the result.
func (l *Layout) Bridges() []state.Device { return slices.Clone(l.bridges) }

// port is a port that exists in the switch's database.
type port struct {
	state.Port
	uuid string
	// marked is set if external_ids has the agent's mark.
	marked bool
	// special is set unless the port is one system or internal interface. The agent adds
	// no special ports, such as bonds, patch ports and tunnels.
	special bool
}

// ours reports whether this agent or the Python agent has added the port.
func (p port) ours() bool {
	if p.marked {
		return true
	}
	return !p.special && !p.Internal && pythonAgentVeth.MatchString(string(p.Name))
}

type bridgeRow struct {
	Name  string   `ovsdb:"name"`
	Ports []string `ovsdb:"ports"`
}

type portRow struct {
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	Tag         *int              `ovsdb:"tag"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

type interfaceRow struct {
	Name        string            `ovsdb:"name"`
	Type        string            `ovsdb:"type"`
	MTU         *int              `ovsdb:"mtu_request"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

// Layout returns the switch's bridges and ports. It asks the database the first time, and
// then only after Reread, ForgetLayout, Write, a change of the database, or a failed read.
func (s *Switch) Layout(ctx context.Context) (*Layout, error) {
	var err error
	if s.layout == nil {
		s.layout, err = s.ReadLayout(ctx)
	}
	return s.layout, err
}

// ReadLayout asks the database for the switch's bridges and ports, and does not keep the
// answer. It is safe for any goroutine.
func (s *Switch) ReadLayout(ctx context.Context) (*Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dial(ctx, *s.database.Load())
	if err != nil {
		return nil, err
	}
	defer conn.Close()

	var bridges []bridgeRow
	var ports []portRow
	var interfaces []interfaceRow
	err = conn.Read(ctx,
		oneshot.Select("Bridge", &bridges),
		oneshot.Select("Port", &ports),
		oneshot.Select("Interface", &interfaces))
	if err != nil {
		return nil, fmt.Errorf("list the bridges and ports: %w", err)
	}
	return newLayout(bridges, ports, interfaces), nil
}

func newLayout(bridges []bridgeRow, ports []portRow, interfaces []interfaceRow) *Layout {
	l := &Layout{Taps: map[string]state.Device{}, ports: map[state.Device]port{}}

	bridgeOfPort := map[string]state.Device{}
	for _, row := range bridges {
		name := state.Device(row.Name)
		if isValidName(name) {
			l.bridges = append(l.bridges, name)
		}
		for _, uuid := range row.Ports {
			bridgeOfPort[uuid] = name
		}
	}
	slices.Sort(l.bridges)

	interfaceNamed := map[string]interfaceRow{}
	for _, row := range interfaces {
		interfaceNamed[row.Name] = row
		logicalPort := row.ExternalIDs["iface-id"]
		if logicalPort != "" {
			l.Taps[logicalPort] = state.Device(row.Name)
		}
	}

	for _, row := range ports {
		// Only a bond has no interface with the port's own name.
		iface, found := interfaceNamed[row.Name]
		isPlain := found && slices.Contains([]string{"", "system", "internal"}, iface.Type)
		l.ports[state.Device(row.Name)] = port{
			Port: state.Port{
				Bridge:   bridgeOfPort[row.UUID],
				Name:     state.Device(row.Name),
				Tag:      state.VLAN(*cmp.Or(row.Tag, new(0))),
				Internal: iface.Type == "internal",
				MTU:      *cmp.Or(iface.MTU, new(0)),
			},
			uuid:    row.UUID,
			marked:  row.ExternalIDs[markKey] == markValue,
			special: !isPlain,
		}
	}

	for _, name := range slices.Sorted(maps.Keys(l.ports)) {
		if l.ports[name].ours() && isValidName(name) {
			l.ownPorts = append(l.ownPorts, l.ports[name])
		}
	}
	return l
}

// isValidName reports whether the agent could have chosen a name. The database takes any
// text as a name, and such text must not reach a program's arguments.
func isValidName(name state.Device) bool {
	_, err := state.ParseDevice(string(name))
	return err == nil
}
