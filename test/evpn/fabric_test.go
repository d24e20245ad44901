//go:build lab

// Package evpn runs both EVPN modes against a remote tunnel endpoint, and judges
// them by packets and by the routes that it holds.
package evpn

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, lab.WithAgent()) }

const (
	// endpoint is the node's, as the manual has it.
	endpoint = "198.18.31.1"
	// operatorVNI looks like one of the agent's, and is not.
	operatorVNI = "router bgp 64999 vrf vrf-77\nexit\nvrf vrf-77\n vni 77\nexit-vrf\n"
)

var (
	providerSubnets = []string{"192.0.2.0/24", "2001:db8:100::/64"}
	tenantSubnets   = []string{"198.18.32.0/24", "2001:db8:200::/64"}
)

// fabric is a node under a leaf that ends two VNIs, each with a client.
type fabric struct {
	*lab.Lab
	*lab.Cloud
	t         *testing.T
	node      *lab.Node
	agent     *lab.Agent
	red, blue *vpn
	// untouched is the node before the agent ran.
	untouched string
	began     time.Time
}

type vpn struct {
	vni    state.VNI
	client *lab.Host
	addrs  []netip.Addr
}

func newFabric(t *testing.T) *fabric {
	l := lab.New(t)
	return newFabricOver(t, l, l.Cloud(lab.CloudSpec{}))
}

func newFabricOver(t *testing.T, l *lab.Lab, cloud *lab.Cloud) *fabric {
	f := &fabric{Lab: l, Cloud: cloud, t: t, began: time.Now()}
	f.node = f.Nodes[0]
	f.node.AddAddress("lo", endpoint+"/32")
	lab.Parallel(func() {
		addVNI(f.node.Host, "foo", 76, endpoint)
		addVNI(f.node.Host, "77", 77, endpoint)
		f.node.FRR = f.node.StartFRR(manualConfig(t) + operatorVNI)
	}, func() {
		f.Leaf.FRR.Vtysh("configure", fmt.Sprint("router bgp ", lab.LeafAS), "address-family l2vpn evpn",
			fmt.Sprintf("neighbor %v activate", f.node.IPv4), "advertise-all-vni")
		f.red, f.blue = f.addVPN(1001, 1), f.addVPN(1002, 2)
	})
	t.Cleanup(f.showOnFailure)
	return f
}

func manualConfig(t *testing.T) string {
	return lab.ReadManual(t, "evpn.md").After("```frr\n")
}

// addVNI makes the devices of a VNI by hand.
func addVNI(h *lab.Host, suffix string, vni state.VNI, local string) {
	h.Sh(`ip -batch - <<END
link add vrf-%[1]s up type vrf table %[2]d
link add br-%[1]s up master vrf-%[1]s type bridge
link add vxlan-%[1]s up master br-%[1]s type vxlan id %[2]d local %[3]s dstport 4789 nolearning
END`, suffix, vni, local)
}

func (f *fabric) addVPN(vni state.VNI, index int) *vpn {
	v := &vpn{vni: vni, client: f.Host(fmt.Sprint("client", vni))}
	port, net4, net6 := fmt.Sprint("to", vni), fmt.Sprintf("198.18.10%d.", index), fmt.Sprintf("2001:db8:30%d::", index)
	v.addrs = []netip.Addr{netip.MustParseAddr(net4 + "2"), netip.MustParseAddr(net6 + "2")}
	addVNI(f.Leaf.Host, vni.String(), vni, f.node.LeafIPv4.String())
	lab.Link(v.client, "eth0", f.Leaf.Host, port)
	f.Leaf.Run("ip", "link", "set", port, "master", string(vni.VRF()))
	f.Leaf.AddAddress(port, net4+"1/24", net6+"1/64")
	v.client.AddAddress("eth0", net4+"2/24", net6+"2/64")
	v.client.AddDefaultRoute("eth0", net4+"1", net6+"1")
	v.client.ServeEcho()
	f.Leaf.FRR.Vtysh("configure", fmt.Sprintf("router bgp %d vrf %s", lab.LeafAS, vni.VRF()),
		"address-family ipv4 unicast", "redistribute connected", "exit-address-family",
		"address-family ipv6 unicast", "redistribute connected", "exit-address-family",
		"address-family l2vpn evpn", "advertise ipv4 unicast", "advertise ipv6 unicast", "exit-address-family", "exit",
		"vrf "+string(vni.VRF()), "vni "+vni.String())
	return v
}

func (f *fabric) showOnFailure() {
	if !f.t.Failed() {
		return
	}
	const both = `ip -br address; ip route show table all; vtysh -c 'show running-config' -c 'show evpn vni' -c 'show bgp l2vpn evpn'`
	out, _ := f.node.Try("sh", "-c", both+"; ip neigh; ovs-vsctl show; ovs-ofctl dump-flows br-ex; ovn-bgp-agent status")
	f.t.Logf("the node:\n%s", out)
	out, _ = f.Leaf.Try("sh", "-c", both)
	f.t.Logf("the leaf:\n%s", out)
}

