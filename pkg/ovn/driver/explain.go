package driver

import (
	"fmt"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// skippedPrefix is an address or a subnet that is not exposed. Its origin says why not.
type skippedPrefix struct {
	prefix netip.Prefix
	origin intent.Origin
}

// Skip records, for Driver.Explain, why a prefix is not exposed. Unlike AddFault, it is for a row
// that has nothing wrong with it, such as a port that is down.
func (b *Builder) Skip(prefix netip.Prefix, origin intent.Origin) {
	if b.explaining {
		b.skipped = append(b.skipped, skippedPrefix{prefix, origin})
	}
}

// SkipAddress is like Skip, for a single address.
func (b *Builder) SkipAddress(ip netip.Addr, origin intent.Origin) {
	b.Skip(state.HostPrefix(ip), origin)
}

// SkipAddresses calls SkipAddress for the address of each CIDR.
func (b *Builder) SkipAddresses(cidrs []netip.Prefix, origin intent.Origin) {
	for _, cidr := range cidrs {
		b.SkipAddress(cidr.Addr(), origin)
	}
}

// Explain implements Driver. It runs Decide again, this time keeping the reasons for all that is skipped.
func (s *store) Explain(
	ip netip.Addr, chassis intent.Chassis, policy intent.Policy, inquired ...intent.Origin,
) (verdicts []intent.Origin) {
	ip = ip.Unmap().WithZone("")
	s.Read(func(t *monitoredTables) {
		b := newBuilder()
		b.explaining = true
		t.Decide(b, chassis, policy)

		// An Inquiry has also read the rows around each holder, so its reasons replace the driver's.
		holders := slices.DeleteFunc(t.Holders(ip, chassis), func(holder intent.Origin) bool {
			return containsRow(inquired, holder)
		})
		verdicts = b.explain(ip, append(holders, inquired...))
		if len(verdicts) > 0 && t.holds.holdsAddress(ip) {
			verdicts[0].Why += "; this takes effect when the database has sent the rows that it depends on"
		}
	})
	return verdicts
}

// explain returns one verdict for each row that holds ip or a subnet around it. The verdicts on what
// is exposed come first.
func (b *Builder) explain(ip netip.Addr, holders []intent.Origin) []intent.Origin {
	in := b.finish()
	var verdicts verdictList

	for _, a := range in.Addresses {
		if a.IP == ip {
			verdicts.add("exposed as "+string(a.Kind)+vniSuffix(a.VPN), a.Origin)
		}
	}
	for _, candidate := range b.candidates {
		if candidate.IP == ip {
			verdicts.add("also wanted as "+string(candidate.Kind), candidate.Origin)
		}
	}
	for _, s := range in.Subnets {
		if s.Prefix.Contains(ip) {
			verdicts.add("subnet "+s.Prefix.String()+" is exposed"+vniSuffix(s.VPN), s.Origin)
		}
	}

	// Decide may skip a row more than once. Its later steps give the more specific reason.
	for _, skipped := range slices.Backward(b.skipped) {
		if skipped.prefix == state.HostPrefix(ip) {
			verdicts.add("not exposed", skipped.origin)
		} else if skipped.prefix.Contains(ip) {
			verdicts.add("subnet "+skipped.prefix.String()+" is not exposed", skipped.origin)
		}
	}

	// The holders that have no verdict yet are faulty, or belong to another chassis.
	slices.SortFunc(holders, compareOrigins)
	for _, holder := range holders {
		fault := slices.IndexFunc(in.Faults, func(f intent.Fault) bool { return sameRow(f.Origin, holder) })
		if fault >= 0 {
			holder = in.Faults[fault].Origin
		}
		verdicts.add("not exposed", holder)
	}
	return verdicts
}

// verdictList keeps the first verdict on each row.
type verdictList []intent.Origin

func (l *verdictList) add(verdict string, origin intent.Origin) {
	if !containsRow(*l, origin) {
		origin.Why = verdict + ": " + origin.Why
		*l = append(*l, origin)
	}
}

func sameRow(a, b intent.Origin) bool { return a.Table == b.Table && a.Row == b.Row }

func containsRow(origins []intent.Origin, row intent.Origin) bool {
	return slices.ContainsFunc(origins, func(other intent.Origin) bool { return sameRow(other, row) })
}

func vniSuffix(vpn intent.VPN) string {
	if vpn.VNI == 0 {
		return ""
	}
	return fmt.Sprintf(" in VNI %d", vpn.VNI)
}
