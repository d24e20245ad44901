//go:build lab && full

package e2e

import (
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

func TestPeersThatDial(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ unnumberedBIRD, passive bool }{
		"unnumbered FRR":     {passive: true},
		"unnumbered BIRD":    {passive: true, unnumberedBIRD: true},
		"and are dialled to": {},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, unnumberedBIRD: tt.unnumberedBIRD, prepare: func(f *twoLeaves) {
				f.options += "bgp_listen_port = 179\n"
				f.frrLines, f.birdLines = append(f.frrLines, "timers connect 1"), "direct; connect delay time 1; connect retry time 1;"
				if tt.passive {
					f.frrOptions, f.birdOptions = f.frrOptions+"passive = true\n", f.birdOptions+"passive = true\n"
				}
			}})
			f.waitConverged()
			f.lossless(func() {
				for range 3 {
					f.speaker.Restart()
					f.waitConverged()
				}
			})
			if sockets := f.node.Run("ss", "-Htn", "state", "established", "sport", "=", ":179"); tt.passive && strings.Count(sockets, "\n") != 1 {
				t.Errorf("the node has not accepted two connections:\n%s", sockets)
			}
			if sockets := f.node.Run("ss", "-Htln", "sport", "=", ":179"); strings.Contains(sockets, "0.0.0.0:179") || strings.Contains(sockets, "[::]:179") {
				t.Errorf("the node listens on all its addresses:\n%s", sockets)
			}
		})
	}
}

func TestExternalRefusesOurOwnAS(t *testing.T) {
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.LeafAS, prepare: func(f *twoLeaves) { f.birdOptions += "remote_as = external\n" }})
	f.waitFRR()
	f.waitPeer("bird", "to be refused", func(p status.Peer) bool {
		return strings.Contains(p.Problem, "expected an external AS, received 65000")
	})
}

// FRR peers over the IPv4 addresses of such a link, unless it is told not to.
func TestPeerOnALinkWithTwoIPv4Addresses(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ node, leaf, more string }{
		"a /30":            {"198.19.4.2/30", "198.19.4.1/30", ""},
		"a /31":            {"198.19.4.0/31", "198.19.4.1/31", ""},
		"a /30 and v6only": {"198.19.4.2/30", "198.19.4.1/30", " v6only"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTwoLeaves(t, leavesSpec{nodeAS: lab.LeafAS, prepare: func(f *twoLeaves) {
				f.node.AddAddress(lab.Uplink, tt.node)
				f.Leaf.AddAddress(f.node.LeafDevice, tt.leaf)
				f.frrNeighbour += tt.more
			}})
			f.waitConverged()
			f.bird.Stop()
			f.waitDefaults(lab.Uplink)
			f.Client.WaitPing(f.addrs()...)
			f.bird.Start()
			f.waitConverged()
			f.lossless(f.speaker.Restart)
		})
	}
}

