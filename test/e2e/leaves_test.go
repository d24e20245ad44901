//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

const (
	birdUplink   = "eth2"
	leafPassword = "open$esame"
	// Both leaves offer this besides the default routes.
	leafExtra = "198.51.100.128/25"
)

// twoLeaves is a node with no FRR and no static route, between the cloud's FRR
// leaf and one that runs BIRD. One session is numbered and the other is not.
// GoBGP can take BIRD's place, and then goes by BIRD's names.
//
//	client ── FRR ─── eth0 ┐
//	           │           node ── VM
//	far ───── BIRD ── eth2 ┘
type twoLeaves struct {
	*site
	leavesSpec
	birdHost, far *lab.Host
	bird, speaker *lab.Process
	second        secondLeaf
	// own has the addresses of the node that it announces too.
	own []netip.Addr
}

type leavesSpec struct {
	nodeAS         int
	unnumberedBIRD bool
	// unprivileged runs the agent without capabilities, beside its helper.
	unprivileged bool
	// goBGP runs GoBGP on the second leaf.
	goBGP bool
	// release, if set, runs in place of this tree.
	release lab.Release
	// prepare changes the fabric, and the other fields, before the agent and BIRD start.
	prepare func(*twoLeaves)

	// frrNeighbour is how FRR names the node, and frrLines are its settings for that.
	frrNeighbour string
	frrLines     []string
	// birdNeighbour is how BIRD names the node. birdLines are its settings for that, and
	// birdProtocols the rest of its file.
	birdNeighbour, birdLines, birdProtocols string
	// These are the agent's options in DEFAULT, and for each peer.
	options, frrOptions, birdOptions string
}

func newTwoLeaves(t *testing.T, spec leavesSpec) *twoLeaves {
	t.Parallel()
	f := &twoLeaves{site: newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{LearnDefaults: true}}}), leavesSpec: spec}
	f.birdHost, f.far = f.Host("bird"), f.Host("far")
	f.birdHost.EnableForwarding()
	lab.Link(f.node.Host, birdUplink, f.birdHost, "node")
	lab.Link(f.Leaf.Host, "bird", f.birdHost, "frr")
	lab.Link(f.far, "eth0", f.birdHost, "far")
	f.Leaf.AddAddress("bird", "198.19.1.1/24", "2001:db8:f1::1/64")
	f.birdHost.AddAddress("frr", "198.19.1.2/24", "2001:db8:f1::2/64")
	f.birdHost.AddAddress("far", "198.19.2.1/24", "2001:db8:f2::1/64")
	f.far.AddAddress("eth0", "198.19.2.2/24", "2001:db8:f2::2/64")
	f.far.AddDefaultRoute("eth0", "198.19.2.1", "2001:db8:f2::1")
	// The leaves reach each other's client, but the VM only by BGP.
	f.Leaf.Sh("ip route add 198.19.2.0/24 via 198.19.1.2; ip route add 2001:db8:f2::/64 via 2001:db8:f1::2")
	f.birdHost.Sh("ip route add %s via 198.19.1.1; ip route add %s via 2001:db8:f1::1", lab.ClientIPv4, lab.ClientIPv6)
	if spec.unnumberedBIRD {
		f.node.AddAddress(birdUplink, "fe80::2/64")
	} else {
		f.node.AddAddress(birdUplink, "198.19.3.2/24", "2001:db8:f3::2/64")
		f.birdHost.AddAddress("node", "198.19.3.1/24", "2001:db8:f3::1/64")
		f.node.Run("ip", "address", "flush", "dev", lab.Uplink, "scope", "global")
		f.Leaf.Run("ip", "address", "flush", "dev", f.node.LeafDevice, "scope", "global")
	}
	f.nameEachOther()
	if spec.prepare != nil {
		spec.prepare(f)
	}
	f.configureFRR()
	f.second = birdLeaf{f}
	if spec.goBGP {
		f.second = &goBGPLeaf{f: f}
	}
	f.bird = f.second.start()
	f.writeConfig("")
	argv := withConfig("ovn-bgp-agent")
	if spec.release != lab.ThisTree {
		argv = withConfig(spec.release.Program())
	}
	if spec.unprivileged {
		f.node.AdmitNobody(f.NB)
		f.node.AllowHelper()
		argv = slices.Concat(lab.AsNobody(), argv)
	}
	f.speaker = f.node.Start(argv...)
	return f
}

