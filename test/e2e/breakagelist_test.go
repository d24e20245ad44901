//go:build lab

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"ovn-bgp-agent/test/lab"
)

func breakages() []breakage {
	return slices.Concat(linkBreakages(), addressBreakages(), routeBreakages(), sysctlBreakages(), filterBreakages(),
		switchBreakages(), daemonBreakages(), connectionBreakages(), speakerBreakages(), frrBreakages())
}

// sh runs a script on the node. It may name the addresses of the site's VM and of the leaf.
func sh(script string) func(*brokenSite) {
	return func(s *brokenSite) {
		s.node.Sh("%s", strings.NewReplacer(
			"$VM4", s.vm.IPv4.String(), "$VM6", s.vm.IPv6.String(), "$FIP", s.fip.Addr.String(),
			"$LEAF4", s.node.LeafIPv4.String(), "$LEAF6", s.node.LeafIPv6.String(),
			"$NODE4", s.node.IPv4.String(), "$NODE6", s.node.IPv6.String(),
			"$PATCH", "patch-provnet-public-to-br-int",
		).Replace(script))
	}
}

func inTurn(steps ...func(*brokenSite)) func(*brokenSite) {
	return func(s *brokenSite) {
		for _, step := range steps {
			step(s)
		}
	}
}

// scripted is a breakage that one script does and another repairs.
func scripted(name, damage, repair string) breakage {
	return breakage{name: name, damage: sh(damage), repair: sh(repair)}
}

// drift is a breakage of the agent's own objects, which it must repair.
func drift(name, damage string) breakage { return breakage{name: name, damage: sh(damage)} }

func (b breakage) isHarmless() breakage { b.harmless = true; return b }

func (b breakage) isRefusal() breakage { b.refusal = true; return b }

func (b breakage) isSlow() breakage { b.slow = true; return b }

func (b breakage) onlyIf(applies func(*brokenSite) bool) breakage { b.applies = applies; return b }

func hasFRR(s *brokenSite) bool      { return s.node.FRR != nil }
func hasStatics(s *brokenSite) bool  { return !s.learnsDefaults }
func hasNoStatic(s *brokenSite) bool { return s.learnsDefaults }

// ofUplink is a breakage after which the operator sets the uplink up anew, as ifup does.
func ofUplink(name, damage, repair string) breakage {
	return breakage{name: name, damage: sh(damage), repair: inTurn(sh(repair), (*brokenSite).setUpUplink)}
}

func (s *brokenSite) setUpUplink() {
	sh("ip link set eth0 up; ip address replace $NODE4/24 dev eth0; ip address replace $NODE6/64 dev eth0 nodad")(s)
	if !s.learnsDefaults {
		sh("ip route replace default via $LEAF4 dev eth0; ip -6 route replace default via $LEAF6 dev eth0")(s)
	}
}

func linkBreakages() []breakage {
	return []breakage{
		ofUplink("the uplink is down", "ip link set eth0 down", "true"),
		ofUplink("the uplink's MTU is too low for IPv6", "ip link set eth0 mtu 1200", "ip link set eth0 mtu 1500"),
		ofUplink("the uplink has ARP off", "ip link set eth0 arp off", "ip link set eth0 arp on"),
		ofUplink("the uplink is a port of a Linux bridge",
			"ip link add stray type bridge; ip link set eth0 master stray", "ip link del stray"),
		{
			name:   "the uplink has no carrier",
			damage: func(s *brokenSite) { s.setLeafPort("down") },
			repair: func(s *brokenSite) { s.setLeafPort("up") },
		},
		drift("the uplink has a new MAC", "ip link set eth0 address 02:00:00:00:01:$(printf %02x $(($$ % 256)))"),
		drift("the bridge is down", "ip link set br-ex down"),
		drift("the bridge has a new MAC", "ovs-vsctl set Bridge br-ex other-config:hwaddr=02:00:00:00:00:$(printf %02x $(($$ % 256)))"),
		scripted("the bridge has ARP off", "ip link set br-ex arp off", "ip link set br-ex arp on"),
		scripted("the bridge's MTU is too low for IPv6",
			"ovs-vsctl set Interface br-ex mtu_request=1200", "ovs-vsctl set Interface br-ex mtu_request=1500"),
		scripted("the bridge is a port of a Linux bridge",
			"ip link add stray type bridge; ip link set br-ex master stray", "ip link del stray"),
		{name: "the bridge is deleted", damage: sh("ovs-vsctl del-br br-ex"), repair: func(s *brokenSite) { s.node.AddBridge("br-ex") }},
	}
}