// step names a part of a scenario in the log.
func (f *fabric) step(name string, run func()) {
	f.t.Helper()
	f.t.Logf("%v: %s", time.Since(f.began).Round(time.Second), name)
	run()
}

// annotate sets neutron_bgpvpn keys, given as pairs of a key and its value.
func (f *fabric) annotate(table, row string, pairs ...string) {
	args := []string{"set", table, row}
	for pair := range slices.Chunk(pairs, 2) {
		args = append(args, fmt.Sprintf(`external_ids:"neutron_bgpvpn:%s"=%q`, pair[0], pair[1]))
	}
	f.NBCtl(args...)
}

// host lists all that the agent could leave behind or damage, but for the taps
// of VMs and the patch ports, which are OVN's, and the barrier, which needs no VNI.
func (f *fabric) host() string {
	return f.node.Sh(`ip -o link | grep -v ': tap' | sed 's/ qdisc.*master/ master/; s/ qdisc.*//; s/<.*>//'
		ip route show table all type unreachable | grep -v 'dev lo' || true
		ovs-vsctl list-ports br-ex | grep -v ^patch- || true
		ovs-ofctl --no-stats dump-flows br-ex | grep -v cookie=0x3e5
		vtysh -c 'show running-config' | grep -v ' forwarding$'`)
}

func (f *fabric) start(driver, config string) {
	if f.agent == nil {
		f.untouched = f.host()
	} else {
		f.agent.Stop()
	}
	f.agent = f.node.StartAgent(lab.AgentSpec{Driver: driver, Config: lab.NoTimers + config})
}

func (f *fabric) waitUntouched() {
	f.t.Helper()
	f.Eventually("the node to be as it was", func() error {
		if now := f.host(); now != f.untouched {
			return fmt.Errorf("it was\n%s\nand is\n%s", f.untouched, now)
		}
		return nil
	})
}

// waitText waits until what read returns has all of some texts and none of others.
func (f *fabric) waitText(what string, read func() string, has []string, lacks ...string) {
	f.t.Helper()
	f.Eventually(fmt.Sprintf("%s to have %q and lack %q", what, has, lacks), func() error {
		text := read()
		in := func(s string) bool { return strings.Contains(text, s) }
		if slices.ContainsFunc(lacks, in) || slices.ContainsFunc(has, func(s string) bool { return !in(s) }) {
			return fmt.Errorf("it is:\n%s", text)
		}
		return nil
	})
}

func (f *fabric) status() (s status.Status) {
	f.agent.Status(&s)
	return s
}

func (f *fabric) waitFault(text string) {
	f.t.Helper()
	f.waitText("the faults", func() string { return fmt.Sprint(f.status().Faults) }, []string{text})
}

// imported lists the destinations that the leaf has from type-5 routes in a VNI.
func (f *fabric) imported(v *vpn) string {
	return "\n" + f.Leaf.Sh("for f in -4 -6; do ip $f route show table %d proto bgp; done", v.vni)
}

func routeLines(addrs []netip.Addr) (lines []string) {
	for _, addr := range addrs {
		lines = append(lines, fmt.Sprintf("\n%v ", addr))
	}
	return lines
}

// waitRoutes also fails if the node has announced its route of last resort.
func (f *fabric) waitRoutes(v *vpn, addrs ...netip.Addr) {
	f.t.Helper()
	f.waitText(fmt.Sprint("the leaf's VNI ", v.vni), func() string { return f.imported(v) }, routeLines(addrs), "default")
}

func (f *fabric) waitWithdrawn(v *vpn, addrs ...netip.Addr) {
	f.t.Helper()
	f.waitText(fmt.Sprint("the leaf's VNI ", v.vni), func() string { return f.imported(v) }, nil, routeLines(addrs)...)
}

// exchange has a VM and the client of its VNI open connections to each other.
func (f *fabric) exchange(v *vpn, vm *lab.VM) {
	f.t.Helper()
	f.waitRoutes(v, vm.Addrs()...)
	v.client.WaitPing(vm.Addrs()...)
	for i, addr := range vm.Addrs() {
		v.client.Transfer(addr, 1000)
		vm.Transfer(v.addrs[i], 1000)
	}
}

// waitExchange is exchange after a test has deleted a route of the node. The leaf may
// hear of that only after the route is back, and so lose the way again for a moment.
func (f *fabric) waitExchange(v *vpn, vm *lab.VM) {
	f.t.Helper()
	f.waitRoutes(v, vm.Addrs()...)
	for i, addr := range vm.Addrs() {
		f.Eventually(fmt.Sprintf("%v and its client to reach each other", addr), func() error {
			return errors.Join(v.client.TryTransfer(addr, 1000), vm.TryTransfer(v.addrs[i], 1000))
		})
	}
}
