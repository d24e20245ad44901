package privsep

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/loader/flowcache"
	ovsdbremote "ovn-bgp-agent/pkg/ovsdb/remote"
)

// The helper does not trust the agent. This file checks every value of a request by the value's
// Go type, before the dataplane sees it.

// A rule checks the values of one type. It is not applied to the zero value, which always passes.
type rule struct {
	valueType reflect.Type
	check     func(reflect.Value) error
}

// rules must have an entry for every string type in a request. A string of any other type is
// refused, so that a new field cannot let the agent pass a command or a path to root.
var rules = indexByType(
	ruleFor(checkDevice),
	ruleFor(checkAddress),
	ruleFor(func(netip.Prefix) error { return nil }), // The parser of prefixes accepts no zone.
	ruleFor(checkTable),
	ruleFor(checkVLAN),
	ruleFor(checkVNI),
	ruleFor(checkClass),
	ruleFor(checkDuration),
	ruleFor(state.PrefixList.Validate),
	ruleFor(checkFlowCache),

	// The switch's database is the only socket that a request can name. The helper sends only
	// OVSDB requests there, and is given the contents of the TLS files instead of their paths.
	ruleFor(ovsdbremote.List.Validate),
	ruleFor(ovsdbremote.PEM.Validate),

	oneOf(state.IPv4, state.IPv6),
	oneOf(state.Add, state.Update, state.Remove),
	oneOf(state.ModeAuto, state.ModeEBPF, state.ModeOVS),
	oneOf(state.ByAddress, state.ByRoute, state.BySpeaker),
	oneOf(state.KindVRF, state.KindDummy, state.KindVLAN, state.KindBridge,
		state.KindVXLAN, state.KindVeth, state.KindOVS),
	oneOf(state.ProxyARP, state.ProxyNDP, state.Forward4, state.Forward6),
)

func checkDevice(device state.Device) error {
	_, err := state.ParseDevice(string(device))
	return err
}

// checkAddress refuses an IPv6 zone, because a zone can hold any text.
func checkAddress(ip netip.Addr) error {
	if ip.Zone() != "" {
		return fmt.Errorf("address %s must not have a zone", ip.WithZone(""))
	}
	return nil
}

// checkTable refuses the kernel's routing tables default, main and local.
func checkTable(table state.Table) error {
	if table >= unix.RT_TABLE_DEFAULT && table <= unix.RT_TABLE_LOCAL {
		return fmt.Errorf("table %d belongs to the system", table)
	}
	return nil
}

func checkVLAN(vlan state.VLAN) error {
	const maxVLAN = 4094
	if vlan > maxVLAN {
		return fmt.Errorf("%d is not a VLAN", vlan)
	}
	return nil
}

func checkVNI(vni state.VNI) error {
	_, err := state.ParseVNI(vni.String())
	return err
}

func checkClass(id state.ClassID) error {
	if id > state.MaxClassID {
		return fmt.Errorf("%d is not a class", id)
	}
	return nil
}

func checkDuration(duration time.Duration) error {
	if duration < 0 {
		return fmt.Errorf("%s is negative", duration)
	}
	return nil
}

// checkFlowCache bounds the kernel's memory that a request can take.
func checkFlowCache(want state.FlowCacheWant) error {
	if want.Mode != state.FlowCacheAuto && want.Mode != state.FlowCacheOn {
		return fmt.Errorf("%.40q is not a mode in which the flow cache runs", want.Mode)
	}
	if want.Flows < flowcache.MinFlows || want.Flows > flowcache.MaxFlows {
		return fmt.Errorf("%d flows are not between %d and %d", want.Flows, flowcache.MinFlows, flowcache.MaxFlows)
	}
	return nil
}

// ruleFor returns the rule that applies check to each value of type T.
func ruleFor[T any](check func(T) error) rule {
	return rule{
		valueType: reflect.TypeFor[T](),
		check: func(v reflect.Value) error {
			value, _ := reflect.TypeAssert[T](v)
			return check(value)
		},
	}
}

// oneOf returns the rule for an enumeration that has the given values.
func oneOf[T ~string | ~uint8](values ...T) rule {
	return ruleFor(func(v T) error {
		if !slices.Contains(values, v) {
			return fmt.Errorf("%.40q is not one of %v", fmt.Sprint(v), values)
		}
		return nil
	})
}

func indexByType(list ...rule) map[reflect.Type]rule {
	byType := make(map[reflect.Type]rule, len(list))
	for _, r := range list {
		byType[r.valueType] = r
	}
	return byType
}

// validate checks the argument of a request. net/rpc passes nil for a request that it discards.
func validate(request any) error {
	if request == nil {
		return nil
	}
	if err := validateValue(reflect.ValueOf(request)); err != nil {
		return fmt.Errorf("the helper refuses the request: %w", err)
	}
	return nil
}

// validateValue checks a value by the rule for its type. If there is none, it checks the value's
// parts. Numbers and booleans need no rule.
func validateValue(v reflect.Value) error {
	if v.IsZero() {
		return nil
	}
	if r, ok := rules[v.Type()]; ok {
		return r.check(v)
	}

	switch v.Kind() {
	case reflect.String, reflect.Interface:
		return fmt.Errorf("%s is not a closed type", v.Type())
	case reflect.Pointer:
		return validateValue(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if err := validateValue(v.Field(i)); err != nil {
				return fmt.Errorf("%s: %w", v.Type().Field(i).Name, err)
			}
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			if err := validateValue(v.Index(i)); err != nil {
				return fmt.Errorf("item %d: %w", i+1, err)
			}
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			if err := validateValue(key); err != nil {
				return err
			}
			if err := validateValue(value); err != nil {
				return err
			}
		}
	}
	return nil
}
