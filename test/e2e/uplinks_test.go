//go:build lab && full

package e2e

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/ipv6"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// leafLink is the link between the node and one of the two leaves.
type leafLink struct {
	f *twoLeaves
	// peer is the name of the leaf in the agent's file. other is the node's other uplink.
	peer, device, other string
	leaf, client        *lab.Host
	leafDevice          string
	// The addresses are those that the kernel does not make by itself.
	addresses, leafAddresses []string
}

func (f *twoLeaves) links() (frr, bird *leafLink) {
	frr = &leafLink{f: f, peer: "frr", device: lab.Uplink, other: birdUplink, leaf: f.Leaf.Host, client: f.Client, leafDevice: f.node.LeafDevice}
	bird = &leafLink{f: f, peer: "bird", device: birdUplink, other: lab.Uplink, leaf: f.birdHost, client: f.far, leafDevice: "node"}
	if f.unnumberedBIRD {
		frr.addresses = []string{f.node.IPv4.String() + "/24", f.node.IPv6.String() + "/64"}
		frr.leafAddresses = []string{f.node.LeafIPv4.String() + "/24", f.node.LeafIPv6.String() + "/64"}
		bird.addresses = []string{"fe80::2/64"}
	} else {
		bird.addresses = []string{"198.19.3.2/24", "2001:db8:f3::2/64"}
		bird.leafAddresses = []string{"198.19.3.1/24", "2001:db8:f3::1/64"}
	}
	return frr, bird
}

// setUp configures both ends as a network manager would, whatever they have lost.
func (l *leafLink) setUp() {
	if slices.Contains(l.addresses, "fe80::2/64") {
		l.f.node.Run("ip", "link", "set", l.device, "addrgenmode", "none")
	}
	for _, address := range l.leafAddresses {
		l.leaf.Run("ip", "address", "replace", address, "dev", l.leafDevice)
	}
	for _, address := range l.addresses {
		l.f.node.Run("ip", "address", "replace", address, "dev", l.device)
	}
	l.f.node.SetUp(l.device)
	l.leaf.SetUp(l.leafDevice)
}

// remove takes the node's device away. The function that it returns makes the device anew, with another index,
// and leaves it down.
func (l *leafLink) remove() (restore func()) {
	node := l.f.node
	mac := node.MAC(l.device).String()
	birdNamespace := fmt.Sprint(l.f.bird.PID())
	if l.peer == "bird" {
		node.Run("ip", "link", "del", l.device)
		return func() {
			node.Run("ip", "link", "add", l.device, "address", mac, "type", "veth", "peer", "name", l.leafDevice, "netns", birdNamespace)
		}
	}

	// zebra 10.3 crashes if a port is deleted on which it advertises. So the leaf keeps its port, and the
	// node's end waits in another namespace while a new device takes its index.
	index, _, _ := strings.Cut(node.Run("ip", "-o", "link", "show", l.device), ":")
	node.Run("ip", "link", "set", l.device, "netns", birdNamespace)
	node.Run("ip", "link", "add", "filler"+index, "index", index, "type", "bridge")
	return func() { l.f.birdHost.Run("ip", "link", "set", l.device, "netns", fmt.Sprint(l.f.speaker.PID())) }
}

// waitDown waits until the session has ended for the given reason, and its routes are gone.
func (l *leafLink) waitDown(reason string) {
	l.f.t.Helper()
	l.f.waitPeer(l.peer, "to be down because "+reason, func(p status.Peer) bool {
		return p.State != status.Established && p.Learned == 0 && strings.Contains(p.Problem, reason)
	})
	l.f.waitDefaults(l.other)
}

func (l *leafLink) waitUp(withBFD bool) {
	l.f.t.Helper()
	l.f.waitConverged()
	l.f.waitPeer(l.peer, "to be well", func(p status.Peer) bool { return p.Problem == "" && (p.BFD == "up") == withBFD })
	l.client.WaitPing(l.f.addrs()...)
}

func (f *twoLeaves) useBFD() {
	f.Leaf.FRR.StartBFD()
	f.frrLines, f.birdLines = []string{"bfd"}, f.birdLines+" bfd on;"
	f.birdProtocols += `protocol bfd { interface "node" { interval 300 ms; multiplier 3; }; }`
	f.frrOptions, f.birdOptions = f.frrOptions+"ttl_security = false\nbfd = true\n", f.birdOptions+"bfd = true\n"
}