func (s *brokenSite) setLeafPort(to string) {
	s.Leaf.Sysctl("net.ipv6.conf."+s.node.LeafDevice+".keep_addr_on_down", "1")
	s.Leaf.Run("ip", "link", "set", s.node.LeafDevice, to)
}

func addressBreakages() []breakage {
	return []breakage{
		ofUplink("the uplink loses its IPv4 address", "ip -4 address flush dev eth0", "true"),
		ofUplink("the uplink loses its IPv6 address", "ip -6 address flush dev eth0 scope global", "true"),
		drift("the bridge loses its global addresses", "ip address flush dev br-ex scope global"),
		drift("the bridge loses its link-local address", "ip -6 address flush dev br-ex scope link"),
		drift("the bridge loses its neighbours", "ip neighbour flush dev br-ex nud all; ip -6 neighbour flush proxy dev br-ex"),
		scripted("a VM has a wrong permanent neighbour entry",
			"ip neighbour replace $VM4 lladdr 02:00:00:00:00:01 dev br-ex nud permanent", "ip neighbour del $VM4 dev br-ex"),
		scripted("the host takes a VM's IPv4 address", "ip address add $VM4/32 dev lo", "ip address del $VM4/32 dev lo").isRefusal(),
		scripted("the host takes a VM's IPv6 address", "ip address add $VM6/128 dev lo", "ip address del $VM6/128 dev lo").isRefusal(),
		scripted("the leaf has a wrong permanent neighbour entry",
			"ip neighbour replace $LEAF4 lladdr 02:00:00:00:00:01 dev eth0 nud permanent", "ip neighbour del $LEAF4 dev eth0").isSlow(),
	}
}

func routeBreakages() []breakage {
	list := []breakage{
		drift("the agent's rules are flushed", "ip rule flush table br-ex; ip -6 rule flush table br-ex"),
		drift("the agent's routes are flushed", "ip route flush table br-ex; ip -6 route flush table br-ex"),
		scripted("a VM's route is a blackhole",
			"ip route replace blackhole $VM4 table br-ex", "ip route flush type blackhole table br-ex"),
		scripted("a rule drops one VM's packets", "ip rule add priority 100 to $VM4 blackhole", "ip rule del priority 100"),
		scripted("a rule drops what comes from the bridge", "ip -6 rule add priority 100 iif br-ex prohibit", "ip -6 rule del priority 100"),
		ofUplink("only the way to the client is routed",
			"ip route add 203.0.113.0/24 via $LEAF4; ip route add 2001:db8:ffff::/64 via $LEAF6; ip route del default; ip -6 route del default",
			"ip route del 203.0.113.0/24; ip route del 2001:db8:ffff::/64").isHarmless().onlyIf(hasStatics),
	}
	for _, family := range []string{"4", "6"} {
		ip, name := "ip -"+family, "IPv"+family
		list = append(list,
			ofUplink("the static "+name+" default route is deleted", ip+" route del default", "true").onlyIf(hasStatics),
			drift("the learned "+name+" default route is deleted", ip+" route del default").onlyIf(hasNoStatic),
			ofUplink("the "+name+" default route is a blackhole",
				ip+" route flush exact default; "+ip+" route add blackhole default metric 1", ip+" route del blackhole default metric 1"),
			scripted("a rule drops all of "+name, ip+" rule add priority 100 blackhole", ip+" rule del priority 100"),
			scripted("the main "+name+" table comes before the agent's rules", ip+" rule add priority 100 lookup main", ip+" rule del priority 100"),
			scripted("the rule of the main "+name+" table is deleted", ip+" rule del priority 32766", ip+" rule add priority 32766 lookup main"),
		)
	}
	return list
}

// sysctl is a breakage that sets one, and sets it back.
func sysctl(name, broken, right string) breakage {
	return ofUplink(name+" is "+broken, "sysctl -w "+name+"="+broken, "sysctl -w "+name+"="+right)
}

