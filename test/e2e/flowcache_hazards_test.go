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
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/gopacket/gopacket/layers"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

func newFlow(vm *end, addr netip.Addr, port uint16, tcp bool) *flow {
	at := netip.AddrPortFrom(addr, port)
	return &flow{vm: vm, inside: at, outside: at, peer: netip.AddrPortFrom(peers4.Addr().Next(), firstPort), tcp: tcp}
}

// burst sends packets each way in turn.
func (st *stage) burst(f *flow) {
	for i := range 2 * burstSize {
		time.Sleep(time.Millisecond)
		st.send(f, direction(i%2), lab.ACK, st.label())
	}
}

const burstSize = 100

// heat returns once the cache carries the flow.
func (st *stage) heat(f *flow) {
	st.t.Helper()
	st.tryOften("hits", func() error {
		before := st.hits()
		if st.burst(f); st.hits() < before+burstSize/2 {
			return fmt.Errorf("the cache's status is %+v", st.cache())
		}
		return nil
	})
}

// expectUncached fails if the cache carries a packet of a flow in one of the directions.
func (st *stage) expectUncached(f *flow, directions ...direction) {
	st.t.Helper()
	before := st.hits()
	for _, d := range directions {
		for range 10 {
			st.deliver(f, d, lab.ACK)
		}
	}
	if hits := st.hits() - before; hits != 0 {
		st.t.Errorf("%d packets were cached, and the status is %+v", hits, st.cache())
	}
}

// pour sends a number of datagrams of a flow, and returns how many of them arrive.
func (st *stage) pour(f *flow, d direction, count int) (arrived int) {
	first := st.number + 1
	for range count {
		time.Sleep(time.Millisecond)
		st.send(f, d, 0, st.label())
	}
	st.settle()
	receiver := st.uplinks[0]
	if d == inbound {
		receiver = f.vm
	}
	for _, frame := range receiver.arrived() {
		if numberOf(frame) >= first {
			arrived++
		}
	}
	return arrived
}

