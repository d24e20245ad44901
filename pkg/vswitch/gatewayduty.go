package vswitch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/pkg/ovsdb"
)

const (
	optionsKey = "ovn-cms-options"
	// gatewayOption has Neutron schedule routers' gateways on the chassis.
	gatewayOption = "enable-chassis-as-gw"
	// drainedKey says that the agent has taken that option away. Like the options, it
	// outlasts a reboot.
	drainedKey = "ovn-bgp-agent-drained-gateways"
)

// gatewayEdits returns the external_ids to set in order to take the chassis out of
// gateway duty, or to give back what was taken. An empty mark is to be removed.
func gatewayEdits(ids map[string]string, drained bool) map[string]string {
	key := optionsKey + "-" + ids["system-id"]
	if _, exists := ids[key]; !exists {
		key = optionsKey
	}
	options := strings.FieldsFunc(ids[key], func(r rune) bool { return r == ',' })
	rest := slices.DeleteFunc(slices.Clone(options), func(o string) bool { return strings.TrimSpace(o) == gatewayOption })
	switch onDuty := len(rest) < len(options); {
	case drained && onDuty:
		return map[string]string{key: strings.Join(rest, ","), drainedKey: "true"}
	case drained || ids[drainedKey] == "":
		return nil
	case onDuty:
		return map[string]string{drainedKey: ""}
	}
	return map[string]string{key: strings.Join(append([]string{gatewayOption}, rest...), ","), drainedKey: ""}
}

// SetGatewaysDrained takes the chassis out of gateway duty, or undoes that. It leaves
// the other options as they are, and gives no chassis a duty that it did not have.
func SetGatewaysDrained(ctx context.Context, at ovsdb.Options, drained bool) error {
	const table, column = "Open_vSwitch", "external_ids"
	db, err := ovsdb.DialLeader(ctx, table, at)
	if err != nil {
		return fmt.Errorf("connect to Open vSwitch: %w", err)
	}
	defer db.Close()
	found, err := db.Transact(ctx, wire.Operation{Op: wire.OperationSelect, Table: table, Columns: []string{column}})
	if err != nil {
		return fmt.Errorf("read %s: %w", optionsKey, err)
	} else if len(found[0].Rows) != 1 {
		return errors.New("the Open vSwitch database is empty")
	}
	was, _ := found[0].Rows[0][column].(wire.OvsMap)
	ids := map[string]string{}
	for key, value := range was.GoMap {
		ids[fmt.Sprint(key)] = fmt.Sprint(value)
	}
	edits := gatewayEdits(ids, drained)
	if len(edits) == 0 {
		return nil
	}
	next := wire.OvsMap{GoMap: maps.Clone(was.GoMap)}
	for key, value := range edits {
		if next.GoMap[key] = value; key == drainedKey && value == "" {
			delete(next.GoMap, key)
		}
	}
	// The condition keeps a change of someone else's from being undone.
	written, err := db.Transact(ctx, wire.Operation{
		Op: wire.OperationUpdate, Table: table, Row: wire.Row{column: next},
		Where: []wire.Condition{wire.NewCondition(column, wire.ConditionEqual, was)},
	})
	if err == nil && written[0].Count == 0 {
		err = errors.New("someone else has just changed external_ids; try again")
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", optionsKey, err)
	}
	return nil
}
