package driver

import (
	"slices"
	"strconv"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/intent"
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

// rateLimit notes the rates of a local port on a provider network, if it has any.
func (b *Builder) rateLimit(network intent.NetworkID, p *Port) {
	if p.rates == nil {
		return
	}
	limit := intent.RateLimit{Port: p.Name, Network: network, Rates: *p.rates}
	for _, e := range p.Endpoints {
		limit.MACs = append(limit.MACs, e.MAC)
		limit.IPs = append(limit.IPs, e.CIDR.Addr())
	}
	// An allowed address pair may have a MAC of its own.
	for _, entry := range p.security {
		var parser Parser
		if fields := parser.list("", entry); len(fields) > 0 {
			limit.MACs = append(limit.MACs, parser.MAC("", fields[0]))
		}
	}
	limit.MACs = slices.DeleteFunc(limit.MACs, state.MAC.IsZero)
	b.limits = append(b.limits, limit)
}