func TestGuestWhatOVSWatchesCostsOnlyItsOwnFlows(t *testing.T) {
	s := newCacheSite(t, twoNodes)
	bystander := s.public.VM("bystander", s.node)
	group := s.SecurityGroup("guarded", []string{openRule, "icmp"}, s.vm)
	lab.Link(s.node.Host, "span", s.node.Host, "analyser")
	s.node.AddTap("br-int", "span")
	s.start(lab.AgentSpec{})
	s.Client.WaitPing(s.vm.IPv4, bystander.IPv4)
	st := &stage{cacheSite: s, uplinks: []*end{s.leafEnd(s.node.LeafDevice, lab.Uplink)}}
	vm := s.vmEnd(s.vm)
	watched, sibling := newFlow(vm, s.vm.IPv4, openPort, false), newFlow(vm, s.vm.IPv4, openPort+1, false)
	other := newFlow(s.vmEnd(bystander), bystander.IPv4, openPort, false)
	analyser := &end{wire: s.node.Wire("analyser")}
	for _, f := range []*flow{watched, sibling, other} {
		st.open(f, inbound)
	}

	nb := func(args ...string) func() {
		return func() { s.NBCtl(append([]string{"--wait=hv"}, args...)...) }
	}
	sh := func(script string) func() {
		return func() { s.node.Sh("%s", strings.ReplaceAll(script, "TAP", s.vm.Tap)) }
	}
	toWatched := fmt.Sprintf(`outport == "vm" && udp.dst == %d`, openPort)
	fromWatched := fmt.Sprintf(`inport == "vm" && udp.src == %d`, openPort)
	both := []direction{inbound, outbound}
	for _, tt := range []struct {
		name        string
		add, remove func()
		directions  []direction
		// spared is a flow that stays cached, or nil.
		spared *flow
	}{
		{
			name: "a meter on what the VM sends", directions: []direction{outbound}, spared: sibling,
			add: nb("qos-add", "neutron-public", "from-lport", "100", fromWatched, "rate=100000"), remove: nb("qos-del", "neutron-public"),
		},
		{
			name: "a meter on what it receives", directions: []direction{inbound}, spared: sibling,
			add: nb("qos-add", "neutron-public", "to-lport", "100", toWatched, "rate=100000"), remove: nb("qos-del", "neutron-public"),
		},
		{
			name: "a logged rule", directions: []direction{inbound}, spared: sibling,
			add:    nb("--log", "acl-add", group.Name, "to-lport", "1003", toWatched, "allow-related"),
			remove: nb("acl-del", group.Name, "to-lport", "1003", toWatched),
		},
		{
			name: "a policer", directions: both, spared: other,
			add: func() {
				sh("ovs-vsctl set Interface TAP ingress_policing_rate=100000")()
				s.waitDevice(s.vm.Tap, "policer")
				s.expectOutput([]string{"explain", s.vm.IPv4.String()}, s.vm.Tap, "policer")
			},
			remove: sh("ovs-vsctl set Interface TAP ingress_policing_rate=0"),
		},
		{
			// OVS samples only the packets that enter it by that bridge.
			name: "sFlow", directions: []direction{outbound},
			add:    sh(`ovs-vsctl -- --id=@s create sFlow agent=lo target='"127.0.0.1:6343"' sampling=64 -- set Bridge br-int sflow=@s`),
			remove: sh("ovs-vsctl clear Bridge br-int sflow"),
		},
		{
			name: "a mirror", directions: both, spared: other,
			add: sh("ovs-vsctl -- --id=@t get Port TAP -- --id=@s get Port span -- --id=@m create Mirror name=m " +
				"select-src-port=@t select-dst-port=@t output-port=@s -- set Bridge br-int mirrors=@m"),
			remove: func() {
				before := len(analyser.arrived())
				st.burst(watched)
				s.Until("every packet at the mirror", func() bool { return len(analyser.arrived()) >= before+2*burstSize })
				s.node.VSCtl("clear", "Bridge", "br-int", "mirrors")
				// OVS does not revalidate its flows for a deleted mirror, so a busy flow would keep it.
				s.node.Run("ovs-appctl", "revalidator/purge")
			},
		},
		{
			name: "a migration", directions: []direction{inbound}, spared: other,
			add: func() {
				s.vm.BeginMigration(s.Nodes[1])
				lab.Link(s.Nodes[1].Host, "arriving", s.Nodes[1].Host, "paused")
				s.Nodes[1].AddTap("br-int", "arriving", "external_ids:iface-id=vm")
				s.SBCtl("wait-until", "Port_Binding", "vm", "additional_chassis!=[]")
				s.Sync()
			},
			remove: nb("set", "Logical_Switch_Port", "vm", "options:requested-chassis="+s.node.Name),
		},
	} {
		t.Log(tt.name)
		st.heat(watched)
		tt.add()
		s.settle()
		st.expectUncached(watched, tt.directions...)
		if tt.spared != nil {
			st.heat(tt.spared)
		}
		tt.remove()
		s.settle()
	}

	t.Log("a conntrack helper")
	s.node.OFCtl("add-flow", "br-ex", fmt.Sprintf("priority=2000,tcp,nw_dst=%s,tp_dst=%d,actions=ct(commit,zone=999,alg=ftp),NORMAL", s.vm.IPv4, openPort))
	helped := newFlow(vm, s.vm.IPv4, openPort, true)
	st.open(helped, inbound)
	s.waitDevice(s.vm.Tap, "")
	st.heat(sibling)
	st.expectUncached(helped, inbound)
}

