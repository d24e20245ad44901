// Package fabric puts a node between two leaves, lets named events happen to it, and
// says when its routes and packets are again what they should be. The node speaks BGP
// through FRR or through the agent's embedded speaker, so that the two can be compared.
//
//	leaf1 ── up1 ┐
//	             node ── VM
//	leaf2 ── up2 ┘
//
// Each node has leaves of its own, so that neither speaker can delay the other. All
// sites use the same addresses.
package fabric

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/test/lab"
)

// A Speaker is what speaks BGP on a node.
type Speaker string

// FRR runs without an agent. Released is the embedded speaker of [Spec.Release].
const (
	FRR      Speaker = "frr"
	Embedded Speaker = "embedded"
	Released Speaker = "released"
)

// Addressing says between which addresses a session runs. Every session carries both families.
type Addressing string

// An unnumbered link has only link-local addresses. The others have both families.
const (
	Unnumbered Addressing = "unnumbered"
	OverIPv4   Addressing = "ipv4"
	OverIPv6   Addressing = "ipv6"
)

// A Session describes the BGP session on one uplink.
type Session struct {
	Addressing Addressing
	BFD        bool
}

// Sessions lists every kind of session.
var Sessions = []Session{
	{Unnumbered, true}, {Unnumbered, false}, {OverIPv4, true}, {OverIPv4, false}, {OverIPv6, true}, {OverIPv6, false},
}

func (s Session) String() string {
	if s.BFD {
		return string(s.Addressing) + "-bfd"
	}
	return string(s.Addressing)
}

// Spec describes a site.
type Spec struct {
	Sessions [2]Session
	// Listen makes the embedded speaker accept connections too, as FRR always does.
	Listen bool
	// VM gives the agent's node a VM. FRR's node has that VM's addresses as its own,
	// because FRR can announce a VM only on a kernel with VRF.
	VM      bool
	Release lab.Release
}

// A Site is a node with its two leaves. One goroutine at a time may use it.
type Site struct {
	Speaker Speaker

	t       lab.T
	lab     *lab.Lab
	spec    Spec
	node    *machine
	frr     *lab.FRR // The node's. It is nil where the agent speaks.
	uplinks [2]*uplink
	// shelf holds the node's end of a link while the node must see it as deleted. To delete
	// a veth would also take the leaf's port away, which in reality only loses its carrier.
	shelf *machine
	// vm is the host that has vmAddresses. It is nil unless the spec asks for a VM.
	vm *lab.Host
	// nodeMarker numbers the addresses that the node has announced as its marker.
	nodeMarker int
	// serial keeps MACs and interface indexes apart.
	serial int
	probes *probes
}

// An uplink is a leaf and the link to it.
type uplink struct {
	Session
	condition
	site *Site
	// number is 1 or 2.
	number           int
	leaf             *machine
	frr              *lab.FRR
	carrierChangedAt time.Time
	// takenAway has the addresses that the node's device gets back when addressesRemoved ends.
	takenAway []netip.Prefix
}

// leafDevice is each leaf's end of its link.
const leafDevice = "swp1"

// device is the node's end of the link.
func (u *uplink) device() string { return fmt.Sprint("up", u.number) }

// New builds a site, and does not wait for its sessions.
func New(t lab.T, speaker Speaker, spec Spec) *Site {
	t.Helper()
	l := lab.New(t)
	s := &Site{Speaker: speaker, t: t, lab: l, spec: spec, shelf: newMachine(t, l.Host("shelf"))}
	var chassis *lab.Node
	if speaker == FRR {
		s.node = newMachine(t, l.Host("frr-node"))
	} else {
		chassis = s.startChassis(l)
		s.node = newMachine(t, chassis.Host)
	}
	s.node.addAddresses("lo", hostPrefixes(nodeAddresses)...)
	s.node.addAddresses("lo", nodeMarker(s.nodeMarker)...)
	if speaker == FRR && spec.VM {
		s.vm = s.node.Host
		s.node.addAddresses("lo", hostPrefixes(vmAddresses)...)
	}

	for i, session := range spec.Sessions {
		u := &uplink{Session: session, site: s, number: i + 1}
		u.leaf = newMachine(t, l.Host(fmt.Sprintf("%s-leaf%d", speaker, u.number)))
		u.leaf.addAddresses("lo", hostPrefixes(slices.Concat(internetAddresses, serviceAddresses))...)
		u.createLink()
		u.installDevice()
		s.uplinks[i] = u
	}
	s.probes = newProbes(s)
	lab.Parallel(s.uplinks[0].startLeaf, s.uplinks[1].startLeaf)
	if speaker == FRR {
		s.frr = startFRR(s.node.Host, s.frrConfig(), spec.Sessions[0].BFD || spec.Sessions[1].BFD)
	} else {
		s.startAgent(chassis)
	}
	return s
}

// startChassis returns the node of a cloud whose own leaf and uplink are gone.
func (s *Site) startChassis(l *lab.Lab) *lab.Node {
	daemons := lab.NoDaemons
	if s.spec.VM {
		daemons = lab.AllDaemons
	}
	cloud := l.Cloud(lab.CloudSpec{Daemons: daemons, Nodes: []lab.NodeSpec{{LearnDefaults: true}}})
	for _, daemon := range cloud.Leaf.FRR.Daemons() {
		daemon.Kill()
	}
	node := cloud.Nodes[0]
	node.Run("ip", "link", "del", lab.Uplink)
	public := cloud.ProviderNetwork(lab.PublicNetwork)
	if s.spec.VM {
		vm := public.VM("vm", node)
		if !slices.Equal(vm.Addrs(), vmAddresses) {
			s.t.Fatalf("the VM has the addresses %v, want %v", vm.Addrs(), vmAddresses)
		}
		s.vm = vm.Host
	}
	return node
}

