package ovs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-logr/logr"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"

	"ovn-bgp-agent/dataplane/command"
	"ovn-bgp-agent/dataplane/state"
)

// Layout is the bridges and ports of the switch at one moment.
type Layout struct {
	// Taps has the device of each logical port that is plugged in.
	Taps    map[string]state.Device
	bridges map[state.Device]bool
	ports   map[state.Device]port
}

type port struct {
	state.Port
	marked bool
	// exotic is set for a bond, a patch port, a tunnel and the like.
	exotic bool
}

type bridgeRow struct {
	UUID  string   `ovsdb:"_uuid"`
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
	UUID        string            `ovsdb:"_uuid"`
	Name        string            `ovsdb:"name"`
	Type        string            `ovsdb:"type"`
	MTU         *int              `ovsdb:"mtu_request"`
	ExternalIDs map[string]string `ovsdb:"external_ids"`
}

// database prefers the socket where deployers mount it to where a build of Open
// vSwitch from source has it.
func database() string {
	socket := filepath.Join(runDir, "db.sock")
	other := filepath.Join(cmp.Or(os.Getenv("OVS_RUNDIR"), "/usr/local/var/run/openvswitch"), "db.sock")
	if !exists(socket) && exists(other) {
		socket = other
	}
	return "unix:" + socket
}

// vsctl writes to the database, and waits until ovs-vswitchd has acted on it.
func vsctl(ctx context.Context, args ...string) (string, error) {
	return command.Run(ctx, timeout, "", "ovs-vsctl", append([]string{"--db=" + database()}, args...)...)
}

// ReadLayout asks the switch's database.
func ReadLayout(ctx context.Context) (*Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	tables, err := model.NewClientDBModel("Open_vSwitch", map[string]model.Model{"Bridge": &bridgeRow{}, "Port": &portRow{}, "Interface": &interfaceRow{}})
	if err != nil {
		return nil, err
	}
	db, err := client.NewOVSDBClient(tables, client.WithEndpoint(database()), client.WithLogger(new(logr.Discard())))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	if err := db.Connect(ctx); err != nil {
		return nil, err
	}
	b, p, i := &bridgeRow{}, &portRow{}, &interfaceRow{}
	if _, err := db.Monitor(ctx, db.NewMonitor(
		client.WithTable(b, &b.Name, &b.Ports),
		client.WithTable(p, &p.Name, &p.Tag, &p.ExternalIDs),
		client.WithTable(i, &i.Name, &i.Type, &i.MTU, &i.ExternalIDs),
	)); err != nil {
		return nil, fmt.Errorf("read %s: %w", database(), err)
	}
	var bridges []bridgeRow
	var ports []portRow
	var interfaces []interfaceRow
	if err := errors.Join(db.List(ctx, &bridges), db.List(ctx, &ports), db.List(ctx, &interfaces)); err != nil {
		return nil, err
	}
	return newLayout(bridges, ports, interfaces), nil
}

func newLayout(bridges []bridgeRow, ports []portRow, interfaces []interfaceRow) *Layout {
	l := &Layout{Taps: map[string]state.Device{}, bridges: map[state.Device]bool{}, ports: map[state.Device]port{}}
	bridgeOf, interfaceOf := map[string]state.Device{}, map[string]interfaceRow{}
	for _, row := range bridges {
		l.bridges[state.Device(row.Name)] = true
		for _, id := range row.Ports {
			bridgeOf[id] = state.Device(row.Name)
		}
	}
	for _, row := range interfaces {
		interfaceOf[row.Name] = row
		if id := row.ExternalIDs["iface-id"]; id != "" {
			l.Taps[id] = state.Device(row.Name)
		}
	}
	for _, row := range ports {
		device, single := interfaceOf[row.Name]
		l.ports[state.Device(row.Name)] = port{
			Port: state.Port{
				Bridge: bridgeOf[row.UUID], Name: state.Device(row.Name), Internal: device.Type == "internal",
				Tag: state.VLAN(*cmp.Or(row.Tag, new(0))), MTU: *cmp.Or(device.MTU, new(0)),
			},
			marked: row.ExternalIDs[markKey] == markValue,
			exotic: !single || !slices.Contains([]string{"", "system", "internal"}, device.Type),
		}
	}
	return l
}

func (l *Layout) usableBridges() []state.Device {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.bridges)), func(name state.Device) bool {
		_, err := state.ParseDevice(string(name))
		return err != nil
	})
}

// TryVsctl asks the database something harmless.
func TryVsctl(ctx context.Context) error {
	_, err := vsctl(ctx, "list-br")
	return err
}
