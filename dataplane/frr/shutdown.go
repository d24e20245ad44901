package frr

import (
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file lowers the preference of all the agent's routes for a drain. It uses FRR's own graceful
// shutdown (RFC 8326), in the BGP instances of the agent's VRFs.

const (
	gracefulShutdown = "bgp graceful-shutdown"
	// drainMarkPrefix, followed by a VRF's name, names an unused route map. That route map records that
	// the VRF's instance has gracefulShutdown from the agent, and not from the operator.
	drainMarkPrefix = "ovn-bgp-agent-drains-"
	drainMarkEntry  = " permit 1"
)

// shutdownChanges returns the lines that begin a graceful shutdown if want is lowered, and otherwise
// the lines that end it.
func (c indexedConfig) shutdownChanges(want state.FRR) []line {
	if !want.GracefulShutdown {
		return c.endShutdown()
	}
	// FRR refuses the line in an instance while the same line is set globally, for all instances.
	if c.hasNode(gracefulShutdown) {
		return nil
	}

	var lines []line
	if want.Leak.VRF != "" {
		lines = c.beginShutdown(want.AS, want.Leak.VRF)
	}
	for _, v := range want.VNIs {
		lines = append(lines, c.beginShutdown(v.AS, v.VNI.VRF())...)
	}
	return lines
}

// beginShutdown returns the lines that mark a VRF's instance and shut it down gracefully. It returns
// none if the instance does not exist, or is shutting down already.
func (c indexedConfig) beginShutdown(as uint32, vrf state.Device) []line {
	instance := instanceNode(as, vrf)
	shutdown := line{instance, "", gracefulShutdown}
	if !c.hasNode(instance) || c.config[shutdown] {
		return nil
	}
	markNode := "route-map " + drainMarkPrefix + string(vrf) + drainMarkEntry
	return []line{{markNode, "", "description marks a drain"}, shutdown}
}

// endShutdown returns the lines that end the graceful shutdown of each marked VRF, and remove its mark.
func (c indexedConfig) endShutdown() []line {
	var lines []line
	nodes := c.sortedNodes()
	for _, node := range nodes {
		mark := strings.TrimSuffix(node, drainMarkEntry)
		vrf, isMark := strings.CutPrefix(mark, "route-map "+drainMarkPrefix)
		if !isMark {
			continue
		}
		for _, instance := range nodes {
			shutdown := line{instance, "", gracefulShutdown}
			if strings.HasSuffix(instance, " vrf "+vrf) && c.config[shutdown] {
				lines = append(lines, shutdown.negated())
			}
		}
		lines = append(lines, line{node: "no " + mark})
	}
	return lines
}