func sysctlBreakages() []breakage {
	return []breakage{
		sysctl("net.ipv4.ip_forward", "0", "1"),
		sysctl("net.ipv4.conf.eth0.forwarding", "0", "1"),
		sysctl("net.ipv4.conf.br-ex.forwarding", "0", "1"),
		sysctl("net.ipv6.conf.all.forwarding", "0", "1"),
		sysctl("net.ipv6.conf.br-ex.forwarding", "0", "1"),
		sysctl("net.ipv6.conf.eth0.disable_ipv6", "1", "0"),
		sysctl("net.ipv6.conf.br-ex.disable_ipv6", "1", "0"),
		sysctl("net.ipv4.conf.all.rp_filter", "1", "0"),
		sysctl("net.ipv4.conf.br-ex.rp_filter", "1", "0"),
		sysctl("net.ipv4.conf.br-ex.arp_ignore", "8", "0"),
		sysctl("net.ipv4.conf.br-ex.arp_filter", "1", "0"),
		sysctl("net.ipv4.conf.eth0.arp_ignore", "8", "0").isSlow(),
		drift("the bridge's proxies are off", "sysctl -w net.ipv4.conf.br-ex.proxy_arp=0 net.ipv6.conf.br-ex.proxy_ndp=0"),
	}
}

func filterBreakages() []breakage {
	const table, remove = "nft add table inet stray; nft add chain inet stray forward ", "nft delete table inet stray"
	return []breakage{
		scripted("a firewall's policy drops what is forwarded", table+"'{ type filter hook forward priority 0; policy drop; }'", remove),
		scripted("a firewall's rule drops what is forwarded",
			table+"'{ type filter hook forward priority 0; }'; nft add rule inet stray forward counter drop", remove),
		scripted("a firewall lets the VMs pass", table+"'{ type filter hook forward priority 0; policy drop; }'; "+
			"nft add rule inet stray forward iifname br-ex accept; nft add rule inet stray forward oifname br-ex accept", remove).isHarmless(),
	}
}

func switchBreakages() []breakage {
	const normal = "ovs-ofctl add-flow br-ex priority=0,actions=NORMAL"
	mappings := func(value string) string {
		return "ovs-vsctl set Open_vSwitch . external_ids:ovn-bridge-mappings=" + value
	}
	return []breakage{
		drift("the agent's flows are deleted", "ovs-ofctl del-flows br-ex cookie=999/-1"),
		drift("the responder's flows are deleted", "ovs-ofctl del-flows br-ex table=234"),
		drift("the agent's flows drop", "ovs-ofctl mod-flows br-ex cookie=999/-1,actions=drop"),
		drift("the patch port is deleted", "ovs-vsctl del-port $PATCH"),
		drift("the patch port has a new number", "ovs-vsctl set Interface $PATCH ofport_request=$((100 + $$ % 1000))"),
		scripted("all flows of the bridge are deleted", "ovs-ofctl del-flows br-ex", normal),
		scripted("the bridge's fail mode is secure", "ovs-vsctl set-fail-mode br-ex secure", "ovs-vsctl del-fail-mode br-ex"),
		scripted("a foreign flow drops everything",
			"ovs-ofctl add-flow br-ex cookie=7,priority=65000,actions=drop", "ovs-ofctl del-flows br-ex cookie=7/-1"),
		scripted("a foreign flow drops IPv6",
			"ovs-ofctl add-flow br-ex cookie=7,priority=65000,ipv6,actions=drop", "ovs-ofctl del-flows br-ex cookie=7/-1"),
		scripted("the bridge's own port has a VLAN tag", "ovs-vsctl set Port br-ex tag=5", "ovs-vsctl clear Port br-ex tag"),
		scripted("the bridge's own port does not forward", "ovs-ofctl mod-port br-ex br-ex no-forward", "ovs-ofctl mod-port br-ex br-ex forward"),
		scripted("the patch port does not receive", "ovs-ofctl mod-port br-ex $(ovs-vsctl get Interface $PATCH ofport) no-receive", "ovs-ofctl mod-port br-ex $(ovs-vsctl get Interface $PATCH ofport) receive"),
		scripted("the patch port has a wrong peer",
			"ovs-vsctl set Interface $PATCH options:peer=nobody", "ovs-vsctl set Interface $PATCH options:peer=patch-br-int-to-provnet-public"),
		{name: "all flows of br-int are deleted", damage: sh("ovs-ofctl del-flows br-int"), repair: func(s *brokenSite) { s.node.Controller.Restart() }},
		scripted("the physnet is mistyped", mappings("pubilc:br-ex"), mappings("public:br-ex")),
		scripted("the bridge's name is mistyped", mappings("public:br-xe"), mappings("public:br-ex")),
		scripted("the mappings are gone", "ovs-vsctl remove Open_vSwitch . external_ids ovn-bridge-mappings", mappings("public:br-ex")),
		scripted("the chassis has another name",
			"ovs-vsctl set Open_vSwitch . external_ids:system-id=other", "ovs-vsctl set Open_vSwitch . external_ids:system-id=chassis-1"),
	}
}