func TestGuestNothingOnTheHostIsSkipped(t *testing.T) {
	s := newCacheSite(t, lab.CloudSpec{})
	group := s.SecurityGroup("guarded", []string{openRule, "icmp"}, s.vm)
	s.start(lab.AgentSpec{})
	s.Client.WaitPing(s.vm.IPv4)
	st := &stage{cacheSite: s, uplinks: []*end{s.leafEnd(s.node.LeafDevice, lab.Uplink)}}
	f := newFlow(s.vmEnd(s.vm), s.vm.IPv4, openPort, false)
	st.open(f, inbound)

	const count = 100
	sh := func(script string) func() { return func() { s.node.Sh("%s", script) } }
	var detach func()
	for _, tt := range []struct {
		reason      string
		add, remove func()
		// most is how many packets the obstacle lets pass.
		most int
	}{
		{
			reason: "br-ex has the qdisc tbf", most: count / 2,
			add: sh("tc qdisc add dev br-ex root tbf rate 8bit burst 1600 limit 1600"), remove: sh("tc qdisc del dev br-ex root"),
		},
		{
			reason: "br-ex has a tc egress filter",
			add:    sh("tc filter add dev br-ex egress protocol ip prio 5 u32 match ip protocol 17 0xff action drop"),
			remove: sh("tc filter del dev br-ex egress prio 5"),
		},
		{
			reason: "a tcx egress program on br-ex",
			add:    func() { detach = s.dropByTCX("br-ex") }, remove: func() { detach() },
		},
		{
			reason: "must see each packet", most: 10,
			add: func() {
				s.dropInvalid()
				st.heat(f)
				s.node.Sh("nft add rule inet host forward udp dport %d limit rate over 1/minute drop", openPort)
			},
			remove: sh("nft delete table inet host"),
		},
	} {
		st.heat(f)
		tt.add()
		if arrived := st.pour(f, inbound, count); arrived > tt.most {
			t.Errorf("%s: %d of %d packets arrived", tt.reason, arrived, count)
		}
		s.waitPath(state.PathRouted, tt.reason)
		s.expectOutput([]string{"status"}, "flows that the host routes are left out", tt.reason)
		tt.remove()
		s.waitPath(state.PathRouted, "")
	}

	t.Log("a frozen agent keeps no flow alive")
	for _, change := range []struct{ do, undo func() }{
		{sh("tc filter add dev br-ex egress protocol ip prio 5 u32 match ip protocol 17 0xff action drop"), sh("tc filter del dev br-ex egress prio 5")},
		{func() { group.Revoke(openRule); s.settle() }, func() {}},
	} {
		st.heat(f)
		s.agent.Pause()
		change.do()
		if arrived := st.pour(f, inbound, 20); arrived != 0 {
			t.Errorf("%d packets arrived", arrived)
		}
		s.agent.Resume()
		change.undo()
	}
}

