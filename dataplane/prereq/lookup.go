package prereq

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file asks the kernel how it would route a packet, as "ip route get" does.

// readDevice returns the device with a name, or zero if that cannot be read.
func readDevice(name state.Device) (device link) {
	request := nlsock.AppendAttr(make([]byte, unix.SizeofIfInfomsg), unix.IFLA_IFNAME, []byte(name+"\x00"))
	_ = nlsock.Get(unix.NETLINK_ROUTE, unix.RTM_GETLINK, request, func(data nlsock.Bytes) {
		device = parseLink(data)
	})
	return device
}

// isRefusal reports whether the error of a look-up says that the kernel would drop the packet.
func isRefusal(err error) bool {
	refusals := []unix.Errno{unix.EINVAL, unix.EACCES, unix.EHOSTUNREACH, unix.ENETUNREACH, unix.EXDEV}
	return slices.ContainsFunc(refusals, func(refusal unix.Errno) bool { return errors.Is(err, refusal) })
}

// An entrance is a remote address, and the uplink by which the host reaches it.
type entrance struct {
	remote netip.Addr
	uplink int
}

// findEntrances returns the ways to the BGP peers, and to the outside if that lies behind a peer's device too.
func findEntrances(path *Path) map[state.Family][]entrance {
	const maxPeers = 8
	entrances := map[state.Family][]entrance{}
	uplinks := map[int]bool{}
	for _, name := range path.namedDevices() {
		uplinks[readDevice(name).Index] = true
	}

	peers := path.peerAddresses()
	for _, peer := range peers[:min(len(peers), maxPeers)] {
		if e := entranceOf(peer); e.uplink != 0 {
			uplinks[e.uplink] = true
			entrances[state.FamilyOf(peer)] = append(entrances[state.FamilyOf(peer)], e)
		}
	}
	for _, family := range families {
		if e := entranceOf(outside[family]); e.uplink != 0 && uplinks[e.uplink] {
			entrances[family] = append(entrances[family], e)
		}
	}
	return entrances
}

// entranceOf returns zero if the host has no route to an address, or has the address itself.
func entranceOf(remote netip.Addr) entrance {
	route, err := nlsock.RouteQuery{To: remote}.Route(0)
	if err != nil || route.Type != unix.RTN_UNICAST {
		return entrance{}
	}
	return entrance{remote, route.OnlyHop().Device}
}

// isWired reports whether the kernel has the agent's route to the sample. If not, the wiring is at fault or is
// still to come.
func (s sample) isWired() (wired bool) {
	want := s.Path.Route
	err := nlsock.EachRoute(want.Table, func(r nlsock.Route) {
		wired = wired || (r.To == want.To && r.OnlyHop().Device == s.device.Index)
	})
	return wired && err == nil
}

// lookUp checks that the kernel routes a sample's packets in and out. One entrance that works is enough, so that
// an operator may filter some traffic.
func lookUp(s sample, entrances []entrance) state.Finding {
	name := s.device.Name
	switch {
	case s.device.Enslaved:
		return aboutPath.failure(fmt.Sprintf("%s is a port of another device, which takes its packets", name),
			fmt.Sprintf("run ip link set %s nomaster", name))
	case s.device.noARP:
		return aboutPath.failure(fmt.Sprintf("%s resolves no neighbours", name),
			fmt.Sprintf("run ip link set %s arp on", name))
	}

	finding := aboutPath.ok("no uplink is known")
	for _, e := range entrances {
		finding = lookUpThrough(s, e)
		if !isFailure(finding) {
			break
		}
	}
	// An operator may well keep the VMs from the peers themselves, so those alone prove nothing.
	reachesOutside := slices.ContainsFunc(entrances, func(e entrance) bool { return e.remote == outside[s.family()] })
	if finding.Remedy == remedyForSource && !reachesOutside {
		return aboutPath.ok("no way out is known")
	}
	return finding
}

const remedyForSource = "see ip rule, and the rp_filter of that device"

func lookUpThrough(s sample, e entrance) state.Finding {
	const remedy = "see ip rule, and ip route show table all"
	address := s.address()
	in, err := nlsock.RouteQuery{From: e.remote, To: address, ArrivesAt: e.uplink}.Route(unix.RTM_F_FIB_MATCH)
	switch {
	case isRefusal(err):
		return aboutPath.failure(fmt.Sprintf("the kernel drops the packets for %s", address), remedy)
	case err != nil:
		return aboutPath.ok("it cannot be followed")
	case in.Type == unix.RTN_LOCAL && s.By == state.ByAddress && in.OnlyHop().Device == readDevice(s.Device).Index:
		return aboutPath.ok("the device of the announcements is in no VRF") // The wiring reports that.
	case in.Type == unix.RTN_LOCAL:
		return aboutPath.failure(fmt.Sprintf("the host itself has %s, and takes its packets", address),
			"remove that address from the host")
	case in.OnlyHop().Device != s.device.Index:
		detail := fmt.Sprintf("the packets for %s follow the route to %s in table %d, and miss %s",
			address, in.To, in.Table, s.device.Name)
		return aboutPath.failure(detail,
			fmt.Sprintf("give the rule for that table a priority above %d", state.RulePriority))
	}

	_, err = nlsock.RouteQuery{From: address, To: e.remote, ArrivesAt: s.device.Index}.Route(0)
	if isRefusal(err) {
		return aboutPath.failure(fmt.Sprintf("the kernel drops the packets from %s on %s", address, s.device.Name),
			remedyForSource)
	}
	return aboutPath.ok("the kernel routes it")
}