// ofProcess returns the breakages that kill a daemon and that freeze it.
func ofProcess(name string, process func(*brokenSite) *lab.Process, start func(*brokenSite)) []breakage {
	return []breakage{
		{name: name + " is killed", damage: func(s *brokenSite) { process(s).Kill() }, repair: start},
		{name: name + " is frozen", damage: func(s *brokenSite) { process(s).Pause() }, repair: func(s *brokenSite) { process(s).Resume() }, slow: true},
	}
}

func daemonBreakages() []breakage {
	reload := func(s *brokenSite) { s.agent.Signal(syscall.SIGHUP) }
	restartable := func(name string, process func(*brokenSite) *lab.Process) []breakage {
		return ofProcess(name, process, func(s *brokenSite) { process(s).Start() })
	}
	return slices.Concat(
		restartable("ovs-vswitchd", func(s *brokenSite) *lab.Process { return s.node.VSwitchd }),
		restartable("ovn-controller", func(s *brokenSite) *lab.Process { return s.node.Controller }),
		restartable("the local ovsdb-server", func(s *brokenSite) *lab.Process { return s.node.OVSDB.Servers[0].Process }),
		restartable("the Southbound server", func(s *brokenSite) *lab.Process { return s.SB.Servers[0].Process }),
		restartable("the agent", func(s *brokenSite) *lab.Process { return s.agent.Process }),
		[]breakage{
			{name: "ovn-controller is stopped", damage: func(s *brokenSite) { s.node.Controller.Stop() }, repair: func(s *brokenSite) { s.node.Controller.Start() }},
			scripted("ovn-controller is paused", "ovn-appctl -t ovn-controller debug/pause", "ovn-appctl -t ovn-controller debug/resume"),
			{name: "ovs-vswitchd is restarted", damage: func(s *brokenSite) { s.node.VSwitchd.Restart() }},
			{name: "the Northbound server is restarted", damage: func(s *brokenSite) { s.NB.Servers[0].Restart() }},
			{name: "the agent is reloaded", damage: reload},
			{
				name: "a reload of the agent fails", harmless: true,
				damage: inTurn(sh("echo nonsense >>"+lab.AgentConfig), reload), repair: inTurn(sh("sed -i /^nonsense/d "+lab.AgentConfig), reload),
			},
			breakage{
				name: "the Python agent runs too", slow: true,
				damage: (*brokenSite).startPythonAgent, repair: func(s *brokenSite) { s.python.Kill() },
			}.onlyIf(hasFRR),
		})
}

func (s *brokenSite) startPythonAgent() {
	config := s.node.ReadFile(lab.AgentConfig)
	s.python = s.node.StartOriginal(lab.AgentSpec{Driver: s.driver, ForkHelpers: true})
	s.waitNotReady("Python")
	s.node.WriteFile(lab.AgentConfig, config)
}

func connectionBreakages() []breakage {
	delay := func(name string, db func(*brokenSite) *lab.SlowDatabase, by time.Duration) breakage {
		return breakage{
			name:   name,
			damage: func(s *brokenSite) { db(s).SetDelay(by) },
			repair: func(s *brokenSite) { db(s).SetDelay(0) },
		}
	}
	nb := func(s *brokenSite) *lab.SlowDatabase { return s.nb }
	sb := func(s *brokenSite) *lab.SlowDatabase { return s.sb }
	convert := func(db *lab.Database, schema string, s *brokenSite) {
		s.Local().Run("ovsdb-client", "convert", db.Servers[0].Socket, schema)
	}
	setRemote := func(s *brokenSite, remote string) {
		s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-remote="+remote)
	}
	return []breakage{
		delay("Northbound replies are late", nb, 200*time.Millisecond).isHarmless(),
		delay("Southbound replies are late", sb, 200*time.Millisecond).isHarmless(),
		delay("Northbound replies stall", nb, 90*time.Second).isSlow(),
		delay("Southbound replies stall", sb, 90*time.Second).isSlow(),
		{name: "the connections to both databases are cut", damage: func(s *brokenSite) { s.nb.Disconnect(); s.sb.Disconnect() }},
		{name: "the Northbound database is converted", damage: func(s *brokenSite) { convert(s.NB, lab.SchemaNB, s) }},
		{name: "the Southbound database is converted", damage: func(s *brokenSite) { convert(s.SB, lab.SchemaSB, s) }},
		{
			name:   "ovn-controller has a wrong remote",
			damage: func(s *brokenSite) { setRemote(s, "unix:/run/ovn/none.sock") },
			repair: func(s *brokenSite) { setRemote(s, s.SB.Remote()) },
		},
	}
}

