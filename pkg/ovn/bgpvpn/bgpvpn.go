// Package bgpvpn reads the neutron_bgpvpn keys of external_ids, with which an operator puts an OVN row into an EVPN.
// It returns only numbers and addresses, so none of the keys' text can reach FRR or the name of a device.
package bgpvpn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

const (
	keyType   = "neutron_bgpvpn:type"
	keyVNI    = "neutron_bgpvpn:vni"
	keyAS     = "neutron_bgpvpn:as"
	keyRD     = "neutron_bgpvpn:rd" // Route distinguishers, of which the first is used.
	keyBoth   = "neutron_bgpvpn:rt" // Route targets for both import and export.
	keyImport = "neutron_bgpvpn:it"
	keyExport = "neutron_bgpvpn:et"
)

// maxTargets limits the number of items in one key. It is far above real use.
const maxTargets = 256

var errMissing = errors.New("the key is missing")

// Switch reads the external_ids of a provider network's logical switch. The VNI is zero if the switch is in no EVPN,
// or if there is an error.
func Switch(externalIDs map[string]string) (state.VNI, intent.Targets, error) {
	if externalIDs[keyType] == "" && externalIDs[keyVNI] == "" {
		return 0, intent.Targets{}, nil
	}

	r := reader{externalIDs: externalIDs}
	r.checkType()
	vni := r.vni()
	targets := r.targets()
	if r.err != nil {
		return 0, intent.Targets{}, r.err
	}
	return vni, targets, nil
}

// Port reads the external_ids of a router's port on a switch. The VPN is zero if the port is in no EVPN, or if there
// is an error.
func Port(externalIDs map[string]string) (intent.VPN, error) {
	if externalIDs[keyVNI] == "" && externalIDs[keyAS] == "" {
		return intent.VPN{}, nil
	}

	r := reader{externalIDs: externalIDs}
	vpn := intent.VPN{VNI: r.vni(), AS: r.as()}
	if r.err != nil {
		return intent.VPN{}, r.err
	}
	return vpn, nil
}

// reader reads the keys of one row. Its methods return no error. Instead it remembers the first one.
type reader struct {
	externalIDs map[string]string
	err         error
}

// fail records an error in a key, unless there already is one.
func (r *reader) fail(key string, err error) {
	if r.err == nil {
		r.err = fmt.Errorf("%s: %w", key, err)
	}
}

// required returns the value of a key that must be set.
func (r *reader) required(key string) string {
	if r.externalIDs[key] == "" {
		r.fail(key, errMissing)
	}
	return trimSpaces(r.externalIDs[key])
}

func (r *reader) checkType() {
	switch vpnType := r.externalIDs[keyType]; vpnType {
	case "l3":
	case "":
		r.fail(keyType, errMissing)
	case "l2":
		r.fail(keyType, errors.New("l2 is not implemented; only l3 is"))
	default:
		r.fail(keyType, fmt.Errorf("%.40q is not l3", vpnType))
	}
}

func (r *reader) vni() state.VNI {
	vni, err := state.ParseVNI(r.required(keyVNI))
	if err != nil {
		r.fail(keyVNI, err)
	}
	return vni
}

func (r *reader) as() uint32 {
	text := r.required(keyAS)
	as, err := strconv.ParseUint(text, 10, 32)
	if err != nil || as == 0 {
		r.fail(keyAS, fmt.Errorf("%.40q is not the number of an AS", text))
	}
	return uint32(as)
}

func (r *reader) targets() intent.Targets {
	both := r.targetList(keyBoth)
	targets := intent.Targets{
		Import: sortedUnion(both, r.targetList(keyImport)),
		Export: sortedUnion(both, r.targetList(keyExport)),
	}

	// A route distinguisher has the same syntax as a route target.
	distinguishers := r.targetList(keyRD)
	if len(distinguishers) > 0 {
		targets.RD = distinguishers[0]
	}
	return targets
}

// targetList reads a Python list such as ['64999:1', '64999:2']. The brackets and the quotes are optional.
func (r *reader) targetList(key string) []state.RouteTarget {
	var targets []state.RouteTarget
	list := unwrap(r.externalIDs[key], "[]", "()")
	for item := range strings.SplitSeq(list, ",") {
		if trimSpaces(item) == "" {
			continue
		}
		if len(targets) == maxTargets {
			r.fail(key, fmt.Errorf("more items than the limit of %d", maxTargets))
			return nil
		}

		target, err := state.ParseRouteTarget(unwrap(item, `''`, `""`))
		if err != nil {
			r.fail(key, err)
			return nil
		}
		targets = append(targets, target)
	}
	return targets
}

// trimSpaces removes only spaces. A line break stays, so that the value is refused when it is parsed.
func trimSpaces(s string) string { return strings.Trim(s, " ") }

// unwrap trims s, and removes its first and last character if together they are one of the given pairs.
func unwrap(s string, pairs ...string) string {
	s = trimSpaces(s)
	if len(s) < 2 {
		return s
	}
	ends := s[:1] + s[len(s)-1:]
	if slices.Contains(pairs, ends) {
		return s[1 : len(s)-1]
	}
	return s
}

func sortedUnion(a, b []state.RouteTarget) []state.RouteTarget {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(x, y state.RouteTarget) int {
		return cmp.Or(x.IP.Compare(y.IP), cmp.Compare(x.AS, y.AS), cmp.Compare(x.Number, y.Number))
	})
	return slices.Compact(all)
}