func (s *Site) startAgent(node *lab.Node) {
	spec := lab.AgentSpec{NoWait: true, OwnPeers: true, Config: s.agentConfig()}
	if s.Speaker == Released {
		spec.Release = s.spec.Release
	}
	node.StartAgent(spec)
}

func (u *uplink) startLeaf() { u.frr = startFRR(u.leaf.Host, u.leafConfig(), u.BFD) }

func startFRR(h *lab.Host, config string, bfd bool) *lab.FRR {
	if !bfd {
		return h.StartFRR(config)
	}
	// bfdd must be there before bgpd asks for a session.
	frr := h.StartFRR(frrPreamble)
	frr.StartBFD()
	h.WriteFile(frrConfigFile, config)
	frr.Start()
	return frr
}

// Close ends the site's daemons before the test does.
func (s *Site) Close() { s.lab.KillProcesses() }

// RestartFRR restarts every FRR of a site whose node has it, as an operator would if it is stuck.
func (s *Site) RestartFRR() {
	routers := map[*machine]*lab.FRR{s.node: s.frr}
	for _, u := range s.uplinks {
		if u.leafRuns() {
			u.leaf.WriteFile(frrConfigFile, u.leafConfig())
			routers[u.leaf] = u.frr
		}
	}
	var restarts []func()
	for m, frr := range routers {
		restarts = append(restarts, func() {
			frr.Stop()
			m.Run("ip", "nexthop", "flush") // This takes the routes with it, which the next zebra might keep.
			if frr.BFDd != nil {
				// bfdd would try to reach zebra again only after a timer.
				frr.BFDd.Stop()
				for _, daemon := range frr.Daemons() {
					daemon.Start()
				}
				frr.BFDd.Start()
			}
			frr.Start()
		})
	}
	lab.Parallel(restarts...)
}

func (s *Site) newMAC() net.HardwareAddr {
	s.serial++
	return net.HardwareAddr{0x02, 0, 0, 0, byte(s.serial >> 8), byte(s.serial)}
}

// createLink makes the veth pair, with the node's end on the shelf.
func (u *uplink) createLink() {
	lab.Link(u.site.shelf.Host, u.device(), u.leaf.Host, leafDevice)
	u.leaf.setUp(leafDevice, false) // The link-local address follows the MAC only when the device comes up.
	u.leaf.setMAC(leafDevice, u.site.newMAC())
	if u.Addressing != Unnumbered {
		u.leaf.addAddresses(leafDevice, u.linkAddresses(leafHost)...)
	}
	u.fixLinkLocal(u.leaf, leafDevice)
	u.leaf.setUp(leafDevice, true)
	u.site.shelf.setMAC(u.device(), u.site.newMAC())
}

// installDevice takes the node's end from the shelf, and configures it as a network manager would.
func (u *uplink) installDevice() {
	node := u.site.node
	u.site.shelf.move(u.device(), node, u.site.newIndex())
	if u.Addressing != Unnumbered {
		node.addAddresses(u.device(), u.linkAddresses(u.nodeHost())...)
	}
	u.fixLinkLocal(node, u.device())
	node.setUp(u.device(), true)
}

// newIndex is never the index of a leaf's port. If both ends of a veth had the same, the
// kernel would report a change of carrier up to a second late.
func (s *Site) newIndex() int {
	s.serial++
	return 10000 + s.serial
}

// leafFollowsLinkLocal is false where both ends must keep their link-local addresses. With BFD,
// an FRR leaf goes on using the old ones, and never opens the session again.
func (u *uplink) leafFollowsLinkLocal() bool { return u.Addressing != Unnumbered || !u.BFD }

// fixLinkLocal has the kernel derive a device's link-local address from a secret, and not
// from the MAC, if the leaf needs that.
func (u *uplink) fixLinkLocal(m *machine, device string) {
	if u.leafFollowsLinkLocal() {
		return
	}
	secret := fmt.Sprint("::", u.number)
	if m == u.leaf {
		secret = "1" + secret
	}
	m.Sysctl("net.ipv6.conf."+device+".stable_secret", secret)
}

// Describe returns what the site's routers say of themselves, for the report of a failure.
func (s *Site) Describe() string {
	var b strings.Builder
	show := func(h *lab.Host, script string) {
		out, _ := h.Try("sh", "-c", "exec 2>&1; "+script) // A daemon that is down is part of the picture.
		fmt.Fprintf(&b, "--- %s\n%s\n", h.Name, out)
	}
	const kernel = "ip -br address; ip neighbour; ip route | head -20; ip -6 route | head -30; "
	const frr = "vtysh -c 'show bgp ipv4 summary' -c 'show bgp summary failed' -c 'show bgp nexthop' -c 'show bfd peers brief' | grep ."
	if s.frr != nil {
		show(s.node.Host, kernel+frr)
	} else {
		show(s.node.Host, kernel+"ovn-bgp-agent status")
	}
	for _, u := range s.uplinks {
		show(u.leaf.Host, kernel+frr)
	}
	return b.String()
}
