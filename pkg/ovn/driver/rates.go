package driver

import (
	"net/netip"
	"slices"
	"strconv"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// These options of a port ask OVN for a queue on a NIC of the provider bridge. Routed traffic passes no
// such NIC, so the agent has to enforce the limit itself.
const (
	maxRateOption = "qos_max_rate"
	minRateOption = "qos_min_rate"
	burstOption   = "qos_burst"
)

// parseRates reads the QoS options of a port. It returns nil if the port has no rate.
func parseRates(options map[string]string) *intent.Rates {
	if options[maxRateOption] == "" && options[minRateOption] == "" {
		return nil
	}
	return &intent.Rates{
		Max:   numberOrZero(options[maxRateOption]),
		Min:   numberOrZero(options[minRateOption]),
		Burst: numberOrZero(options[burstOption]),
	}
}

// numberOrZero ignores a value that is not a number, as OVN does.
func numberOrZero(text string) uint64 {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0
	}
	return n
}

// limitKey identifies a rate limit. A port has one for each provider network that it sends to.
type limitKey struct {
	port    string
	network intent.NetworkID
}

// limitOf returns the rate limit of a port on a network, and adds it if it is new. The pointer is valid
// until the next call.
func (b *Builder) limitOf(p *Port, network intent.NetworkID) *intent.RateLimit {
	if b.limitPositions == nil { // Most nodes have no rate limit at all.
		b.limitPositions = map[limitKey]int{}
	}

	key := limitKey{p.Name, network}
	position, known := b.limitPositions[key]
	if !known {
		position = len(b.limits)
		b.limitPositions[key] = position
		b.limits = append(b.limits, intent.RateLimit{Port: p.Name, Network: network, Rates: *p.rates})
	}
	return &b.limits[position]
}

// LimitSource applies a port's rates, if it has any, to a source IP and MAC that its packets have on a
// provider network. Either of the two may be unset.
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

// limitPort calls LimitSource for every address and MAC of a port on a provider network.
func (b *Builder) limitPort(p *Port, network intent.NetworkID) {
	if p.rates == nil {
		return
	}
	for _, e := range p.Endpoints {
		b.LimitSource(p, network, e.CIDR.Addr(), e.MAC)
	}

	// An allowed address pair may have a MAC of its own, which only port_security shows.
	for _, entry := range p.securityEntries() {
		for _, mac := range entry.macs {
			b.LimitSource(p, network, netip.Addr{}, mac)
		}
	}
}
