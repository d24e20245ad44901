package state

import (
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
)

// RouteTarget is a BGP route target: an AS number or an IPv4 address, and a number that its holder
// assigns. A route distinguisher has the same form, and uses this type too.
type RouteTarget struct {
	AS     uint32     `json:"as,omitzero"`
	IP     netip.Addr `json:"ip,omitzero"`
	Number uint32     `json:"number"`
}

// ParseRouteTarget reads AS:NUMBER or IPV4:NUMBER.
func ParseRouteTarget(s string) (RouteTarget, error) {
	administrator, number, _ := strings.Cut(s, ":")
	n, numberErr := strconv.ParseUint(number, 10, 32)
	t := RouteTarget{Number: uint32(n)}

	as, err := strconv.ParseUint(administrator, 10, 32)
	if err == nil {
		t.AS = uint32(as)
	} else {
		t.IP, _ = netip.ParseAddr(administrator) // A failure leaves the address invalid.
	}

	hasAdministrator := t.AS != 0 || t.IP.Is4()
	if numberErr != nil || !hasAdministrator {
		return RouteTarget{}, fmt.Errorf("%.40q is neither AS:NUMBER nor IPV4:NUMBER", s)
	}
	if !t.IsValid() {
		return RouteTarget{}, fmt.Errorf(
			"%.40q does not fit: after an address or a 4-byte AS, the number ends at %d", s, math.MaxUint16)
	}
	return t, nil
}

// IsValid reports whether the route target is set, and fits in the six bytes that BGP has for it. So
// only one of its two parts may need four bytes.
func (t RouteTarget) IsValid() bool {
	if t.IP.IsValid() {
		return t.IP.Is4() && t.AS == 0 && t.Number <= math.MaxUint16
	}
	return t.AS != 0 && min(t.AS, t.Number) <= math.MaxUint16
}

func (t RouteTarget) String() string {
	if t.IP.Is4() {
		return fmt.Sprintf("%s:%d", t.IP, t.Number)
	}
	return fmt.Sprintf("%d:%d", t.AS, t.Number)
}