func (f *twoLeaves) nameEachOther() {
	f.frrNeighbour, f.frrOptions = f.node.LeafDevice+" interface", "interface = "+lab.Uplink
	f.birdNeighbour, f.birdOptions = "198.19.3.2", "address = 198.19.3.1"
	if f.unnumberedBIRD {
		f.frrNeighbour, f.frrOptions = f.node.IPv6.String(), "address = "+f.node.LeafIPv6.String()
		f.birdNeighbour, f.birdOptions = "fe80::2%node", "interface = "+birdUplink
		f.birdProtocols = `protocol radv { interface "node" { default lifetime 0; }; }`
		// The agent has only the address that BIRD expects.
		f.node.Sh("ip -6 -o address show dev %[1]s | while read -r _ _ _ a _; do [ $a = fe80::2/64 ] || ip address del $a dev %[1]s; done", birdUplink)
	}
	f.frrLines, f.birdLines = []string{"ttl-security hops 1"}, "direct; passive;"
	f.options, f.frrOptions = "bgp_router_id = 198.19.0.1\n", f.frrOptions+"\nttl_security = true\n"
	f.birdOptions += "\n"
	if f.goBGP && f.unnumberedBIRD {
		// GoBGP sends no router advertisements, and cannot set a password for a link-local address.
		f.birdOptions += "address = " + f.birdLinkLocal() + "\npassword =\n"
	}
}

func (f *twoLeaves) birdLinkLocal() (addr string) {
	f.Until("the second leaf's link-local address", func() bool {
		addr = f.birdHost.Sh("ip -6 -o address show dev node scope link | awk -F '[ /]+' '{ print $4 }'")
		return addr != ""
	})
	return addr
}

func (f *twoLeaves) configureFRR() {
	neighbour, more := strings.Fields(f.frrNeighbour)[0], ""
	for _, line := range f.frrLines {
		more += " neighbor " + neighbour + " " + line + "\n"
	}
	f.Leaf.WriteFile("/run/leaf.conf", fmt.Sprintf(`no router bgp
router bgp %[1]d
 bgp router-id 203.0.113.1
 no bgp ebgp-requires-policy
 no bgp network import-check
 coalesce-time 0
 neighbor %[3]s remote-as %[4]d
 neighbor %[2]s password %[5]s
%[7]s address-family ipv4 unicast
  network %[6]s
  neighbor %[2]s default-originate
 exit-address-family
 address-family ipv6 unicast
  neighbor %[2]s activate
  neighbor %[2]s default-originate
`, lab.LeafAS, neighbour, f.frrNeighbour, f.nodeAS, leafPassword, leafExtra, more))
	f.Leaf.Run("vtysh", "-f", "/run/leaf.conf")
}

// writeBIRDConfig takes what BIRD exports: "all", "none" or a filter.
func (f *twoLeaves) writeBIRDConfig(export string) {
	extended := map[bool]string{true: "on", false: "off"}[f.unnumberedBIRD]
	f.birdHost.WriteFile("/run/bird.conf", fmt.Sprintf(`log stderr all;
router id 198.19.1.2;
protocol device {}
protocol kernel { persist; graceful restart; ipv4 { export where source = RTS_BGP; }; }
protocol kernel { persist; graceful restart; ipv6 { export where source = RTS_BGP; }; }
protocol static { ipv4; route 0.0.0.0/0 unreachable; route %[1]s unreachable; }
protocol static { ipv6; route ::/0 unreachable; }
%[2]s
protocol bgp node {
	local as %[3]d;
	neighbor %[4]s as %[5]d;
	%[9]s graceful restart;
	error wait time 1, 1;
	authentication md5; password "%[6]s";
	ipv4 { import all; export %[7]s; next hop self; extended next hop %[8]s; };
	ipv6 { import all; export %[7]s; next hop self; };
}
`, leafExtra, f.birdProtocols, lab.LeafAS, f.birdNeighbour, f.nodeAS, leafPassword, export, extended, f.birdLines))
}