// Each leaf is the node's peer at an address that lies behind the other leaf.
func TestMultihopPeers(t *testing.T) {
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, prepare: func(f *twoLeaves) {
		f.node.AddAddress(lab.Uplink, f.node.IPv4.String()+"/24", f.node.IPv6.String()+"/64")
		f.Leaf.AddAddress(f.node.LeafDevice, f.node.LeafIPv4.String()+"/24", f.node.LeafIPv6.String()+"/64")
		f.node.Sh("ip route add 198.19.1.1 via 198.19.3.1; ip route add 2001:db8:f1::1 via 2001:db8:f3::1")
		f.node.Sh("ip route add 198.19.1.2 via %s; ip route add 2001:db8:f1::2 via %s", f.node.LeafIPv4, f.node.LeafIPv6)
		f.Leaf.Sh("ip route add 198.19.3.0/24 via 198.19.1.2; ip route add 2001:db8:f3::/64 via 2001:db8:f1::2")
		f.birdHost.Sh("ip route add %s via 198.19.1.1; ip route add %s via 2001:db8:f1::1", f.node.IPv4, f.node.IPv6)
		// Each leaf's route to the VM leads through the other, which must not send it back.
		f.birdHost.Sh("ip route add %s via 198.19.3.2 metric 1; ip route add %s via 2001:db8:f3::2 metric 1", f.vm.IPv4, f.vm.IPv6)
		f.frrNeighbour, f.frrLines, f.frrOptions = "198.19.3.2", []string{"ttl-security hops 2"}, "address = 198.19.1.1\nttl_security = true\n"
		f.birdNeighbour, f.birdLines, f.birdOptions = f.node.IPv4.String(), "multihop 2; passive; source address 198.19.1.2;", "address = 198.19.1.2\n"
		f.birdProtocols = `protocol static { ipv4; route 198.18.1.0/24 via 198.19.1.1; }
			protocol static { ipv6; route 2001:db8:ff00:1::/64 via 2001:db8:f1::1; }`
	}})
	for _, peer := range []string{"frr", "bird"} {
		f.waitPeer(peer, "to be out of reach", func(p status.Peer) bool { return p.State != status.Established && p.Problem != "" })
	}
	f.frrOptions += "multihop = 2\n"
	f.reload("multihop = 2")
	f.waitConverged()

	t.Log("the routes follow the way to their next hop")
	f.node.Sh("ip route replace 198.19.1.2 via 198.19.3.1; ip route replace 2001:db8:f1::2 via 2001:db8:f3::1")
	f.waitDefaults(birdUplink)
	f.Client.WaitPing(f.addrs()...)
}

func TestGuestUplinksInAVRF(t *testing.T) {
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, prepare: func(f *twoLeaves) {
		f.node.Sysctl("net.ipv6.conf.all.keep_addr_on_down", "1")
		f.node.Sh("ip link add fabric up type vrf table 100; ip link set %s master fabric; ip link set %s master fabric", lab.Uplink, birdUplink)
		f.Leaf.FRR.StartBFD()
		f.options += "bgp_listen_port = 179\n"
		f.frrLines, f.frrOptions = append(f.frrLines, "bfd"), f.frrOptions+"bfd = true\nbfd_transmit_interval = 5000\nbfd_receive_interval = 5000\n"
		f.birdLines, f.birdOptions = "direct; connect delay time 1; connect retry time 1;", f.birdOptions+"vrf = fabric\npassive = true\n"
	}})
	f.waitConverged()
	f.waitPeer("frr", "to have BFD up", func(p status.Peer) bool { return p.BFD == "up" })
	f.Client.WaitPing(f.addrs()...)
	f.far.WaitPing(f.addrs()...)
	f.vm.Transfer(netip.MustParseAddr(lab.ClientIPv4), 100_000)

	t.Log("a default route in the VRF is reported, and the manual's rule gets past it")
	f.node.Sh("ip route add unreachable default vrf fabric")
	f.waitPeer("bird", "to be in the way", func(p status.Peer) bool { return strings.Contains(p.Problem, "a route in its VRF") })
	f.node.Sh("ip rule add priority 999 to 192.0.2.0/24 lookup br-ex")
	f.waitPeer("bird", "to be well", func(p status.Peer) bool { return p.Problem == "" })
	f.Client.WaitPing(f.vm.IPv4)

	t.Log("the node dials in the VRF too")
	f.birdLines = "direct; passive;"
	f.exportFromBIRD("all")
	f.reload("passive = false")
	f.waitConverged()
}

func TestPeersThatAreShutDownWithAMessage(t *testing.T) {
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS})
	f.waitConverged()
	shutdown := "neighbor " + f.node.LeafDevice + " shutdown message new optics"
	f.Leaf.FRR.Vtysh("configure", "router bgp", shutdown)
	f.birdHost.Run("birdc", "-s", "/run/bird.ctl", `disable node "new optics"`)
	for _, peer := range []string{"frr", "bird"} {
		// A later attempt has failed too, and has not replaced the message.
		f.waitPeer(peer, "to show the message", func(p status.Peer) bool {
			return strings.Contains(p.Problem, `administrative shutdown: "new optics"; `)
		})
	}
	f.waitLearned()

	f.Leaf.FRR.Vtysh("configure", "router bgp", "no "+shutdown)
	f.birdHost.Run("birdc", "-s", "/run/bird.ctl", "enable node")
	f.waitConverged()
}
