package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// This file derives from a View what the node relies on and the agent does not provide.

// Controllers returns the instances of ovn-controller that must run on this node.
func Controllers(cfg config.Config, view databases.View) []state.Controller {
	// That driver announces the subnets of the whole cloud, and none of their traffic comes here.
	if cfg.Driver == config.DriverStretchedL2 {
		return nil
	}
	controllers := []state.Controller{view.Local.ControllerOf(view.Local.Chassis.ID)}
	if mode.UsesLocalOVN(cfg) {
		controllers = append(controllers, view.Local.ControllerOf(cfg.LocalOVN.ChassisID))
	}
	return controllers
}

// CheckMappings returns a failure for each physical network that has ports on this chassis, and that
// ovn-bridge-mappings lacks.
func CheckMappings(cfg config.Config, view databases.View) (findings []state.Finding) {
	byPhysnet := map[intent.Physnet][]string{}
	for _, port := range view.Intent.Unmapped {
		if allowsPhysnet(cfg, port.Physnet) {
			byPhysnet[port.Physnet] = append(byPhysnet[port.Physnet], port.Name)
		}
	}

	for physnet, ports := range byPhysnet {
		cutOff := "port " + slices.Min(ports) + " is bound here and is cut off"
		if len(ports) > 1 {
			cutOff = fmt.Sprintf("port %s and %d more are bound here and are cut off", slices.Min(ports), len(ports)-1)
		}
		findings = append(findings, state.Finding{
			Subject: "ovn-bridge-mappings",
			Level:   state.Failure,
			Cause:   state.CauseUnmappedPhysnet,
			Detail:  fmt.Sprintf("it names %s, and not %s, so %s", mappedPhysnets(view), physnet, cutOff),
			Remedy: fmt.Sprintf("add %s:BRIDGE to external_ids:ovn-bridge-mappings of Open vSwitch, "+
				"or move the ports to another node", physnet),
		})
	}
	slices.SortFunc(findings, func(a, b state.Finding) int { return strings.Compare(a.Detail, b.Detail) })
	return findings
}

func mappedPhysnets(view databases.View) string {
	var names []string
	for _, mapping := range view.Local.Chassis.Mappings {
		names = append(names, string(mapping.Physnet))
	}
	return cmp.Or(strings.Join(names, ", "), "no physical network")
}
