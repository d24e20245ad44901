//go:build lab && full

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// nextHopsFromBIRD has BIRD name these next hops for its routes of each family.
func (f *twoLeaves) nextHopsFromBIRD(ipv4, ipv6 string) {
	f.writeBIRDConfig("all")
	config := f.birdHost.ReadFile("/run/bird.conf")
	for _, nextHop := range []string{ipv4, ipv6} {
		config = strings.Replace(config, "next hop self", "next hop address "+nextHop, 1)
	}
	f.birdHost.WriteFile("/run/bird.conf", config)
	if _, err := f.birdc("configure"); err != nil {
		f.t.Fatal(err)
	}
}

func (f *twoLeaves) waitBIRDsProblem(text string) {
	f.t.Helper()
	f.waitPeer("bird", "to have the problem "+text, func(p status.Peer) bool {
		return strings.Contains(p.Problem, text) && (text == "") == (p.Problem == "")
	})
}

func TestLearnedRoutesTakeTheBestUsablePath(t *testing.T) {
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, unprivileged: true})
	f.waitConverged()
	viaFRR, viaBIRD := "default "+lab.Uplink, "default "+birdUplink

	t.Log("the kernel kills the IPv4 hops of a device that loses its last IPv4 address")
	f.node.Sh("ip address add 198.19.201.2/24 dev %[1]s; ip address del 198.19.201.2/24 dev %[1]s", lab.Uplink)
	f.Until("a route without a dead hop", func() bool {
		route := f.node.Run("ip", "route", "show", "default")
		return strings.Count(route, "nexthop") == 2 && !strings.Contains(route, "dead")
	})

	t.Log("BIRD has the shorter path")
	neighbour := "neighbor " + f.node.LeafDevice + " default-originate route-map longer"
	f.Leaf.FRR.Vtysh("configure", "route-map longer permit 1", "set as-path prepend 65111", "exit", "router bgp",
		"address-family ipv4 unicast", neighbour, "exit", "address-family ipv6 unicast", neighbour)
	f.waitDefaults(birdUplink)

	t.Log("a next hop whose network comes and goes")
	f.nextHopsFromBIRD("198.19.9.1", "2001:db8:f3::1")
	f.waitLearned(viaFRR, viaBIRD)
	f.waitBIRDsProblem("198.19.9.1 are not used: that next hop is not on a connected network")
	f.node.Sh("ip link add side up type veth peer name farside; ip address add 198.19.9.2/24 dev side")
	f.waitBIRDsProblem("side has no carrier")
	f.node.SetUp("farside")
	f.waitLearned("default side", viaBIRD)
	f.waitBIRDsProblem("")
	f.node.Sh("ip link set side down; ip link set side name aside; ip link set aside up")
	f.waitLearned("default aside", viaBIRD)
	f.node.Run("ip", "link", "del", "aside")
	f.waitLearned(viaFRR, viaBIRD)

	t.Log("a next hop on a provider bridge, and one that is the node's own")
	f.node.AddAddress("br-ex", "198.19.9.2/24")
	f.waitBIRDsProblem("on the provider bridge br-ex")
	f.node.AddAddress("lo", "198.19.9.1/32", "2001:db8:f9::1/128")
	f.nextHopsFromBIRD("198.19.9.1", "2001:db8:f9::1")
	f.waitBIRDsProblem("an address of this host; 2 of its next hops are unusable")
	f.waitDefaults(lab.Uplink)
	f.Client.WaitPing(f.addrs()...)
}

func TestLearnedRoutesByTheThousand(t *testing.T) {
	for _, unprivileged := range []bool{false, true} {
		t.Run(fmt.Sprint("unprivileged=", unprivileged), func(t *testing.T) { learnedRoutesByTheThousand(t, unprivileged) })
	}
}

func learnedRoutesByTheThousand(t *testing.T, unprivileged bool) {
	const perFamily = 6000
	f := newTwoLeaves(t, leavesSpec{nodeAS: lab.NodeAS, unprivileged: unprivileged, prepare: func(f *twoLeaves) {
		var ipv4, ipv6 strings.Builder
		for i := range perFamily {
			fmt.Fprintf(&ipv4, "route 100.64.%d.%d/32 unreachable;\n", i/256, i%256)
			fmt.Fprintf(&ipv6, "route 2001:db8:aaaa:%x::/64 unreachable;\n", i)
		}
		f.birdProtocols += fmt.Sprintf("protocol static { ipv4; %s }\nprotocol static { ipv6; %s }", &ipv4, &ipv6)
		f.birdOptions += "import_prefixes = 0.0.0.0/0, ::/0, 100.64.0.0/10+, 2001:db8:aaaa::/48+\n"
		f.node.Sysctl("net.ipv4.conf.all.rp_filter", "2")
	}})
	waitCount := func(want int) {
		t.Helper()
		f.Eventually(fmt.Sprint(want, " learned routes"), func() error {
			if got := len(f.learned()); got != want {
				return fmt.Errorf("there are %d", got)
			}
			return nil
		})
	}
	readStatus := func() (st status.Status) {
		t.Helper()
		f.Eventually("a node that is ready", func() error {
			out, err := f.node.Try("ovn-bgp-agent", "status", "--json")
			if err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return json.Unmarshal([]byte(out), &st)
		})
		return st
	}
	const all = 2*perFamily + 2
	waitCount(all)
	f.Client.WaitPing(f.addrs()...)
	if st := readStatus(); st.Writes < all || st.Passes > 200 {
		t.Errorf("%d writes in %d passes", st.Writes, st.Passes)
	}

	t.Log("a restart writes none of them")
	f.speaker.Stop()
	f.speaker.Start()
	f.waitPeer("bird", "to have sent all", func(p status.Peer) bool { return p.Learned == all })
	if st := readStatus(); st.Writes > 10 {
		t.Errorf("%d writes", st.Writes)
	}

	t.Log("they are repaired")
	f.node.Sh("ip route del 100.64.0.7; ip -6 route flush proto %d root 2001:db8:aaaa::/56", state.LearnedProtocol)
	waitCount(all)

	if unprivileged {
		t.Log("also after the root helper has died")
		helper := lastDescendant(f.speaker.PID())
		if err := syscall.Kill(helper, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		f.node.Run("ip", "route", "del", "100.64.0.8")
		waitCount(all)
	}

	t.Log("a new gateway is protected, although a pass does not dump the main table")
	f.node.Sh("ip route add 198.19.77.0/24 via %s dev %s onlink", f.vm.IPv4, birdUplink)
	f.Until("the VM's address to be refused", func() bool { return len(readStatus().Refused) > 0 })

	t.Log("they go with their peer")
	if _, err := f.birdc("disable node"); err != nil {
		t.Fatal(err)
	}
	f.waitDefaults(lab.Uplink)
}