func TestSessionsFollowTheirLinks(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ unnumberedBIRD, bfd, unprivileged bool }{
		"unnumbered FRR":           {unprivileged: true},
		"unnumbered FRR with BFD":  {bfd: true},
		"unnumbered BIRD":          {unnumberedBIRD: true},
		"unnumbered BIRD with BFD": {unnumberedBIRD: true, bfd: true, unprivileged: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, unnumberedBIRD: tt.unnumberedBIRD, unprivileged: tt.unprivileged, prepare: func(f *twoLeaves) {
				if tt.bfd {
					f.useBFD()
					return
				}
				// The links' addresses are tentative for a while, and the kernel offers this one in their place.
				f.node.AddAddress("lo", "2001:db8:f9::1/128")
				f.node.Sysctl("net.ipv6.conf.all.accept_dad", "1")
			}})
			frr, bird := f.links()
			for _, l := range []*leafLink{frr, bird} {
				l.waitUp(tt.bfd)

				t.Log(l.peer, "loses its carrier")
				l.leaf.Run("ip", "link", "set", l.leafDevice, "down")
				l.waitDown(l.device + " has no carrier")
				l.setUp()
				l.waitUp(tt.bfd)

				t.Log(l.peer, "is set down, and goes by another name meanwhile")
				f.node.Run("ip", "link", "set", l.device, "down")
				l.waitDown(l.device + " is down")
				f.node.Run("ip", "link", "set", l.device, "name", "spare")
				l.waitDown(l.device + " does not exist")
				f.node.Run("ip", "link", "set", "spare", "name", l.device)
				l.setUp()
				l.waitUp(tt.bfd)

				t.Log(l.peer, "is deleted and made again")
				restore := l.remove()
				l.waitDown(l.device + " does not exist")
				restore()
				l.setUp()
				l.waitUp(tt.bfd)

				t.Log(l.peer, "is made again while the agent is paused")
				f.speaker.Pause()
				restore = l.remove()
				restore()
				l.setUp()
				f.speaker.Resume()
				l.waitUp(tt.bfd)
			}
		})
	}
}

// FRR dials the moment that it can. If it is refused, it waits for longer than this test does.
func TestPassiveNodeListensWhenItsLinkIsBack(t *testing.T) {
	t.Parallel()
	for name, numberedFRR := range map[string]bool{"unnumbered": false, "numbered": true} {
		t.Run(name, func(t *testing.T) {
			f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, unnumberedBIRD: numberedFRR, unprivileged: true, prepare: func(f *twoLeaves) {
				f.node.Sysctl("net.ipv4.ip_unprivileged_port_start", "179")
				f.options += "bgp_listen_port = 179\n"
				f.frrLines, f.frrOptions = append(f.frrLines, "timers connect 1"), f.frrOptions+"passive = true\n"
			}})
			l, _ := f.links()
			l.waitUp(false)
			f.Leaf.FRR.Vtysh("configure", "router bgp", "neighbor "+strings.Fields(f.frrNeighbour)[0]+" timers connect 600")

			for range 3 {
				l.leaf.Run("ip", "link", "set", l.leafDevice, "down")
				l.waitDown("has no carrier")
				l.setUp()
				l.waitUp(false)

				restore := l.remove()
				l.waitDown("does not exist")
				restore()
				l.setUp()
				l.waitUp(false)
			}
		})
	}
}

// advertisedMACs returns the MACs in the router advertisements that a wire has received since the last call.
func advertisedMACs(wire *lab.Wire) (macs []string) {
	const icmpOffset = 14 + ipv6.HeaderLen
	for _, frame := range wire.Take() {
		message, _ := ndp.ParseMessage(frame[min(icmpOffset, len(frame)):])
		advertisement, ok := message.(*ndp.RouterAdvertisement)
		if !ok || !bytes.Equal(frame[12:14], []byte{0x86, 0xdd}) {
			continue
		}
		for _, option := range advertisement.Options {
			if address, ok := option.(*ndp.LinkLayerAddress); ok {
				macs = append(macs, address.Addr.String())
			}
		}
	}
	return macs
}

