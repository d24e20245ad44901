package prereq

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file finds the uplinks, and checks that packets can leave by them.

var aboutUplinks = subject{"uplinks", state.CauseNoUplinkRoute}

func unreadablePath(err error) state.Finding {
	return aboutUplinks.warning(fmt.Sprint("they cannot be checked: ", err), "see the kernel's log")
}

// findings returns the results of those checks of the path that decide whether the node is ready.
func (h *hostPath) findings() []state.Finding {
	switch h.Carrier {
	case Routing:
		return slices.Concat(h.checkRoutes(), h.checkForwarding(), h.checkReversePath())
	case Tunnels:
		return slices.Concat(h.checkTunnelRoute(), h.checkForwarding())
	case LocalOVN:
		return h.checkRouterNICs()
	}
	return nil
}

// findUplinks returns the devices that face the fabric. A gateway alone does not make a device one of them,
// since a management NIC has a gateway too. The uplinks are the devices that the configuration names, those that
// lead to the BGP peers, and those of the routes that the peers have sent.
func (h *hostPath) findUplinks() []link {
	found := map[int]bool{}
	named := h.namedDevices()
	for _, name := range named {
		found[h.linksByName[name].Index] = true
	}

	if h.Carrier != LocalOVN {
		maps.Copy(found, h.routes.learning)
		maps.Copy(found, h.routes.adjacent)
		// When the link to a peer has lost its addresses, the route to that peer is some default route.
		// So routes to peers count only if no peer is on a link.
		if len(h.routes.adjacent) == 0 && len(named) == 0 {
			h.addRoutesToPeers(found)
		}
		// Nothing tells the uplinks from the other devices, so any way out will do.
		if len(found) == 0 {
			for way := range h.routes.exits {
				found[way.device] = true
			}
		}
	}

	var uplinks []link
	for index := range found {
		if l, exists := h.links[index]; exists {
			uplinks = append(uplinks, l)
		}
	}
	slices.SortFunc(uplinks, func(a, b link) int { return cmp.Compare(a.Name, b.Name) })
	return uplinks
}

func (h *hostPath) addRoutesToPeers(devices map[int]bool) {
	for _, route := range h.routes.toPeers {
		for _, hop := range route.Hops {
			devices[hop.Device] = true
		}
	}
}

// routedUplinks returns the uplinks that work, and through which the kernel routes a family.
func (h *hostPath) routedUplinks(family state.Family) (routed []link) {
	for _, uplink := range h.uplinks {
		if _, hasRoute := h.routes.exits[exit{family, uplink.Index}]; hasRoute && uplink.works() {
			routed = append(routed, uplink)
		}
	}
	return routed
}

// checkRoutes checks that each announced family has a route through an uplink.
func (h *hostPath) checkRoutes() (findings []state.Finding) {
	for _, family := range families {
		if h.announces(family) {
			findings = append(findings, h.checkRoute(family, "so VMs cannot answer"))
		}
	}
	return findings
}

// checkTunnelRoute checks the family of the VXLAN tunnels, whatever they carry. The routes within a VNI are
// not checked, since a VNI may well have none to other sites.
func (h *hostPath) checkTunnelRoute() []state.Finding {
	if len(h.Announced) == 0 || !h.Endpoint.IsValid() {
		return nil
	}
	return []state.Finding{h.checkRoute(state.FamilyOf(h.Endpoint), "so the VXLAN tunnels lead nowhere")}
}

func (h *hostPath) checkRoute(family state.Family, consequence string) state.Finding {
	if routed := h.routedUplinks(family); len(routed) > 0 {
		return aboutUplinks.ok(fmt.Sprintf("%s is routed through %s", familyName(family), joinNames(routed)))
	}

	detail := fmt.Sprintf("there is no %s route through any uplink, %s", familyName(family), consequence)
	if clues := h.whyNoRoute(family); len(clues) > 0 {
		detail += " (" + strings.Join(clues, ", ") + ")"
	}
	return aboutUplinks.failure(detail,
		"bring an uplink up, and have the BGP peers send a default route or add one through an uplink")
}

// whyNoRoute returns what may help an operator to see why a family has no route.
func (h *hostPath) whyNoRoute(family state.Family) (clues []string) {
	for _, uplink := range h.uplinks {
		hasIPv6 := uplink.MTU6 != 0
		switch {
		case !uplink.works():
			clues = append(clues, describeBroken(uplink))
		case family == state.IPv6 && !hasIPv6:
			clues = append(clues, fmt.Sprintf("IPv6 is disabled on %s", uplink.Name))
		default:
			clues = append(clues, fmt.Sprintf("%s has none in use", uplink.Name))
		}
	}

	if priority, drops := h.routes.dropRules[family]; drops {
		clues = append(clues, fmt.Sprintf("ip rule %d drops all packets", priority))
	}
	route, hasDefault := h.routes.defaults[family]
	switch {
	case !hasDefault:
	case len(route.Hops) == 0:
		clues = append(clues, "the default route drops packets")
	default:
		clues = append(clues, fmt.Sprintf("the default route leads to %s", h.links[route.Hops[0].Device].Name))
	}
	return clues
}

func describeBroken(l link) string {
	if !l.Up {
		return fmt.Sprintf("%s is down", l.Name)
	}
	return fmt.Sprintf("%s has no carrier", l.Name)
}

// checkRouterNICs checks that the node-local router has a NIC that works. Its routes are rows of the agent's.
func (h *hostPath) checkRouterNICs() []state.Finding {
	if len(h.Announced) == 0 {
		return nil
	}
	var clues []string
	for _, name := range h.Uplinks {
		nic, exists := h.linksByName[name]
		if !exists {
			return nil // The kernel has no device for a NIC that DPDK drives.
		}
		if nic.works() {
			return []state.Finding{aboutUplinks.ok(fmt.Sprintf("%s is up", name))}
		}
		clues = append(clues, describeBroken(nic))
	}
	detail := "the node-local router has no route through any uplink (" + strings.Join(clues, ", ") + ")"
	return []state.Finding{aboutUplinks.failure(detail, "bring one of external_nics up")}
}

// checkNamedDevices checks that the devices exist which the configuration of the agent or of FRR names.
func (h *hostPath) checkNamedDevices() (findings []state.Finding) {
	about := subject{name: "peers"}
	const remedy = "create the device, or correct its name"
	for _, peer := range h.Peers {
		for _, name := range []state.Device{peer.Device, peer.VRF} {
			if _, exists := h.linksByName[name]; name != "" && !exists {
				detail := fmt.Sprintf("the device %s of a BGP peer does not exist", name)
				findings = append(findings, about.failure(detail, remedy))
			}
		}
	}
	return slices.Compact(findings)
}

func familyName(family state.Family) string { return fmt.Sprintf("IPv%d", family) }

func joinNames(links []link) string {
	var names []string
	for _, l := range links {
		names = append(names, string(l.Name))
	}
	return strings.Join(names, ", ")
}
