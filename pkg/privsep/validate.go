package privsep

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	ovsdbremote "ovn-bgp-agent/pkg/ovsdb/remote"
)

// A rule judges the values of one type. The zero value always passes.
type rule struct {
	of    reflect.Type
	check func(reflect.Value) error
}

func ruleFor[T any](check func(T) error) rule {
	return rule{reflect.TypeFor[T](), func(v reflect.Value) error {
		value, _ := reflect.TypeAssert[T](v)
		return check(value)
	}}
}

func oneOf[T ~string | ~uint8](values ...T) rule {
	return ruleFor(func(v T) error {
		if !slices.Contains(values, v) {
			return fmt.Errorf("%.40q is not one of %v", fmt.Sprint(v), values)
		}
		return nil
	})
}

// rules must name every type of string in a request. Text of any other type is
// refused, so that a new field cannot open a way to a command or a path.
var rules = index(
	ruleFor(func(d state.Device) error {
		_, err := state.ParseDevice(string(d))
		return err
	}),
	ruleFor(func(ip netip.Addr) error {
		if ip.Zone() != "" {
			return fmt.Errorf("address %s must not have a zone", ip.WithZone(""))
		}
		return nil
	}),
	ruleFor(func(netip.Prefix) error { return nil }), // Its parser takes no zone.
	ruleFor(func(t state.Table) error {
		if t >= unix.RT_TABLE_DEFAULT && t <= unix.RT_TABLE_LOCAL {
			return fmt.Errorf("table %d belongs to the system", t)
		}
		return nil
	}),
	ruleFor(func(v state.VLAN) error {
		if v > 4094 {
			return fmt.Errorf("%d is not a VLAN", v)
		}
		return nil
	}),
	ruleFor(func(v state.VNI) error {
		_, err := state.ParseVNI(v.String())
		return err
	}),
	ruleFor(func(id state.ClassID) error {
		if id > state.MaxClassID {
			return fmt.Errorf("%d is not a class", id)
		}
		return nil
	}),
	ruleFor(func(d time.Duration) error {
		if d < 0 {
			return fmt.Errorf("%s is negative", d)
		}
		return nil
	}),
	// The switch's database is the only socket that a request can name. The helper
	// sends it only OVSDB requests, and is given the contents of the TLS files.
	ruleFor(ovsdbremote.List.Validate),
	ruleFor(ovsdbremote.PEM.Validate),
	oneOf(state.IPv4, state.IPv6),
	oneOf(state.ModeAuto, state.ModeEBPF, state.ModeOVS),
	oneOf(state.ScopeAddress, state.ScopeBridge),
	oneOf(state.ByAddress, state.ByRoute, state.BySpeaker),
	oneOf(state.KindVRF, state.KindDummy, state.KindVLAN, state.KindBridge, state.KindVXLAN, state.KindVeth, state.KindOVS),
	oneOf(state.ProxyARP, state.ProxyNDP, state.Forward4, state.Forward6),
)

func index(list ...rule) map[reflect.Type]rule {
	byType := make(map[reflect.Type]rule, len(list))
	for _, r := range list {
		byType[r.of] = r
	}
	return byType
}

func validate(request any) error {
	if request == nil {
		return nil
	}
	if err := validateValue(reflect.ValueOf(request)); err != nil {
		return fmt.Errorf("the helper refuses the request: %w", err)
	}
	return nil
}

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
