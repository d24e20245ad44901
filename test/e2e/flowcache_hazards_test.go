//go:build lab && full

package e2e

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
)

// lifetime is the bound that the manual states.
const lifetime = 100 * time.Millisecond

func newFlow(vm *end, addr netip.Addr, port uint16, tcp bool) *flow {
	at := netip.AddrPortFrom(addr, port)
	return &flow{vm: vm, inside: at, outside: at, peer: netip.AddrPortFrom(peers4.Addr().Next(), firstPort), tcp: tcp}
}

// burst sends packets each way in turn, for longer than a lifetime.
func (st *stage) burst(f *flow) {
	for i := range 2 * burstSize {
		time.Sleep(lifetime / burstSize)
		st.send(f, direction(i%2), lab.ACK, st.label())
	}
}

const burstSize = 100

// heat returns once the cache carries the flow.
func (st *stage) heat(f *flow) {
	st.t.Helper()
	st.Eventually("hits", func() error {
		before := st.hits()
		if st.burst(f); st.hits() < before+burstSize/2 {
			return fmt.Errorf("the cache's status is %+v", st.cache())
		}
		return nil
	})
}

func TestGuestWatchedPortsAreLeftOut(t *testing.T) {
	s := newCacheSite(t, lab.CloudSpec{Nodes: make([]lab.NodeSpec, 2)})
	bystander := s.public.VM("bystander", s.node)
	group := s.SecurityGroup("guarded", []string{openRule, "icmp"}, s.vm)
	lab.Link(s.node.Host, "span", s.node.Host, "analyser")
	s.node.AddTap("br-int", "span")
	s.start(lab.AgentSpec{Config: cacheOn})
	s.Client.WaitPing(s.vm.IPv4, bystander.IPv4)
	st := &stage{cacheSite: s, uplinks: []*end{s.leafEnd(s.node.LeafDevice, lab.Uplink)}}
	watched, other := newFlow(s.vmEnd(s.vm), s.vm.IPv4, openPort, false), newFlow(s.vmEnd(bystander), bystander.IPv4, openPort, false)
	analyser := &end{wire: s.node.Wire("analyser")}
	st.open(watched, inbound)
	st.open(other, inbound)

	nb := func(command string) func() {
		return func() { s.NBCtl(append([]string{"--wait=hv"}, strings.Fields(command)...)...) }
	}
	sh := func(script string) func() {
		return func() { s.node.Sh("%s", strings.ReplaceAll(script, "TAP", s.vm.Tap)) }
	}
	const logged = "udp.dst == 22000"
	for _, tt := range []struct {
		name, reason string
		add, remove  func()
		// everyPort is set if the bystander is concerned too.
		everyPort bool
	}{
		{
			name: "a meter on what the VM sends", reason: "meter",
			add: nb(`qos-add neutron-public from-lport 100 inport=="vm" rate=100000`), remove: nb("qos-del neutron-public"),
		},
		{
			name: "a meter on what it receives", reason: "meter",
			add: nb(`qos-add neutron-public to-lport 100 outport=="vm" rate=100000`), remove: nb("qos-del neutron-public"),
		},
		{
			name: "a policer", reason: "policer",
			add: sh("ovs-vsctl set Interface TAP ingress_policing_rate=100000"), remove: sh("ovs-vsctl set Interface TAP ingress_policing_rate=0"),
		},
		{
			name: "a logged rule", reason: "logged",
			add: func() {
				s.NBCtl("--wait=hv", "--log", "acl-add", group.Name, "to-lport", "1003", `outport == "vm" && `+logged, "allow-related")
			},
			remove: func() { s.NBCtl("--wait=hv", "acl-del", group.Name, "to-lport", "1003", `outport == "vm" && `+logged) },
		},
		{
			name: "sFlow", reason: "sampled", everyPort: true,
			add:    sh(`ovs-vsctl -- --id=@s create sFlow agent=lo target='"127.0.0.1:6343"' sampling=64 -- set Bridge br-int sflow=@s`),
			remove: sh("ovs-vsctl clear Bridge br-int sflow"),
		},
		{
			name: "a mirror", reason: "copied",
			add: sh("ovs-vsctl -- --id=@t get Port TAP -- --id=@s get Port span -- --id=@m create Mirror name=m " +
				"select-src-port=@t select-dst-port=@t output-port=@s -- set Bridge br-int mirrors=@m"),
			remove: func() {
				before := len(analyser.arrived())
				st.burst(watched)
				s.Until("every packet at the mirror", func() bool { return len(analyser.arrived()) >= before+2*burstSize })
				s.node.VSCtl("clear", "Bridge", "br-int", "mirrors")
			},
		},
		{
			name: "a migration", reason: "copied",
			add: func() {
				s.vm.BeginMigration(s.Nodes[1])
				lab.Link(s.Nodes[1].Host, "arriving", s.Nodes[1].Host, "paused")
				s.Nodes[1].AddTap("br-int", "arriving", "external_ids:iface-id=vm")
				s.SBCtl("wait-until", "Port_Binding", "vm", "additional_chassis!=[]")
				s.Sync()
			},
			remove: nb("set Logical_Switch_Port vm options:requested-chassis=" + s.node.Name),
		},
	} {
		s.step(tt.name, func() {
			st.heat(watched)
			tt.add()
			s.settle()
			st.burst(watched)
			s.waitDevice(s.vm.Tap, tt.reason)
			before := s.hits()
			if st.burst(watched); s.hits() != before {
				t.Errorf("%d packets were cached", s.hits()-before)
			}
			st.deliver(watched, inbound, lab.ACK)
			st.burst(watched)
			s.expectOutput([]string{"explain", s.vm.IPv4.String()}, s.vm.Tap, tt.reason)
			if !tt.everyPort {
				st.heat(other)
			}
			tt.remove()
			s.waitDevice(s.vm.Tap, "")
		})
	}

	s.step("the ports of FTP and TFTP", func() {
		for _, port := range []uint16{21, 69} {
			f := newFlow(other.vm, bystander.IPv4, openPort, port == 21)
			f.peer = netip.AddrPortFrom(f.peer.Addr(), port)
			bystander.Sh("nft add rule inet mute input th sport %d drop", port)
			st.open(f, outbound)
			before := s.cache().Packets
			st.burst(f)
			if after := s.cache().Packets; after["hit"] != before["hit"] || after["refused"] < before["refused"]+2*burstSize {
				t.Errorf("port %d: the counts went from %v to %v", port, before, after)
			}
		}
	})
	s.step("a conntrack helper on any other port", func() {
		s.node.OFCtl("add-flow", "br-ex", fmt.Sprintf("priority=2000,tcp,nw_dst=%s,tp_dst=%d,actions=ct(commit,zone=999,alg=ftp),NORMAL", s.vm.IPv4, openPort))
		f := newFlow(watched.vm, s.vm.IPv4, openPort, true)
		st.open(f, inbound)
		s.waitDevice(s.vm.Tap, "helper")
		st.heat(other)
	})
}

