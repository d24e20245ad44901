//go:build lab

package flowcache

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	bpflink "github.com/cilium/ebpf/link"

	"ovn-bgp-agent/dataplane/state"
	cacheloader "ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// rig is a node without Open vSwitch. A Linux bridge stands for both the datapath and the provider bridge, and
// the host routes one flow from there to an uplink.
type rig struct {
	*lab.Lab
	t        *testing.T
	node     *lab.Host
	cache    *Cache
	vm, leaf *lab.Wire
	packet   lab.Packet
	number   int
}

func newRig(t *testing.T) *rig {
	l := lab.New(t)
	r := &rig{Lab: l, t: t, node: l.Local()}
	vm, leaf := l.Host("vm"), l.Host("leaf")
	r.node.EnableForwarding()
	lab.Link(r.node, "tap1", vm, "eth0")
	lab.Link(r.node, "up0", leaf, "eth0")
	lab.Link(r.node, "encap0", leaf, "eth1")
	t.Cleanup(func() { r.node.Sh("for d in tap1 up0 encap0 ovs-system; do ip link del $d; done; nft flush ruleset") })
	r.node.Sh(`ip link add ovs-system address 02:00:00:00:00:01 up type bridge
		ip link set tap1 master ovs-system
		ip addr add 192.0.2.1/24 dev ovs-system
		ip addr add 198.18.0.1/24 dev up0
		ip addr add 198.18.1.1/24 dev encap0
		ip neigh add 198.18.0.2 dev up0 lladdr 02:00:00:00:00:02
		ip route add 203.0.113.0/24 via 198.18.0.2`)
	r.vm, r.leaf = vm.Wire("eth0"), leaf.Wire("eth0")
	r.packet = lab.Packet{
		SrcMAC: vm.MAC("eth0"), DstMAC: r.node.MAC("ovs-system"),
		Src: netip.MustParseAddrPort("192.0.2.10:20000"), Dst: netip.MustParseAddrPort("203.0.113.9:20001"),
	}

	programs := cacheloader.Options{Flows: cacheloader.MinFlows, WithoutOVS: true}
	r.cache = Start(Options{Programs: programs, Log: slog.New(slog.DiscardHandler)}, r.want())
	t.Cleanup(r.cache.Close)
	r.heat()
	return r
}

func (*rig) want() Want {
	return Want{Uplinks: []state.Device{"up0"}, Crossed: []state.Device{"ovs-system"}}
}

// send returns the frames that arrive of five, and how many of those were hits. A veth delivers a frame before
// the system call returns.
func (r *rig) send() (arrived [][]byte, hits uint64) {
	before := r.cache.Status().Packets["hit"]
	r.number++
	r.packet.Payload = fmt.Appendf(nil, "the packets of round %06d", r.number)
	for range 5 {
		r.vm.Send(r.packet.Frame())
	}
	arrived = slices.DeleteFunc(r.leaf.Take(), func(frame []byte) bool { return !bytes.HasSuffix(frame, r.packet.Payload) })
	return arrived, r.cache.Status().Packets["hit"] - before
}

func (r *rig) heat() {
	r.t.Helper()
	r.Eventually("hits", func() error {
		if arrived, hits := r.send(); hits < 3 || len(arrived) != 5 {
			return fmt.Errorf("%d frames arrived, and the status is %+v", len(arrived), r.cache.Status())
		}
		return nil
	})
}

func (r *rig) waitStatus(words string) {
	r.t.Helper()
	r.Eventually(fmt.Sprintf("%q in the status", words), func() error {
		if status := fmt.Sprintf("%+v", r.cache.Status()); !strings.Contains(status, words) {
			return fmt.Errorf("it is %s", status)
		}
		return nil
	})
}

// attach puts a program that passes every packet on a device, by a BPF link. That causes no event.
func (r *rig) attach(device string, hook ebpf.AttachType) (detach func()) {
	r.t.Helper()
	const tcxNext, xdpPass = -1, 2
	spec := &ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, tcxNext), asm.Return()}}
	if hook == ebpf.AttachXDP {
		spec.Type, spec.Instructions[0] = ebpf.XDP, asm.Mov.Imm(asm.R0, xdpPass)
	}
	program, err := ebpf.NewProgram(spec)
	if err != nil {
		r.t.Fatal(err)
	}
	defer program.Close()
	link, err := net.InterfaceByName(device)
	if err != nil {
		r.t.Fatal(err)
	}
	attached, err := bpflink.AttachRawLink(bpflink.RawLinkOptions{Target: link.Index, Program: program, Attach: hook})
	if err != nil {
		r.t.Fatal(err)
	}
	return func() { attached.Close() }
}

