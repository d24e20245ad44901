//go:build lab

package e2e

import (
	"testing"

	"ovn-bgp-agent/test/lab/replay"
)

func TestGuestEachPathHitsAndArrivesTheSame(t *testing.T) {
	const parts = "IPv4 tunnels/(hits|traffic|transfers|change/(a rule of a security group|conntrack is flushed|routes discard))"
	replay.Run(t, replay.Spec{Seed: 1, Parts: parts, Rounds: 9, Passes: 2})
}