// neighbourDiscovery returns a function that sends a message to the node from an address of the leaf.
func (l *leafLink) neighbourDiscovery(from ndp.Addr) (send func(ndp.Message)) {
	var conn *ndp.Conn
	var err error
	l.leaf.Do(func() {
		var device *net.Interface
		if device, err = net.InterfaceByName(l.leafDevice); err == nil {
			device.Name = fmt.Sprint(device.Index) // This becomes a zone, and package net mixes up the hosts' names.
			conn, _, err = ndp.Listen(device, from)
		}
	})
	if err != nil {
		l.f.t.Fatal(err)
	}
	l.f.t.Cleanup(func() { conn.Close() })
	return func(message ndp.Message) {
		group := netip.IPv6LinkLocalAllNodes()
		if message.Type() == ipv6.ICMPTypeRouterSolicitation {
			group = netip.IPv6LinkLocalAllRouters()
		}
		if err := conn.WriteTo(message, nil, group); err != nil {
			l.f.t.Fatal(err)
		}
	}
}

// connections returns the node's end of each connection that it has dialled.
func (f *twoLeaves) connections() []string {
	return slices.Sorted(strings.FieldsSeq(f.node.Sh("ss -Htn state established dport = :179 | awk '{print $3}'")))
}

func (f *twoLeaves) expectConnections(before []string) {
	f.t.Helper()
	if now := f.connections(); len(now) != 2 || !slices.Equal(before, now) {
		f.t.Errorf("the connections came from %v, and now come from %v", before, now)
	}
}

func TestUnnumberedLinkChangesItsAddresses(t *testing.T) {
	t.Parallel()
	for name, unnumberedBIRD := range map[string]bool{"FRR": false, "BIRD": true} {
		t.Run(name, func(t *testing.T) {
			f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, unnumberedBIRD: unnumberedBIRD})
			l, bird := f.links()
			if unnumberedBIRD {
				l = bird
			}
			l.waitUp(false)

			t.Log("the node's MAC changes")
			const newMAC = "02:00:00:00:77:01"
			wire := l.leaf.Wire(l.leafDevice)
			f.node.Run("ip", "link", "set", l.device, "address", newMAC)
			f.Until("an advertisement with the new MAC", func() bool { return slices.Contains(advertisedMACs(wire), newMAC) })
			f.lossless(func() {
				f.Until("further advertisements", func() bool {
					macs := advertisedMACs(wire)
					if slices.ContainsFunc(macs, func(mac string) bool { return mac != newMAC }) {
						t.Errorf("the node advertises %v", macs)
					}
					return len(macs) > 0
				})
			})

			t.Log("solicitations are answered, and another router's advertisements do not end the session")
			before := f.connections()
			l.leaf.AddAddress(l.leafDevice, "fe80::77/64")
			send := l.neighbourDiscovery("fe80::77")
			messages := []ndp.Message{&ndp.RouterSolicitation{}}
			if unnumberedBIRD { // FRR would hear the advertisement too, and end the session itself.
				messages = append(messages, &ndp.RouterAdvertisement{})
			}
			for _, message := range messages {
				answers := 0
				f.Until("many more advertisements than the steady ones", func() bool {
					send(message)
					answers += len(advertisedMACs(wire))
					return answers > 15
				})
			}
			f.expectConnections(before)

			t.Log("another leaf takes the place of the old one, which says nothing more, and the link stays up")
			l.leaf.Sh(`nft 'table ip6 old { chain out { type filter hook output priority 0;
					ip6 saddr fe80::/64 ip6 saddr != fe80::77 drop; }; }'
				ip -6 address flush dev %[1]s scope link; ip address add fe80::77/64 dev %[1]s`, l.leafDevice)
			if unnumberedBIRD {
				f.bird.Restart()
			} else {
				f.Leaf.FRR.Vtysh("clear bgp *")
			}
			f.Until("a route through the new address", func() bool {
				return strings.Contains(f.node.Run("ip", "route", "show", "default"), "fe80::77")
			})
			l.waitUp(false)

			t.Log("the node's link-local address changes")
			f.node.Sh("ip -6 address flush dev %[1]s scope link; ip address add fe80::88/64 dev %[1]s", l.device)
			if unnumberedBIRD {
				f.birdNeighbour = "fe80::88%node"
				f.exportFromBIRD("all")
			}
			f.Until("the leaf to route through the new address", func() bool {
				return strings.Contains(l.leaf.Run("ip", "-6", "route", "show", f.vm.IPv6.String()), "fe80::88")
			})
			l.waitUp(false)
		})
	}
}

