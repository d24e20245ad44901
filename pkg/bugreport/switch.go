package bugreport

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/ovsdb/oneshot"
	"ovn-bgp-agent/pkg/vswitch"
)

// This file writes ovs.txt: the switch's settings, its bridges and ports as "ovs-vsctl show"
// would list them, and the agent's flows.

// runDir is where distributions have the sockets of Open vSwitch.
const runDir = "/run/openvswitch"

// agentCookies selects the agent's flows: those with the cookie 998 or 999, and those of the barrier.
var agentCookies = []string{"cookie=998/0xfffffffffffffffe", "cookie=0x3e5000000000000/0xffff000000000000"}

type rootRow struct {
	Version     *string           `ovsdb:"ovs_version"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

// connectionRow is a row of the table Manager or Controller.
type connectionRow struct {
	UUID      string `ovsdb:"_uuid"`
	Target    string `ovsdb:"target"`
	Connected bool   `ovsdb:"is_connected"`
}

type bridgeRow struct {
	Name         string   `ovsdb:"name"`
	FailMode     *string  `ovsdb:"fail_mode"`
	DatapathType string   `ovsdb:"datapath_type"`
	Controllers  []string `ovsdb:"controller"`
	Ports        []string `ovsdb:"ports"`
}

type portRow struct {
	UUID       string   `ovsdb:"_uuid"`
	Name       string   `ovsdb:"name"`
	Tag        *int     `ovsdb:"tag"`
	Trunks     []int    `ovsdb:"trunks"`
	Interfaces []string `ovsdb:"interfaces"`
}

type interfaceRow struct {
	UUID      string            `ovsdb:"_uuid"`
	Name      string            `ovsdb:"name"`
	Type      string            `ovsdb:"type"`
	Options   map[string]string `ovsdb:"options"`
	Error     *string           `ovsdb:"error"`
	BFDStatus map[string]string `ovsdb:"bfd_status"`
}

// switchState is what has been read from the switch's database.
type switchState struct {
	remote string
	// err says why the rows could not be read.
	err error

	roots       []rootRow
	managers    []connectionRow
	controllers []connectionRow
	bridges     []bridgeRow
	ports       []portRow
	interfaces  []interfaceRow
}

// readSwitch reads the database at the usual socket if at names no remote.
func readSwitch(ctx context.Context, at ovsdb.Options) *switchState {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	at.Remote = cmp.Or(at.Remote, "unix:"+filepath.Join(runDir, "db.sock"))
	at.Timeout = timeout

	s := &switchState{remote: at.Remote}
	conn, err := vswitch.Dial(ctx, at)
	if err != nil {
		s.err = err
		return s
	}
	defer conn.Close()
	s.err = conn.Read(ctx,
		oneshot.Select("Open_vSwitch", &s.roots),
		oneshot.Select("Manager", &s.managers),
		oneshot.Select("Controller", &s.controllers),
		oneshot.Select("Bridge", &s.bridges),
		oneshot.Select("Port", &s.ports),
		oneshot.Select("Interface", &s.interfaces))
	return s
}

// title returns the heading for something that was read from the database.
func (s *switchState) title(what string) string { return s.remote + ": " + what }

// root returns an empty row if the database has none.
func (s *switchState) root() rootRow {
	if len(s.roots) == 0 {
		return rootRow{}
	}
	return s.roots[0]
}

func (s *switchState) version() string { return valueOf(s.root().Version) }

func (s *switchState) describe(ctx context.Context) string {
	var t transcript
	var externalIDs outline
	externalIDs.addMap(0, "external_ids", s.root().ExternalIDs)
	t.add(s.title("external_ids"), externalIDs.String(), s.err)
	t.add(s.title("bridges and ports"), s.listBridges(), s.err)

	for _, socket := range s.bridgeSockets() {
		for _, cookies := range agentCookies {
			t.run(ctx, "ovs-ofctl", "-O", "OpenFlow10,OpenFlow13,OpenFlow15", "dump-flows", "unix:"+socket, cookies)
		}
	}
	return t.String()
}

// bridgeSockets returns the OpenFlow socket of each bridge. It looks beside the database's
// socket, and if none is there, in runDir.
func (s *switchState) bridgeSockets() []string {
	dirs := []string{runDir}
	database, isSocket := strings.CutPrefix(s.remote, "unix:")
	if isSocket {
		dirs = []string{filepath.Dir(database), runDir}
	}
	for _, dir := range dirs {
		sockets, _ := filepath.Glob(filepath.Join(dir, "*.mgmt")) // A bad pattern just finds nothing.
		if len(sockets) > 0 {
			return sockets
		}
	}
	return nil
}

// listBridges returns the managers and the bridges, with all that is on each bridge.
func (s *switchState) listBridges() string {
	slices.SortFunc(s.bridges, func(a, b bridgeRow) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(s.ports, func(a, b portRow) int { return strings.Compare(a.Name, b.Name) })
	interfaces := map[string]interfaceRow{}
	for _, iface := range s.interfaces {
		interfaces[iface.UUID] = iface
	}

	var o outline
	for _, manager := range s.managers {
		o.addLine(0, "Manager %s, is_connected: %t", manager.Target, manager.Connected)
	}
	for _, bridge := range s.bridges {
		o.addLine(0, "Bridge %s", bridge.Name)
		o.addColumn(1, "fail_mode", valueOf(bridge.FailMode))
		o.addColumn(1, "datapath_type", bridge.DatapathType)
		for _, controller := range s.controllers {
			if slices.Contains(bridge.Controllers, controller.UUID) {
				o.addLine(1, "Controller %s, is_connected: %t", controller.Target, controller.Connected)
			}
		}
		for _, port := range s.ports {
			if slices.Contains(bridge.Ports, port.UUID) {
				o.addPort(port, interfaces)
			}
		}
	}
	return o.String()
}

// valueOf returns the text of an optional column, which is empty if the column has no value.
func valueOf[T any](optional *T) string {
	if optional == nil {
		return ""
	}
	return fmt.Sprint(*optional)
}

// outline is text in which indentation shows what belongs to what.
type outline struct {
	strings.Builder
}

// addLine keeps a value with a line break on one line, so that hideSecrets hides all of a secret.
func (o *outline) addLine(depth int, format string, args ...any) {
	line := strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", `\n`)
	fmt.Fprintln(o, strings.Repeat("    ", depth)+line)
}

// addColumn leaves out a column without a value.
func (o *outline) addColumn(depth int, column, value string) {
	if value != "" {
		o.addLine(depth, "%s: %s", column, value)
	}
}

// addMap gives each key a line of its own, so that hideSecrets hides no other key with a secret.
func (o *outline) addMap(depth int, column string, pairs map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		o.addLine(depth, "%s:%s=%s", column, key, pairs[key])
	}
}

func (o *outline) addPort(port portRow, interfaces map[string]interfaceRow) {
	o.addLine(1, "Port %s", port.Name)
	o.addColumn(2, "tag", valueOf(port.Tag))
	if len(port.Trunks) > 0 {
		o.addColumn(2, "trunks", fmt.Sprint(port.Trunks))
	}
	for _, id := range port.Interfaces {
		iface := interfaces[id]
		o.addLine(2, "Interface %s", iface.Name)
		o.addColumn(3, "type", iface.Type)
		o.addMap(3, "options", iface.Options)
		o.addColumn(3, "error", valueOf(iface.Error))
		o.addMap(3, "bfd_status", iface.BFDStatus)
	}
}
