package driver

import (
	"net/netip"
	"slices"
	"strconv"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// These options of a port ask OVN for a queue on a NIC of the provider bridge.
const (
	maxRateOption = "qos_max_rate"
	minRateOption = "qos_min_rate"
	burstOption   = "qos_burst"
)

// parseRates returns nil for a port that has none. Like OVN, it ignores a value that
// is no number.
func parseRates(options map[string]string) *intent.Rates {
	number := func(option string) uint64 {
		n, err := strconv.ParseUint(options[option], 10, 64)
		if err != nil {
			return 0
		}
		return n
	}
	if options[maxRateOption] == "" && options[minRateOption] == "" {
		return nil
	}
	return &intent.Rates{Max: number(maxRateOption), Min: number(minRateOption), Burst: number(burstOption)}
}

// limitOf returns the limit of a port on a network, and adds it if it is new.
func (b *Builder) limitOf(p *Port, network intent.NetworkID) *intent.RateLimit {
	i := slices.IndexFunc(b.limits, func(l intent.RateLimit) bool { return l.Port == p.Name && l.Network == network })
	if i < 0 {
		i = len(b.limits)
		b.limits = append(b.limits, intent.RateLimit{Port: p.Name, Network: network, Rates: *p.rates})
	}
	return &b.limits[i]
}

// LimitSource makes a port's rates, if it has any, hold for an address that it sends
// from on a provider network. The MAC may be unset.
func (b *Builder) LimitSource(p *Port, network intent.NetworkID, ip netip.Addr, mac state.MAC) {
	if p.rates == nil {
		return
	}
	limit := b.limitOf(p, network)
	if ip.IsValid() {
		limit.IPs = append(limit.IPs, ip)
	}
	if !mac.IsZero() && !slices.Contains(limit.MACs, mac) {
		limit.MACs = append(limit.MACs, mac)
	}
}

// limitPort is LimitSource for all that a port on a provider network has.
func (b *Builder) limitPort(p *Port, network intent.NetworkID) {
	if p.rates == nil {
		return
	}
	for _, e := range p.Endpoints {
		b.LimitSource(p, network, e.CIDR.Addr(), e.MAC)
	}
	// An allowed address pair may have a MAC of its own.
	for _, entry := range p.security {
		var parser Parser
		if fields := parser.list("", entry); len(fields) > 0 {
			b.LimitSource(p, network, netip.Addr{}, parser.MAC("", fields[0]))
		}
	}
}