// atLeaf is a breakage that configures the leaf's BGP instance. A line may name the node's addresses.
func atLeaf(name string, damage, repair []string) breakage {
	configure := func(lines []string) func(*brokenSite) {
		return func(s *brokenSite) {
			text := strings.NewReplacer("$NODE4", s.node.IPv4.String(), "$NODE6", s.node.IPv6.String()).Replace(strings.Join(lines, "\n"))
			s.Leaf.FRR.Vtysh(append([]string{"configure", "router bgp"}, strings.Split(text, "\n")...)...)
		}
	}
	return breakage{name: name, damage: configure(damage), repair: configure(repair)}
}

func speakerBreakages() []breakage {
	return []breakage{
		atLeaf("the leaf shuts the IPv4 session", []string{"neighbor $NODE4 shutdown"}, []string{"no neighbor $NODE4 shutdown"}),
		atLeaf("the leaf shuts the IPv6 session", []string{"neighbor $NODE6 shutdown"}, []string{"no neighbor $NODE6 shutdown"}),
		atLeaf("the leaf takes no IPv6",
			[]string{"address-family ipv6 unicast", "no neighbor $NODE6 activate"},
			[]string{"address-family ipv6 unicast", "neighbor $NODE6 activate", "neighbor $NODE6 default-originate"}),
		atLeaf("the leaf sends no default route",
			[]string{"address-family ipv4 unicast", "no neighbor $NODE4 default-originate"},
			[]string{"address-family ipv4 unicast", "neighbor $NODE4 default-originate"}),
		{name: "the leaf resets the sessions", damage: func(s *brokenSite) { s.Leaf.FRR.Vtysh("clear bgp *") }},
		scripted("the node is drained", "ovn-bgp-agent drain --force", "ovn-bgp-agent undrain"),
	}
}

func frrBreakages() []breakage {
	configure := func(lines ...string) func(*brokenSite) {
		return func(s *brokenSite) { s.node.FRR.Vtysh(append([]string{"configure", "router bgp 64999"}, lines...)...) }
	}
	restart := func(s *brokenSite) {
		s.node.FRR.Stop()
		s.node.FRR.Start()
	}
	const ipv4 = "address-family ipv4 unicast"
	list := slices.Concat(
		ofProcess("bgpd", func(s *brokenSite) *lab.Process { return s.node.FRR.BGPd }, restart),
		ofProcess("zebra", func(s *brokenSite) *lab.Process { return s.node.FRR.Zebra }, restart),
		[]breakage{
			{name: "FRR is restarted", damage: restart},
			{name: "FRR is reloaded", damage: sh("python3 /usr/lib/frr/frr-reload.py --reload --stdout /etc/frr/frr.conf")},
			{name: "FRR's peers are shut down", damage: configure("neighbor uplink shutdown"), repair: configure("no neighbor uplink shutdown")},
			{
				name:   "FRR filters all announcements",
				damage: configure("exit", "route-map none deny 1", "exit", "router bgp 64999", ipv4, "neighbor 198.18.1.1 route-map none out"),
				repair: configure(ipv4, "no neighbor 198.18.1.1 route-map none out"),
			},
			{
				name:   "FRR has an aggregate that the peers are not sent",
				damage: configure(ipv4, "aggregate-address 192.0.2.0/24 summary-only"),
				repair: configure(ipv4, "no aggregate-address 192.0.2.0/24"),
			},
			drift("the device of the announcements is down", "ip link set bgp-nic down"),
			drift("the device of the announcements loses its addresses", "ip address flush dev bgp-nic scope global"),
			drift("the VRF is down", "ip link set bgp-vrf down"),
		})
	for i := range list {
		list[i].applies = hasFRR
	}
	return list
}