func TestTheGuardFollowsTheHost(t *testing.T) {
	r := newRig(t)

	// Each obstacle must act on the very next packet, whether or not the guard has seen it yet.
	const filter = "prio 7 u32 match u32 0 0"
	const forward = "nft 'table inet host { chain forward { type filter hook forward priority 0; %s; }; }'"
	for _, tt := range []struct{ add, remove, reason string }{
		{"tc qdisc add dev ovs-system root tbf rate 1gbit burst 1m limit 1m", "tc qdisc del dev ovs-system root", "ovs-system has the qdisc tbf"},
		{"tc qdisc add dev ovs-system clsact; tc filter add dev ovs-system egress " + filter, "tc qdisc del dev ovs-system clsact", "a tc egress filter, with priority 7"},
		{"tc qdisc add dev ovs-system ingress; tc filter add dev ovs-system ingress " + filter, "tc filter del dev ovs-system ingress", "ovs-system has a tc ingress filter"},
		{"tc qdisc add dev tap1 ingress_block 5 ingress; tc filter add block 5 " + filter, "tc qdisc del dev tap1 ingress", "tap1 has a tc ingress filter"},
		{"ip link set up0 mtu 500", "ip link set up0 mtu 1500", "the MTU of up0"},
		{fmt.Sprintf(forward, "limit rate over 1000000/second drop"), "nft delete table inet host", "must see each packet"},
		{"ip xfrm policy add src 192.0.2.0/24 dst 198.51.100.0/24 dir fwd action block", "ip xfrm policy flush", "the IPsec policy from 192.0.2.0/24"},
	} {
		r.node.Sh("%s", tt.add)
		_, early := r.send()
		r.waitStatus(tt.reason)
		if _, late := r.send(); early+late != 0 {
			t.Errorf("after %q, %d and then %d packets were cached", tt.add, early, late)
		}
		r.node.Sh("%s", tt.remove)
		r.heat()
	}

	for _, tt := range []struct{ add, remove string }{
		{"ip route add blackhole 203.0.113.9", "ip route del blackhole 203.0.113.9"},
		{"ip route del 203.0.113.0/24", "ip route add 203.0.113.0/24 via 198.18.0.2"},
		{"ip rule add iif ovs-system prohibit", "ip rule del iif ovs-system prohibit"},
		{"ip addr add 203.0.113.9/32 dev lo", "ip addr del 203.0.113.9/32 dev lo"},
		{"echo 0 >/proc/sys/net/ipv4/conf/ovs-system/forwarding", "echo 1 >/proc/sys/net/ipv4/conf/ovs-system/forwarding"},
		{fmt.Sprintf(forward, "udp dport 20001 drop"), "nft delete table inet host"},
	} {
		r.node.Sh("%s", tt.add)
		if arrived, _ := r.send(); len(arrived) != 0 {
			t.Errorf("after %q, %d packets arrived", tt.add, len(arrived))
		}
		r.node.Sh("%s", tt.remove)
		r.heat()
	}

	t.Log("a neighbour changes its MAC")
	r.node.Sh("ip neigh replace 198.18.0.2 dev up0 lladdr 02:00:00:00:00:03; sleep 0.02")
	r.heat()
	if arrived, _ := r.send(); len(arrived) == 0 || arrived[0][5] != 3 {
		t.Errorf("these frames arrived: %x", arrived)
	}

	t.Log("an uplink's shaper stays in the way of cached packets, so it costs nothing")
	r.node.Sh("tc qdisc add dev up0 root tbf rate 1gbit burst 1m limit 1m")
	r.heat()

	t.Log("the device that leads to the tunnels' peers is an uplink")
	want := r.want()
	want.TunnelPeers = []netip.Addr{netip.MustParseAddr("198.19.0.2")}
	r.cache.Follow(want)
	r.waitStatus("no Geneve tunnel")
	r.node.Sh("ip route add 198.19.0.0/24 nexthop via 198.18.0.2 nexthop via 198.18.1.2")
	r.waitStatus("{Device:encap0 Role:uplink LeftOut:}")

	// Without the probes, nothing tells the guard of a program. A survey reads the host in the same way.
	for hook, reason := range map[ebpf.AttachType]string{
		ebpf.AttachTCXIngress: "a tcx ingress program",
		ebpf.AttachTCXEgress:  "a tcx egress program",
		ebpf.AttachXDP:        "an XDP program",
	} {
		detach := r.attach("ovs-system", hook)
		status, err := Survey(r.want())
		if err != nil || !strings.Contains(status.Paths[1].LeftOut, reason) {
			t.Errorf("with %s, the survey is %+v, %v", reason, status, err)
		}
		detach()
	}
}
