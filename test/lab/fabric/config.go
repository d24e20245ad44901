package fabric

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"ovn-bgp-agent/test/lab"
)

// These timers are in seconds, and are the same for both speakers. BFD has the default
// of both, which is three times 300 ms.
const (
	keepaliveTime = 1
	holdTime      = 3
	// leafRestartTime is how long a node keeps the routes of a leaf whose bgpd has died.
	leafRestartTime = 3
)

const (
	frrConfigFile = "/etc/frr/frr.conf"
	// After it has read its configuration, bgpd opens no session until this timer has run out. Its default is 5 s.
	frrPreamble = "frr defaults datacenter\nbgp route-map delay-timer 1\n"
)

// frrRouter opens the BGP configuration of a leaf or a node, with the fastest settings that FRR has.
//
// Graceful restart is left out after a notification, as the embedded speaker leaves it out.
// Otherwise FRR would keep the routes of a peer whose hold time has run out.
func frrRouter(as int, routerID string) string {
	return fmt.Sprintf(`router bgp %d
 bgp router-id %s
 no bgp default ipv4-unicast
 no bgp network import-check
 bgp bestpath as-path multipath-relax
 bgp graceful-restart
 bgp graceful-restart preserve-fw-state
 no bgp graceful-restart notification
 coalesce-time 0
`, as, routerID)
}

// frrNeighbour configures one end of the uplink's session. name is a device or an address.
func (u *uplink) frrNeighbour(name string) string {
	lines := []string{"remote-as external"}
	if u.Addressing == Unnumbered {
		lines = []string{"interface v6only remote-as external"}
	}
	lines = append(lines, fmt.Sprint("timers ", keepaliveTime, holdTime), "timers connect 1", "advertisement-interval 0")
	if u.BFD {
		lines = append(lines, "bfd")
	}
	var b strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&b, " neighbor %s %s\n", name, line)
	}
	for _, family := range families {
		fmt.Fprintf(&b, " address-family %[1]s unicast\n  neighbor %[2]s activate\n  neighbor %[2]s route-map out-%[1]s out\n exit-address-family\n", family, name)
	}
	return b.String()
}

var families = []string{"ipv4", "ipv6"}

// frrInterface shortens the time between router advertisements from FRR's 10 s.
func (u *uplink) frrInterface(device string) string {
	if u.Addressing != Unnumbered {
		return ""
	}
	return fmt.Sprintf("interface %s\n ipv6 nd ra-interval 1\nexit\n", device)
}

// frrConfig has the node announce the addresses of its loopback device, and nothing else.
func (s *Site) frrConfig() string {
	config := frrPreamble + `route-map loopback permit 10
 match interface lo
exit
bgp as-path access-list own permit ^$
route-map out-ipv4 permit 10
 match as-path own
exit
route-map out-ipv6 permit 10
 match as-path own
exit
`
	for _, u := range s.uplinks {
		config += u.frrInterface(u.device())
	}
	config += frrRouter(lab.NodeAS, nodeAddresses[0].String())
	for _, u := range s.uplinks {
		name := u.device()
		if u.Addressing != Unnumbered {
			name = u.sessionAddress(leafHost)
		}
		config += u.frrNeighbour(name)
	}
	for _, family := range families {
		config += fmt.Sprintf(" address-family %s unicast\n  redistribute connected route-map loopback\n exit-address-family\n", family)
	}
	return config + "exit\n"
}

func (s *Site) agentConfig() string {
	config := lab.NoTimers + fmt.Sprintf("bgp_router_id = %v\nbgp_host_devices = lo\n", nodeAddresses[0])
	if s.spec.Listen {
		config += "bgp_listen_port = 179\n"
	}
	for _, u := range s.uplinks {
		where := "interface = " + u.device()
		if u.Addressing != Unnumbered {
			where = "address = " + u.sessionAddress(leafHost)
		}
		config += fmt.Sprintf(`[peer:leaf%d]
%s
remote_as = external
keepalive_time = %d
hold_time = %d
bfd = %t
import_prefixes = 0.0.0.0/0+, ::/0+
`, u.number, where, keepaliveTime, holdTime, u.BFD)
	}
	return config
}

func (u *uplink) leafAS() int { return lab.LeafAS + u.number }

// neighbours returns the names under which the leaf knows the node.
func (u *uplink) neighbours() []string {
	if u.Addressing == Unnumbered {
		return []string{leafDevice}
	}
	return []string{u.sessionAddress(firstNodeHost), u.sessionAddress(secondNodeHost)}
}

// leafConfig returns the leaf's frr.conf for its present condition.
//
// A route changes by naming another route map, because bgpd delays the effect of an edited map.
// A route with the metric 99 leaves with an unusable next hop.
func (u *uplink) leafConfig() string {
	config := frrPreamble + fmt.Sprintf(`route-map plain permit 10
exit
route-map long permit 10
 set as-path prepend %[1]d
exit
route-map unusable permit 10
 set metric 99
exit
route-map out-ipv4 permit 10
 match metric 99
 set ip next-hop %[2]v
exit
route-map out-ipv4 permit 20
exit
route-map out-ipv6 permit 10
 match metric 99
 set ipv6 next-hop global %[3]v
exit
route-map out-ipv6 permit 20
exit
`, u.leafAS(), unusableNextHops[0], unusableNextHops[1])
	config += u.frrInterface(leafDevice)
	config += frrRouter(u.leafAS(), fmt.Sprint("198.19.0.1", u.number))
	config += fmt.Sprintf(" bgp graceful-restart restart-time %d\n", leafRestartTime)
	for _, name := range u.neighbours() {
		config += u.frrNeighbour(name)
	}
	lines := networkCommands(nil, u.offers())
	if u.shutDown {
		lines = append(lines, u.forNeighbours(shutDownCommand)...)
	}
	return config + strings.Join(lines, "\n") + "\nexit\n"
}

const shutDownCommand = "neighbor %s shutdown message maintenance"

func (u *uplink) forNeighbours(format string) (commands []string) {
	for _, name := range u.neighbours() {
		commands = append(commands, fmt.Sprintf(format, name))
	}
	return commands
}

// networkCommands returns the commands that take a leaf from one set of offers to another.
func networkCommands(before, after map[netip.Prefix]offer) (commands []string) {
	for _, family := range families {
		var changes []string
		for prefix := range before {
			if _, stays := after[prefix]; !stays && familyOf(prefix.Addr()) == family {
				changes = append(changes, fmt.Sprint("no network ", prefix))
			}
		}
		for prefix, o := range after {
			if before[prefix] != o && familyOf(prefix.Addr()) == family {
				changes = append(changes, fmt.Sprintf("network %v route-map %s", prefix, o))
			}
		}
		if len(changes) > 0 {
			slices.Sort(changes)
			commands = slices.Concat(commands, []string{"address-family " + family + " unicast"}, changes, []string{"exit-address-family"})
		}
	}
	return commands
}

func familyOf(addr netip.Addr) string {
	if addr.Is4() {
		return families[0]
	}
	return families[1]
}

// configureLeaf runs commands within the leaf's "router bgp".
func (u *uplink) configureLeaf(commands []string) {
	u.frr.Tell("bgpd", append([]string{"configure", fmt.Sprint("router bgp ", u.leafAS())}, commands...)...)
}