func TestGuestConnectionsEndWhenTheyShould(t *testing.T) {
	s := newCacheSite(t, lab.CloudSpec{})
	group := s.SecurityGroup("guarded", []string{openRule, "icmp", "tcp.dst == 7"}, s.vm)
	s.start(lab.AgentSpec{Config: cacheOn})
	s.Client.WaitPing(s.vm.IPv4)
	st, vm := &stage{cacheSite: s, uplinks: []*end{s.leafEnd(s.node.LeafDevice, lab.Uplink)}}, s.vmEnd(s.vm)
	port := uint16(openPort)
	hotFlow := func(tcp bool) *flow {
		port++
		f := newFlow(vm, s.vm.IPv4, port, tcp)
		st.open(f, inbound)
		st.heat(f)
		return f
	}

	s.step("an idle connection is kept, though conntrack missed the last acknowledgement", func() {
		f := hotFlow(true)
		time.Sleep(lifetime)
		st.deliver(f, inbound, lab.ACK)
		entries := s.node.Run("conntrack", "-L", "-p", "tcp", "--dport", fmt.Sprint(port))
		timeouts := regexp.MustCompile(`(\d+) ESTABLISHED`).FindAllStringSubmatch(entries, -1)
		if len(timeouts) == 0 || slices.ContainsFunc(timeouts, func(m []string) bool {
			seconds, _ := strconv.Atoi(m[1])
			return seconds < 24*60*60
		}) {
			t.Errorf("conntrack has:\n%s", entries)
		}
	})
	s.step("a reset passes after 2 GiB that conntrack did not see", func() {
		f := hotFlow(true)
		f.sent[inbound] += 1<<31 + 1<<20
		st.deliver(f, inbound, lab.RST)
	})

	// expectEnd keeps a flow hot across a change. A lifetime after it, nothing may pass.
	expectEnd := func(change func()) {
		f, stop, late := hotFlow(false), make(chan struct{}), 0
		lab.Parallel(func() {
			defer close(stop)
			change()
			s.settle()
			time.Sleep(lifetime)
		}, func() {
			for late == 0 {
				select {
				case <-stop:
					late = st.number + 1
				case <-time.After(2 * time.Millisecond):
					st.send(f, inbound, 0, st.label())
				}
			}
		})
		st.burst(f)
		s.settle()
		if i := slices.IndexFunc(vm.arrived(), func(frame []byte) bool { return numberOf(frame) >= late }); i >= 0 {
			t.Errorf("packet %d has arrived, and %d was the first that had to be dropped", numberOf(vm.got[i]), late)
		}
	}
	s.step("a revoked rule", func() {
		expectEnd(func() { group.Revoke(openRule) })
		group.Allow(openRule)
		s.settle()
	})
	s.step("a new rule of the host's firewall", func() {
		s.dropInvalid()
		expectEnd(func() { s.node.Sh("nft add rule inet host forward udp dport %d drop", port) })
	})
	s.step("that firewall's conntrack lets a long connection through", func() { s.expectCached(s.vm, s.vm.Addrs()...) })
	s.step("a frozen agent", func() {
		expectEnd(func() {
			s.agent.Pause()
			group.Revoke(openRule)
		})
		s.agent.Resume()
	})
}
