package firewall

import "slices"

// Obstacles says what keeps the flow cache from skipping netfilter. Each string names a rule, as the subject
// of a sentence, or is empty.
type Obstacles struct {
	// Forward is on the way of the packets that the host routes or bridges.
	Forward string
	// TunnelIn is on the way of the Geneve packets that the host receives, and TunnelOut of those that it sends.
	TunnelIn, TunnelOut string
	// Devices holds what is at the ingress or the egress of single devices, by their names.
	Devices map[string]string
	// ReadsState is set if a rule on the forwarding way acts on the state of a connection, or does NAT.
	ReadsState bool
}

// CacheObstacles inspects nftables and iptables-legacy. An error that wraps nlsock.ErrInterrupted means that
// the rules changed meanwhile. After any error, nothing is known to be free of obstacles.
func CacheObstacles() (Obstacles, error) {
	nftables, err := Nftables()
	if err != nil {
		return Obstacles{}, err
	}
	legacy, err := Legacy()
	findings := slices.Concat(nftables, legacy)
	if err != nil || len(findings) == 0 {
		return Obstacles{}, err
	}
	what := findings[0].What
	return Obstacles{Forward: what, TunnelIn: what, TunnelOut: what, ReadsState: true}, nil
}
