// Package bgpvpn reads the neutron_bgpvpn keys, with which an OVN row is put in
// an EVPN. It gives only numbers and addresses, so none of their text can reach
// FRR or the name of a device.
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
	keyRD     = "neutron_bgpvpn:rd"
	keyBoth   = "neutron_bgpvpn:rt"
	keyImport = "neutron_bgpvpn:it"
	keyExport = "neutron_bgpvpn:et"

	// maxTags is the number of items in one key, far above real use.
	maxTags = 256
)

var errMissing = errors.New("the key is missing")

// Switch reads the external_ids of a provider network. The VNI is zero if it is
// in no EVPN, or if there is an error.
func Switch(ids map[string]string) (state.VNI, intent.Targets, error) {
	if ids[keyType] == "" && ids[keyVNI] == "" {
		return 0, intent.Targets{}, nil
	}
	r := reader{ids: ids}
	switch kind := ids[keyType]; kind {
	case "l3":
	case "":
		r.check(keyType, errMissing)
	case "l2":
		r.check(keyType, errors.New("l2 is not implemented; only l3 is"))
	default:
		r.check(keyType, fmt.Errorf("%.40q is not l3", kind))
	}
	vni, both := r.vni(), r.tags(keyBoth)
	targets := intent.Targets{Import: union(both, r.tags(keyImport)), Export: union(both, r.tags(keyExport))}
	if distinguishers := r.tags(keyRD); len(distinguishers) > 0 {
		targets.RD = distinguishers[0]
	}
	if r.err != nil {
		return 0, intent.Targets{}, r.err
	}
	return vni, targets, nil
}

// Port reads the external_ids of a router's port on a switch. The result is
// zero if it is in no EVPN, or if there is an error.
func Port(ids map[string]string) (intent.VPN, error) {
	if ids[keyVNI] == "" && ids[keyAS] == "" {
		return intent.VPN{}, nil
	}
	r := reader{ids: ids}
	vpn := intent.VPN{VNI: r.vni(), AS: r.as()}
	if r.err != nil {
		return intent.VPN{}, r.err
	}
	return vpn, nil
}

// reader keeps the first error.
type reader struct {
	ids map[string]string
	err error
}

func (r *reader) check(key string, err error) {
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s: %w", key, err)
	}
}

func (r *reader) required(key string) string {
	if r.ids[key] == "" {
		r.check(key, errMissing)
	}
	return trim(r.ids[key])
}

func (r *reader) vni() state.VNI {
	vni, err := state.ParseVNI(r.required(keyVNI))
	r.check(keyVNI, err)
	return vni
}

func (r *reader) as() uint32 {
	text := r.required(keyAS)
	as, err := strconv.ParseUint(text, 10, 32)
	if err != nil || as == 0 {
		r.check(keyAS, fmt.Errorf("%.40q is not the number of an AS", text))
	}
	return uint32(as)
}

// tags reads a Python list such as ['64999:1', '64999:2'], or the same without
// its brackets or quotes.
func (r *reader) tags(key string) []state.RouteTarget {
	var tags []state.RouteTarget
	for item := range strings.SplitSeq(unwrap(r.ids[key], "[]", "()"), ",") {
		if trim(item) == "" {
			continue
		}
		tag, err := state.ParseRouteTarget(unwrap(item, `''`, `""`))
		if len(tags) == maxTags {
			err = fmt.Errorf("more items than the limit of %d", maxTags)
		}
		if err != nil {
			r.check(key, err)
			return nil
		}
		tags = append(tags, tag)
	}
	return tags
}

// trim leaves line breaks, which no parser then accepts.
func trim(s string) string { return strings.Trim(s, " ") }

// unwrap removes one of the pairs of characters from around s.
func unwrap(s string, pairs ...string) string {
	s = trim(s)
	if len(s) >= 2 && slices.Contains(pairs, s[:1]+s[len(s)-1:]) {
		return s[1 : len(s)-1]
	}
	return s
}

func union(a, b []state.RouteTarget) []state.RouteTarget {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(a, b state.RouteTarget) int {
		return cmp.Or(a.IP.Compare(b.IP), cmp.Compare(a.AS, b.AS), cmp.Compare(a.Number, b.Number))
	})
	return slices.Compact(all)
}