func TestReloadSpellsOutWhatIsInUse(t *testing.T) {
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, prepare: func(f *twoLeaves) {
		f.useBFD()
		f.Leaf.Sh("ip -6 address flush dev %[1]s scope link; ip address add fe80::1/64 dev %[1]s", f.node.LeafDevice)
		f.options = "" // The router ID is then the address towards BIRD.
	}})
	f.waitConverged()
	before := f.connections()
	plain := f.leavesSpec

	f.lossless(func() {
		for i := range 4 {
			f.leavesSpec = plain
			if i%2 == 0 {
				f.options = "bgp_router_id = 198.19.3.2\n"
				f.frrOptions += "address = fe80::1\nremote_as = external\nmultihop = 1\nport = 179\n"
				f.birdOptions += "local_address = 198.19.3.2\nremote_as = external\nmultihop = 1\nhold_time = 90\nkeepalive_time = 30\n"
			}
			// The community shows that the reload is over.
			f.reload(fmt.Sprint("communities = 64999:", i))
			f.waitBIRD(fmt.Sprint("64999:", i))
		}
	})
	f.expectConnections(before)
}

func TestReloadNamesThePeerByItsAddressAndBack(t *testing.T) {
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, prepare: func(f *twoLeaves) {
		f.node.AddAddress(lab.Uplink, "198.19.4.2/30", "2001:db8:f4::2/64")
		f.Leaf.AddAddress(f.node.LeafDevice, "198.19.4.1/30", "2001:db8:f4::1/64")
	}})
	f.waitConverged()
	onFRR := f.Leaf.Watch()
	byLink := f.frrOptions
	for _, options := range []string{"address = 198.19.4.1\nttl_security = true\n", byLink} {
		before := f.connections()
		f.frrOptions = options
		f.reload("")
		f.Until("a new connection", func() bool { return !slices.Equal(before, f.connections()) })
		f.waitDefaults(lab.Uplink, birdUplink)
		f.waitConverged()
	}
	onFRR.ExpectNone()
}

func TestHostDeviceIsMadeAnewAndRenamed(t *testing.T) {
	const own = "198.19.9.1"
	create := "ip link add own0 up type veth peer name own1; ip address add " + own + "/32 dev own0"
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, prepare: func(f *twoLeaves) {
		f.node.Sh("%s", create)
		f.options += "bgp_host_devices = own0\n"
	}})
	for _, step := range []struct {
		command   string
		announced bool
	}{
		{"true", true},
		{"ip link del own0", false},
		{create, true},
		{"ip link set own0 down; ip link set own0 name own2", false},
		{"ip link set own2 name own0; ip link set own0 up", true},
	} {
		f.node.Sh("%s", step.command)
		f.Until(fmt.Sprintf("the announcement to be %t after %q", step.announced, step.command), func() bool {
			return (f.birdHost.Run("ip", "route", "show", own) != "") == step.announced
		})
	}
}

func TestGuestUplinksFollowVLANsAndVRFs(t *testing.T) {
	const slowBFD = "bfd_transmit_interval = 5000\nbfd_receive_interval = 5000\n"
	const enslave = "ip link add fabric up type vrf table 100; ip link set " + birdUplink + " master fabric"
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, prepare: func(f *twoLeaves) {
		f.node.Sysctl("net.ipv6.conf.all.keep_addr_on_down", "1")
		for host, device := range map[*lab.Host]string{f.node.Host: lab.Uplink, f.Leaf.Host: f.node.LeafDevice} {
			host.Sh(`ip link set %[1]s down; ip link set %[1]s name lower; ip link set lower up
				ip link add %[1]s link lower up type vlan id 7`, device)
		}
		f.node.Sh("%s", enslave)
		f.useBFD()
		f.options += "bgp_listen_port = 179\n"
		f.frrOptions += slowBFD
		f.birdLines = "direct; bfd on; connect delay time 1; connect retry time 1;"
		f.birdOptions += slowBFD + "vrf = fabric\npassive = true\n"
	}})
	frr, bird := f.links()
	frr.waitUp(true)

	t.Log("the device below the VLAN loses its carrier")
	f.Leaf.Run("ip", "link", "set", "lower", "down")
	frr.waitDown(lab.Uplink + " has no carrier")
	f.Leaf.SetUp("lower")
	frr.waitUp(true)

	t.Log("an unnumbered uplink moves into the VRF")
	f.node.Run("ip", "link", "set", lab.Uplink, "master", "fabric")
	frr.waitUp(true)

	t.Log("the VRF is deleted, which moves both uplinks out of it, and is made anew")
	f.node.Run("ip", "link", "del", "fabric")
	bird.waitDown("fabric does not exist")
	f.waitFRR()
	f.node.Sh("%s", enslave)
	bird.waitUp(true)
	frr.waitUp(true)
}