func (f *twoLeaves) birdc(command string) (string, error) {
	return f.birdHost.Try("birdc", "-s", "/run/bird.ctl", command)
}

func (f *twoLeaves) exportFromBIRD(what string) {
	f.t.Helper()
	f.writeBIRDConfig(what)
	if _, err := f.birdc("configure"); err != nil {
		f.t.Fatal(err)
	}
}

// birdRoutes reports whether the second leaf's kernel has a host route to addr.
func (f *twoLeaves) birdRoutes(addr netip.Addr) bool {
	family := map[bool]string{true: "-4", false: "-6"}[addr.Is4()]
	return f.birdHost.Run("ip", family, "route", "show", addr.String()) != ""
}

// writeConfig takes more options for the session with BIRD.
func (f *twoLeaves) writeConfig(more string) {
	common := fmt.Sprintf("remote_as = %d\npassword = %s\ncommunities = 64999:100, no-export\nlarge_communities = 64999:1:2\n", lab.LeafAS, leafPassword)
	f.node.WriteFile(lab.AgentConfig, fmt.Sprintf(`[DEFAULT]
debug = true
driver = nb_ovn_bgp_driver
ovsdb_connection = unix:/run/openvswitch/db.sock
bgp_speaker = gobgp
bgp_AS = %d
%s
[peer:frr]
%[4]s
%[3]s
[peer:bird]
%[4]s
%[5]s
%[6]s
`, f.nodeAS, lab.NoTimers+f.options, f.frrOptions, common, f.birdOptions, more))
}

func (f *twoLeaves) reload(more string) {
	f.writeConfig(more)
	f.speaker.Signal(syscall.SIGHUP)
}

func (f *twoLeaves) waitPeer(name, what string, ok func(status.Peer) bool) {
	f.t.Helper()
	f.Eventually(name+" "+what, func() error {
		// An agent that is not ready still answers, whatever the exit status.
		out, err := f.node.Try("ovn-bgp-agent", "status", "--json")
		var st status.Status
		if json.Unmarshal([]byte(out), &st) != nil {
			return fmt.Errorf("no status: %w", err)
		}
		if !slices.ContainsFunc(st.Speaker.Peers, func(p status.Peer) bool { return p.Name == name && ok(p) }) {
			return fmt.Errorf("the peers are %+v", st.Speaker.Peers)
		}
		return nil
	})
}

func (f *twoLeaves) addrs() []netip.Addr { return append(f.vm.Addrs(), f.own...) }

func (f *twoLeaves) hasAll(p status.Peer) bool { return p.Sent == len(f.addrs()) }

// waitFRR waits until FRR has the VM's routes from a live session.
func (f *twoLeaves) waitFRR() {
	f.t.Helper()
	f.waitPeer("frr", "to be sent all routes", f.hasAll)
	f.Eventually("FRR to hold fresh routes", func() error {
		routes := f.Leaf.Routes()
		for _, addr := range f.addrs() {
			if paths := routes[netip.PrefixFrom(addr, addr.BitLen())]; len(paths) != 1 || paths[0].Stale {
				return fmt.Errorf("it holds %v", routes)
			}
		}
		return nil
	})
}

// waitBIRD waits until the second leaf has the VM's routes from a live session, with these communities.
func (f *twoLeaves) waitBIRD(communities ...string) {
	f.t.Helper()
	f.waitPeer("bird", "to be sent all routes", f.hasAll)
	f.Eventually("the second leaf to hold fresh routes", func() error {
		for _, addr := range f.addrs() {
			if err := f.second.holds(addr, communities); err != nil {
				return err
			}
		}
		return nil
	})
}

// learned lists the node's learned routes, each with the devices of its hops.
func (f *twoLeaves) learned() (lines []string) {
	for _, family := range []string{"-4", "-6"} {
		var routes []struct {
			Dst, Dev string
			Nexthops []struct{ Dev string }
		}
		if err := json.Unmarshal([]byte(f.node.Run("ip", "-json", family, "route", "show", "proto", fmt.Sprint(state.LearnedProtocol))), &routes); err != nil {
			f.t.Fatal(err)
		}
		for _, r := range routes {
			devices := strings.Fields(r.Dev)
			for _, hop := range r.Nexthops {
				devices = append(devices, hop.Dev)
			}
			slices.Sort(devices)
			lines = append(lines, r.Dst+" "+strings.Join(devices, " "))
		}
	}
	return lines
}

