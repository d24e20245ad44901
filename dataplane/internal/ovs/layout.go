package ovs

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/dataplane/internal/command"
	"ovn-bgp-agent/dataplane/state"
)

// Layout is the bridges and ports of the switch at one moment.
type Layout struct {
	bridges map[state.Device]bool
	ports   map[state.Device]port
}

type port struct {
	state.Port
	marked bool
	// exotic is set for a bond, a patch port, a tunnel and the like.
	exotic bool
}

// vsctl prefers the socket where deployers mount it, as target does.
func vsctl(ctx context.Context, args ...string) (string, error) {
	socket := filepath.Join(runDir, "db.sock")
	if _, err := os.Stat(socket); err == nil {
		args = append([]string{"--db=unix:" + socket}, args...)
	}
	return command.Run(ctx, timeout, "", "ovs-vsctl", args...)
}

// ReadLayout asks the switch's database.
func ReadLayout(ctx context.Context) (*Layout, error) {
	out, err := vsctl(ctx, "--format=json",
		"--", "--columns=name,ports", "list", "Bridge",
		"--", "--columns=_uuid,name,tag,external_ids", "list", "Port",
		"--", "--columns=name,type", "list", "Interface")
	if err != nil {
		return nil, err
	}
	l, err := parseLayout(out)
	if err != nil {
		return nil, fmt.Errorf("read the output of ovs-vsctl: %w", err)
	}
	return l, nil
}

func parseLayout(text string) (*Layout, error) {
	var bridges, ports, interfaces []ovsdb.Row
	listings := json.NewDecoder(strings.NewReader(text))
	for _, rows := range []*[]ovsdb.Row{&bridges, &ports, &interfaces} {
		var err error
		if *rows, err = decodeListing(listings); err != nil {
			return nil, err
		}
	}
	l := &Layout{bridges: map[state.Device]bool{}, ports: map[state.Device]port{}}
	bridgeOf := map[ovsdb.UUID]state.Device{}
	for _, row := range bridges {
		name := state.Device(cell[string](row, "name"))
		l.bridges[name] = true
		for _, member := range append(cell[ovsdb.OvsSet](row, "ports").GoSet, row["ports"]) {
			if id, ok := member.(ovsdb.UUID); ok {
				bridgeOf[id] = name
			}
		}
	}
	types := map[string]string{}
	for _, row := range interfaces {
		types[cell[string](row, "name")] = cell[string](row, "type")
	}
	for _, row := range ports {
		name := cell[string](row, "name")
		kind, single := types[name]
		l.ports[state.Device(name)] = port{
			Port: state.Port{
				Bridge: bridgeOf[cell[ovsdb.UUID](row, "_uuid")], Name: state.Device(name),
				Tag: state.VLAN(cell[float64](row, "tag")), Internal: kind == "internal",
			},
			marked: cell[ovsdb.OvsMap](row, "external_ids").GoMap[markKey] == markValue,
			exotic: !single || !slices.Contains([]string{"", "system", "internal"}, kind),
		}
	}
	return l, nil
}

// decodeListing turns one table, whose cells are in OVSDB's notation, into rows.
func decodeListing(listings *json.Decoder) ([]ovsdb.Row, error) {
	var listing struct {
		Headings []string
		Data     [][]json.RawMessage
	}
	if err := listings.Decode(&listing); err != nil {
		return nil, err
	}
	rows := make([]ovsdb.Row, len(listing.Data))
	for i, cells := range listing.Data {
		if len(cells) != len(listing.Headings) {
			return nil, fmt.Errorf("a row has %d cells for the columns %q", len(cells), listing.Headings)
		}
		named := map[string]json.RawMessage{}
		for j, heading := range listing.Headings {
			named[heading] = cells[j]
		}
		object, err := json.Marshal(named)
		if err == nil {
			err = json.Unmarshal(object, &rows[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// cell is zero for an empty optional column. A set of one member is that member.
func cell[T any](row ovsdb.Row, column string) T {
	value, _ := row[column].(T)
	return value
}

// Bridges lists the bridges with names that the agent could have used.
func (l *Layout) Bridges() []state.Device {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.bridges)), func(name state.Device) bool {
		_, err := state.ParseDevice(string(name))
		return err != nil
	})
}