// dropByTCX attaches a program to the egress of one of the node's devices that drops every packet.
func (s *cacheSite) dropByTCX(device string) (detach func()) {
	s.t.Helper()
	const tcxDrop = 2
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, tcxDrop), asm.Return()},
	})
	if err != nil {
		s.t.Fatal(err)
	}
	defer program.Close()
	var attached link.Link
	s.node.Do(func() {
		var found *net.Interface
		if found, err = net.InterfaceByName(device); err == nil {
			attached, err = link.AttachTCX(link.TCXOptions{Interface: found.Index, Program: program, Attach: ebpf.AttachTCXEgress})
		}
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return func() { attached.Close() }
}

func TestGuestTunnelsObeyTheHost(t *testing.T) {
	s := newCacheSite(t, twoNodes)
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.18.64.0/24"}})
	here, there := tenant.VM("here", s.node), tenant.VM("there", s.Nodes[1])
	s.start(lab.AgentSpec{})
	here.WaitPing(there.IPv4)
	wires := map[*lab.VM]*lab.Wire{here: here.Wire("eth0"), there: there.Wire("eth0")}
	underlay := s.Nodes[1].Wire("eth1")

	// pour returns how many of 20 datagrams arrive, and how many can be read on their way to the other node.
	round := 0
	pour := func(from, to *lab.VM) (arrived, readable int) {
		round++
		for range 20 {
			time.Sleep(time.Millisecond)
			wires[from].Send(lab.Packet{
				SrcMAC: from.HardwareAddr, DstMAC: to.HardwareAddr, Payload: label(round),
				Src: netip.AddrPortFrom(from.IPv4, firstPort), Dst: netip.AddrPortFrom(to.IPv4, firstPort),
			}.Frame())
		}
		s.settle()
		count := func(wire *lab.Wire) int {
			return len(slices.DeleteFunc(wire.Take(), func(frame []byte) bool {
				return decode(frame).Layer(layers.LayerTypeUDP) == nil || !bytes.Contains(frame, label(round))
			}))
		}
		return count(wires[to]), count(underlay)
	}
	heat := func(from, to *lab.VM) {
		t.Helper()
		s.tryOften("hits from "+from.Name, func() error {
			before := s.hits()
			if arrived, _ := pour(from, to); arrived != 20 || s.hits() < before+15 {
				return fmt.Errorf("%d datagrams arrived, and the status is %+v", arrived, s.cache())
			}
			return nil
		})
	}
	for vm := range wires {
		vm.Sh("nft 'table inet mute { chain input { type filter hook input priority 0; udp dport %d drop; }; }'", firstPort)
	}

	const chain = "nft 'table inet host { chain c { type filter hook %s priority 0; udp dport 6081 %s; }; }'"
	const noFirewall = "nft delete table inet host"
	for _, tt := range []struct {
		from, to    *lab.VM
		add, remove string
		path        state.PathKind
		reason      string
		// most is how many datagrams the obstacle lets pass.
		most int
	}{
		{from: there, to: here, add: fmt.Sprintf(chain, "input", "drop"), remove: noFirewall},
		{from: here, to: there, add: fmt.Sprintf(chain, "output", "drop"), remove: noFirewall},
		{there, here, fmt.Sprintf(chain, "input", "limit rate over 1/minute drop"), noFirewall, state.PathFromTunnel, "must see each packet", 5},
		{
			here, there, "tc qdisc add dev genev_sys_6081 root netem loss 100%", "tc qdisc del dev genev_sys_6081 root",
			state.PathToTunnel, "the qdisc netem", 0,
		},
		{
			here, there, "ip xfrm policy add src 0.0.0.0/0 dst 0.0.0.0/0 proto udp dport 6081 dir out tmpl proto esp mode transport",
			"ip xfrm policy flush", state.PathToTunnel, "IPsec", 0,
		},
		{
			there, here, "ip xfrm policy add src 0.0.0.0/0 dst 0.0.0.0/0 proto udp dport 6081 dir in tmpl proto esp mode transport",
			"ip xfrm policy flush", state.PathFromTunnel, "IPsec", 0,
		},
	} {
		heat(tt.from, tt.to)
		s.node.Sh("%s", tt.add)
		arrived, readable := pour(tt.from, tt.to)
		if tt.reason != "" {
			s.waitPath(tt.path, tt.reason)
		}
		// The second round meets the cache after the guard has let it go on.
		arrivedLater, readableLater := pour(tt.from, tt.to)
		if arrived+arrivedLater > tt.most || (tt.from == here && readable+readableLater > 0) {
			t.Errorf("after %q, %d+%d datagrams arrived, and %d+%d were in cleartext", tt.add, arrived, arrivedLater, readable, readableLater)
		}
		s.node.Sh("%s", tt.remove)
	}

	t.Log("a policy for another port costs the tunnels nothing")
	s.node.Sh("ip xfrm policy add src 0.0.0.0/0 dst 0.0.0.0/0 proto udp dport 4789 dir out action block")
	s.waitPath(state.PathRouted, "IPsec")
	s.waitPath(state.PathToTunnel, "")
	heat(here, there)
}
