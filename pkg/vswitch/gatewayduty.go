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
	"ovn-bgp-agent/pkg/ovsdb/oneshot"
)

// This file takes the chassis out of gateway duty for a drain, and gives the duty back.

const (
	// optionsKey is the key of external_ids that holds the chassis's options for Neutron.
	optionsKey = "ovn-cms-options"
	// gatewayOption lets Neutron schedule routers' gateways on the chassis.
	gatewayOption = "enable-chassis-as-gw"
	// drainedKey is the key of external_ids that records that the agent has removed gatewayOption.
	// It is kept beside the options so that it outlasts a reboot, as they do.
	drainedKey = "ovn-bgp-agent-drained-gateways"
)

// SetGatewaysDrained takes the chassis out of gateway duty, or undoes that. It leaves the other
// options as they are, and gives no duty to a chassis that did not have it.
func SetGatewaysDrained(ctx context.Context, at ovsdb.Options, drained bool) error {
	conn, err := Dial(ctx, at)
	if err != nil {
		return fmt.Errorf("connect to Open vSwitch: %w", err)
	}
	defer conn.Close()

	var roots []rootRow
	err = conn.Read(ctx, oneshot.Select(rootTable, &roots))
	if err != nil {
		return fmt.Errorf("read %s: %w", optionsKey, err)
	}
	if len(roots) != 1 {
		return errors.New("the Open vSwitch database is empty")
	}

	before := roots[0].ExternalIDs
	edits := gatewayEdits(before, drained)
	if len(edits) == 0 {
		return nil
	}
	after := maps.Clone(before)
	maps.Copy(after, edits)
	if after[drainedKey] == "" {
		delete(after, drainedKey)
	}

	err = replaceExternalIDs(ctx, conn, before, after)
	if err != nil {
		return fmt.Errorf("write %s: %w", optionsKey, err)
	}
	return nil
}

// gatewayEdits returns the keys of external_ids to set, in order to take the chassis out of
// gateway duty or to give the duty back. An empty value of drainedKey means to remove that key.
func gatewayEdits(ids map[string]string, drained bool) map[string]string {
	// ovn-controller prefers a key that ends in the chassis's name.
	key := optionsKey + "-" + ids["system-id"]
	_, hasOwnKey := ids[key]
	if !hasOwnKey {
		key = optionsKey
	}

	options := strings.FieldsFunc(ids[key], func(r rune) bool { return r == ',' })
	isGatewayOption := func(option string) bool { return strings.TrimSpace(option) == gatewayOption }
	onDuty := slices.ContainsFunc(options, isGatewayOption)
	others := slices.DeleteFunc(options, isGatewayOption)
	dutyWasTaken := ids[drainedKey] != ""

	switch {
	case drained && onDuty:
		return map[string]string{key: strings.Join(others, ","), drainedKey: "true"}
	case drained || !dutyWasTaken:
		return nil
	case onDuty: // Someone else has already given the duty back.
		return map[string]string{drainedKey: ""}
	}
	restored := append([]string{gatewayOption}, others...)
	return map[string]string{key: strings.Join(restored, ","), drainedKey: ""}
}

// replaceExternalIDs writes after only if the switch's external_ids are still equal to before.
// So it cannot undo a change that someone else has made since they were read.
func replaceExternalIDs(ctx context.Context, conn *oneshot.Conn, before, after map[string]string) error {
	results, err := conn.Transact(ctx, wire.Operation{
		Op:    wire.OperationUpdate,
		Table: rootTable,
		Where: []wire.Condition{oneshot.Equal("external_ids", encodeMap(before))},
		Row:   wire.Row{"external_ids": encodeMap(after)},
	})
	if err != nil {
		return err
	}
	if results[0].Count == 0 {
		return errors.New("someone else has just changed external_ids; try again")
	}
	return nil
}

func encodeMap(pairs map[string]string) wire.OvsMap {
	encoded, _ := wire.NewOvsMap(pairs) // It fails only for a value that is no map.
	return encoded
}
