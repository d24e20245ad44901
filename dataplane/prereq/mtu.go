package prereq

import (
	"fmt"
	"maps"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

var aboutMTU = subject{name: "MTU"}

// checkMTUs checks that the largest packet of each network fits through the network's devices and the uplinks.
func (h *hostPath) checkMTUs(networks []state.NetworkMTU) (findings []state.Finding) {
	if h.Carrier == NoCarrier || len(networks) == 0 {
		return nil
	}

	// needed holds the largest MTU of the networks on each device.
	needed := map[state.Device]uint32{}
	var largest uint32
	for _, network := range networks {
		largest = max(largest, network.MTU)
		for _, device := range network.Devices {
			needed[device] = max(needed[device], network.MTU)
		}
	}
	for _, uplink := range h.uplinks {
		needed[uplink.Name] = max(needed[uplink.Name], largest+h.tunnelOverhead())
	}

	for _, name := range slices.Sorted(maps.Keys(needed)) {
		device, exists := h.linksByName[name]
		if !exists || device.MTU4 >= needed[name] {
			continue
		}
		isUplink := slices.Contains(h.uplinks, device)
		findings = append(findings, h.describeSmallMTU(device, needed[name], isUplink))
	}
	if len(findings) == 0 {
		return []state.Finding{aboutMTU.ok(fmt.Sprintf("packets of %d bytes fit through the path", largest))}
	}
	return findings
}

func (h *hostPath) describeSmallMTU(device link, needed uint32, isUplink bool) state.Finding {
	const orLowerIt = ", or lower the network's MTU in Neutron"
	detail := fmt.Sprintf("%s has the MTU %d, and a provider network needs %d there", device.Name, device.MTU4, needed)
	remedy := fmt.Sprintf("run ip link set %s mtu %d", device.Name, needed)
	if slices.Contains(h.Bridges, device.Name) {
		remedy = fmt.Sprintf("run ovs-vsctl set Interface %s mtu_request=%d", device.Name, needed)
	}

	// The kernel fragments a tunnel's packet that is too large, but many a far end does not put it together.
	onlyHeadersDoNotFit := isUplink && device.MTU4+h.tunnelOverhead() >= needed
	if onlyHeadersDoNotFit {
		return aboutMTU.warning(detail+", with the headers of VXLAN", remedy+orLowerIt)
	}
	return aboutMTU.failure(detail, remedy+orLowerIt)
}

// tunnelOverhead returns how many bytes the path adds to a packet before it reaches an uplink.
func (h *hostPath) tunnelOverhead() uint32 {
	const overIPv4, overIPv6 = 50, 70
	switch {
	case h.Carrier != Tunnels:
		return 0
	case h.Endpoint.Is6():
		return overIPv6
	}
	return overIPv4
}