func (f *twoLeaves) waitLearned(want ...string) {
	f.t.Helper()
	f.Eventually(fmt.Sprintf("the learned routes %q", want), func() error {
		if got := f.learned(); !slices.Equal(got, want) {
			return fmt.Errorf("they are %q", got)
		}
		return nil
	})
}

func (f *twoLeaves) waitDefaults(devices ...string) {
	f.t.Helper()
	route := "default " + strings.Join(devices, " ")
	f.waitLearned(route, route)
}

func (f *twoLeaves) waitConverged() {
	f.t.Helper()
	f.waitFRR()
	f.waitBIRD()
	f.waitDefaults(lab.Uplink, birdUplink)
}

// lossless fails the test if action loses a packet through either leaf, has a
// leaf drop a route, or touches a learned route.
func (f *twoLeaves) lossless(action func()) {
	f.t.Helper()
	onNode, onBIRD := f.node.Start("ip", "monitor", "route"), f.birdHost.Start("ip", "monitor", "route")
	onFRR := f.Leaf.Watch()
	var streams []*lab.Stream
	for _, client := range []*lab.Host{f.Client, f.far} {
		client.WaitPing(f.addrs()...)
		for _, addr := range f.addrs() {
			streams = append(streams, client.Stream(addr))
		}
	}
	action()
	f.waitConverged()
	for _, stream := range streams {
		stream.ExpectNoLoss()
	}
	onFRR.ExpectNone()
	onNode.Stop()
	onBIRD.Stop()
	if log := onNode.Log(); strings.Contains(log, fmt.Sprint("proto ", state.LearnedProtocol)) {
		f.t.Errorf("the learned routes changed:\n%s", log)
	}
	if log := onBIRD.Log(); strings.Contains(log, "Deleted") {
		f.t.Errorf("BIRD dropped a route:\n%s", log)
	}
}

func (f *twoLeaves) checkAttributes() {
	f.t.Helper()
	f.waitBIRD("64999:100", "65535:65281", "64999:1:2")
	for family, addr := range map[string]netip.Addr{"ipv4": f.vm.IPv4, "ipv6": f.vm.IPv6} {
		route := f.Leaf.FRR.Vtysh(fmt.Sprintf("show bgp %s unicast %s", family, addr))
		if !containsAll(route, []string{"Community: 64999:100 no-export", "Large Community: 64999:1:2"}) {
			f.t.Errorf("FRR lacks the communities:\n%s", route)
		}
	}
}

// crash kills the agent. BIRD answers its successor only after FRR has, and
// its next hop must last until then.
func (f *twoLeaves) crash() {
	f.t.Helper()
	f.speaker.Kill()
	f.bird.Pause()
	f.speaker.Start()
	f.waitFRR()
	f.bird.Resume()
}

func TestSpeakerBetweenFRRAndGoBGP(t *testing.T) {
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, goBGP: true})
	f.waitConverged()
	f.checkAttributes()
	f.far.WaitPing(f.addrs()...)

	f.second.offer(noRoutes)
	f.waitDefaults(lab.Uplink)
	f.vm.Delete()
	f.Until("GoBGP to drop the VM", func() bool { return !f.birdRoutes(f.vm.IPv4) && !f.birdRoutes(f.vm.IPv6) })
}

func TestSpeakerBetweenTwoLeaves(t *testing.T) {
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS})
	f.waitConverged()
	f.checkAttributes()
	f.lossless(f.crash)

	f.node.Run("ip", "route", "del", "default")
	f.node.Run("ip", "-6", "route", "replace", "default", "via", "fe80::99", "dev", birdUplink,
		"proto", fmt.Sprint(state.LearnedProtocol), "metric", fmt.Sprint(state.LearnedMetric))
	f.waitDefaults(lab.Uplink, birdUplink)
}
