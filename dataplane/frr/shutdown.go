package frr

import (
	"maps"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file lowers the preference of all that the agent announces, by FRR's own
// graceful shutdown (RFC 8326) of the instances in the agent's VRFs.

const (
	gracefulShutdown = "bgp graceful-shutdown"
	// shutdownMark and a VRF's name make an unused route map. It says that the
	// instance has that line from the agent, and not from the operator.
	shutdownMark    = "route-map " + drainMarkPrefix
	drainMarkPrefix = "ovn-bgp-agent-drains-"
)

// mendShutdown returns the lines that begin it, or else those that end it.
func (o outline) mendShutdown(want state.FRR) (lines []line) {
	if !want.Lowered {
		return o.endShutdown()
	}
	begin := func(as uint32, vrf state.Device) {
		// FRR refuses the line beside the same one for all instances.
		if l := (line{instance(as, vrf), "", gracefulShutdown}); len(o.nodes[l.node]) > 0 && !o.config[l] && !o.config[line{node: gracefulShutdown}] {
			lines = append(lines, line{shutdownMark + string(vrf) + " permit 1", "", "description marks a drain"}, l)
		}
	}
	if want.Leak.VRF != "" {
		begin(want.AS, want.Leak.VRF)
	}
	for _, v := range want.VNIs {
		begin(v.AS, v.VNI.VRF())
	}
	return lines
}

func (o outline) endShutdown() (lines []line) {
	nodes := slices.Sorted(maps.Keys(o.nodes))
	for _, node := range nodes {
		vrf, isMark := strings.CutPrefix(strings.TrimSuffix(node, " permit 1"), shutdownMark)
		if !isMark {
			continue
		}
		for _, other := range nodes {
			if strings.HasSuffix(other, " vrf "+vrf) && o.config[line{other, "", gracefulShutdown}] {
				lines = append(lines, line{other, "", "no " + gracefulShutdown})
			}
		}
		lines = append(lines, line{node: "no " + shutdownMark + vrf})
	}
	return lines
}
