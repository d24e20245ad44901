package reconcile

import (
	"cmp"
	"fmt"
	"net/netip"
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

// CheckMappings returns a finding for each physical network that has ports on this chassis, and that
// ovn-bridge-mappings lacks.
//
// A tenant can put a floating IP on any node, so one on such a network is only a warning. It is a failure if it
// is in lost, which holds those that the node has served until the mappings changed.
func CheckMappings(cfg config.Config, view databases.View, lost map[netip.Addr]bool) (findings []state.Finding) {
	type group struct {
		physnet intent.Physnet
		level   state.Level
	}
	names := map[group][]string{}
	for _, port := range view.Intent.Unmapped {
		if !allowsPhysnet(cfg, port.Physnet) {
			continue
		}
		g := group{port.Physnet, state.Failure}
		name := "port " + port.Name
		if port.FloatingIP.IsValid() {
			name = "floating IP " + port.FloatingIP.String()
			if !lost[port.FloatingIP] {
				g.level = state.Warning
			}
		}
		names[g] = append(names[g], name)
	}

	for g, list := range names {
		cutOff := slices.Max(list) + " is bound here and is cut off"
		if len(list) > 1 {
			cutOff = fmt.Sprintf("%s and %d more are bound here and are cut off", slices.Max(list), len(list)-1)
		}
		findings = append(findings, state.Finding{
			Subject: "ovn-bridge-mappings",
			Level:   g.level,
			Cause:   state.CauseUnmappedPhysnet,
			Detail:  fmt.Sprintf("it names %s, and not %s, so %s", mappedPhysnets(view), g.physnet, cutOff),
			Remedy: fmt.Sprintf("add %s:BRIDGE to external_ids:ovn-bridge-mappings of Open vSwitch, "+
				"or move the ports to another node", g.physnet),
		})
	}
	slices.SortFunc(findings, func(a, b state.Finding) int { return strings.Compare(a.Detail, b.Detail) })
	return findings
}

// lostFloatingIPs returns those floating IPs on an unmapped network that the last pass has exposed, or has
// counted as lost. A floating IP never changes its network, so only a change of the mappings can add one.
func lostFloatingIPs(view databases.View, last *Outcome) map[netip.Addr]bool {
	if len(view.Intent.Unmapped) == 0 {
		return nil
	}
	exposed := map[netip.Addr]bool{}
	for i := range last.Wired.Exposed {
		if e := &last.Wired.Exposed[i]; e.Kind == intent.KindFloatingIP {
			exposed[e.Prefix.Addr()] = true
		}
	}

	lost := map[netip.Addr]bool{}
	for _, port := range view.Intent.Unmapped {
		if exposed[port.FloatingIP] || last.LostFloatingIPs[port.FloatingIP] {
			lost[port.FloatingIP] = true
		}
	}
	return lost
}

func mappedPhysnets(view databases.View) string {
	var names []string
	for _, mapping := range view.Local.Chassis.Mappings {
		names = append(names, string(mapping.Physnet))
	}
	return cmp.Or(strings.Join(names, ", "), "no physical network")
}
