package replay

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/shlex"
)

var changes = slices.Concat(ovnChanges, conntrackChanges, hostChanges)

// nb runs a command line of ovn-nbctl, and waits for the nodes.
func nb(line string) func(scene) {
	return func(sc scene) {
		args, err := shlex.Split(sc.expand(line))
		sc.must(err)
		sc.NBCtl(append([]string{"--wait=hv"}, args...)...)
	}
}

// sh runs a script on the scene's node.
func sh(script string) func(scene) {
	return func(sc scene) { sc.node.Sh("%s", sc.expand(script)) }
}

// expand fills in the words in capitals that the changes use.
func (sc scene) expand(text string) string {
	return strings.NewReplacer(
		"PEERS4", peers4.String(), "PEERS6", peers6.String(),
		"LEAF4", sc.node.secondLeaf4, "LEAF6", sc.node.secondLeaf6,
		"OTHER4", sc.other(sc.node).loopback4, "OTHER6", sc.other(sc.node).loopback6,
		"SNAT_IP", sc.router.Gateway.IPv4.String(), "FLOATING_TAP", sc.floating.vm.Tap,
	).Replace(text)
}

// moveNAT leads a floating IP to another internal address.
func (sc scene) moveNAT(external, internal netip.Addr) {
	sc.NBCtl("--wait=hv", "set", "NAT", sc.natRow(external), fmt.Sprintf("logical_ip=%q", internal))
}

const (
	toFloating = "tap to tap, switched"
	toPlain    = "load balancer"
)

var ovnChanges = []change{
	{
		name: "a rule of a security group is revoked", paths: "flat|floating IP|switched",
		apply: func(sc scene) { sc.group.Revoke(openRule) }, undo: func(sc scene) { sc.group.Allow(openRule) },
	},
	{
		name: "an ACL drops what VMs send", paths: "VLAN|SNAT|routed",
		apply: nb("acl-add guarded from-lport 2000 'inport == @guarded && (tcp || udp)' drop"),
		undo:  nb("acl-del guarded from-lport 2000 'inport == @guarded && (tcp || udp)'"),
	},
	{
		name: "an ACL logs", paths: toFloating, onCompute: true, watches: true,
		apply: nb(`--log acl-add guarded to-lport 2000 'outport == "floating" && (tcp || udp)' allow-related`),
		undo:  nb(`acl-del guarded to-lport 2000 'outport == "floating" && (tcp || udp)'`),
	},
	{
		name: "QoS meters a port", paths: "switched|tunnel to uplink", onCompute: true, watches: true,
		apply: nb(`qos-add neutron-red from-lport 100 'inport == "plain"' rate=1000000`), undo: nb("qos-del neutron-red"),
	},
	{
		name: "QoS marks a port", paths: "switched|tunnel to uplink",
		apply: nb(`qos-add neutron-red from-lport 100 'inport == "plain"' dscp=10`), undo: nb("qos-del neutron-red"),
	},
	{
		name: "a policy of the router drops", paths: "routed|SNAT",
		apply: nb("lr-policy-add neutron-router 100 'tcp || udp' drop"), undo: nb("lr-policy-del neutron-router"),
	},
	{
		name: "the gateway's MTU shrinks", paths: "SNAT|floating IP|uplink, routed",
		apply: func(sc scene) { sc.setGatewayMTU(gatewayMTU - 1) }, undo: func(sc scene) { sc.setGatewayMTU(gatewayMTU) },
	},
	{
		name: "SNAT is removed", paths: "SNAT",
		apply: nb("lr-nat-del neutron-router snat 198.18.64.0/24"), undo: nb("lr-nat-add neutron-router snat SNAT_IP 198.18.64.0/24"),
	},
	{
		name: "a floating IP leads elsewhere", paths: "central floating IP",
		apply: func(sc scene) { sc.moveNAT(sc.centralIP, sc.central.vm.IPv4.Next()) },
		undo:  func(sc scene) { sc.moveNAT(sc.centralIP, sc.central.vm.IPv4) },
	},
	{
		name: "the load balancers are detached", paths: toPlain,
		apply: nb("lr-lb-del neutron-router -- ls-lb-del neutron-red"),
		undo:  nb("lr-lb-add neutron-router tcp -- lr-lb-add neutron-router udp -- ls-lb-add neutron-red tcp -- ls-lb-add neutron-red udp"),
	},
	{
		name: "a port is disabled", paths: "switched",
		apply: nb("lsp-set-enabled plain disabled"), undo: nb("lsp-set-enabled plain enabled"),
	},
	{
		name: "a port is unbound", paths: toFloating, onCompute: true,
		apply: func(sc scene) { sc.bindFloating("nothing", false) }, undo: func(sc scene) { sc.bindFloating("floating", true) },
	},
	{
		name: "a port moves to the other node", paths: toFloating,
		apply: func(sc scene) { sc.floating.vm.Migrate(sc.gateway.Node); sc.Sync() },
		undo:  func(sc scene) { sc.floating.vm.Migrate(sc.compute.Node); sc.Sync() },
	},
}

func (sc scene) bindFloating(port string, up bool) {
	sc.compute.VSCtl("set", "Interface", sc.floating.vm.Tap, "external_ids:iface-id="+port)
	sc.NBCtl("wait-until", "Logical_Switch_Port", "floating", fmt.Sprint("up=", up))
	sc.Sync()
}

// nft adds a table with one rule, which comes before the host's firewall.
func nft(hook, rule string) func(scene) {
	return sh(fmt.Sprintf("nft 'table inet change { chain c { type filter hook %s priority -10; %s; }; }'", hook, rule))
}

var (
	removeTable = sh("nft delete table inet change")
	labelACL    = fmt.Sprintf("guarded to-lport 2000 'outport == @guarded && ct_label[%d] == 1'", labelBit)
)

// withRevalidation is for a change of OVN that a change of another layer needs.
func withRevalidation(action func(scene)) func(scene) {
	return func(sc scene) {
		action(sc)
		sc.revalidate()
	}
}

var conntrackChanges = []change{
	{
		name: "conntrack is flushed", layer: ofConntrack, paths: ".",
		apply: func(sc scene) { sc.flushConntrack(sc.node) },
	},
	{
		name: "OVN's entries are deleted", layer: ofConntrack, paths: "SNAT|load balancer|switched",
		apply: func(sc scene) { sc.deleteEntries(inOVNZone) },
	},
	{
		name: "OVN's entries are marked as blocked", layer: ofConntrack, paths: "flat|SNAT|switched",
		apply: func(sc scene) { sc.setMark(inOVNZone, 1) },
	},
	{
		name: "OVN's entries get a label", layer: ofConntrack, paths: "flat|switched",
		before: withRevalidation(nb("acl-add " + labelACL + " drop")), after: withRevalidation(nb("acl-del " + labelACL)),
		apply: func(sc scene) { sc.setLabelBit(inOVNZone) },
	},
	{
		name: "the host's entries are deleted", layer: ofConntrack, paths: "uplink", stopsFastPath: true,
		before: nft("forward", "ct state new th sport 22000 drop"), after: removeTable,
		apply: func(sc scene) { sc.deleteEntries(inHostZone) },
	},
	{
		name: "the host's entries get a mark", layer: ofConntrack, paths: "uplink", stopsFastPath: true,
		before: nft("forward", "ct mark 7 drop"), after: removeTable,
		apply: func(sc scene) { sc.setMark(inHostZone, 7) }, undo: func(sc scene) { sc.setMark(inHostZone, 0) },
	},
	{
		name: "the host's entries get a label", layer: ofConntrack, paths: "uplink", stopsFastPath: true,
		before: nft("forward", fmt.Sprintf("ct label %d drop", labelBit)), after: removeTable,
		apply: func(sc scene) { sc.setLabelBit(inHostZone) },
	},
}

// Half of these paths cross a tunnel, and half are routed by the host.
const overUplinks = "flat|VLAN|SNAT|uplink, routed|tunnel, switched"

// routeAll runs a command of "ip route" for all that a node sends to the leaf.
func routeAll(command string, viaSecond bool) func(scene) {
	var script []string
	for _, to := range []string{"PEERS4", "PEERS6", "OTHER4", "OTHER6"} {
		line := "ip route " + command + " " + to
		if viaSecond {
			line += " via LEAF" + to[len(to)-1:]
		}
		script = append(script, line)
	}
	return sh(strings.Join(script, "; "))
}

var useSecondUplink, useBothUplinks = routeAll("replace", true), routeAll("del", false)

var hostChanges = []change{
	{
		name: "nftables drops forwarded packets", layer: ofHost, paths: "uplink|through the host", stopsFastPath: true,
		apply: nft("forward", "meta l4proto { tcp, udp } drop"), undo: removeTable,
	},
	{
		name: "nftables rewrites forwarded packets", layer: ofHost, paths: "uplink", stopsFastPath: true,
		apply: nft("forward", "ip dscp set 10; ip6 dscp set 10"), undo: removeTable,
	},
	{
		name: "nftables limits forwarded packets", layer: ofHost, paths: "flat|VLAN", stopsFastPath: true, onCompute: true, watches: true,
		apply: nft("forward", "limit rate over 1000000/second drop"), undo: removeTable,
	},
	{
		name: "nftables drops arriving tunnels", layer: ofHost, paths: "tunnel",
		apply: nft("input", "udp dport 6081 drop"), undo: removeTable,
	},
	{
		name: "nftables drops leaving tunnels", layer: ofHost, paths: "tunnel",
		apply: nft("output", "udp dport 6081 drop"), undo: removeTable,
	},
	{
		name: "IPsec is required of tunnels", layer: ofHost, paths: "tunnel", stopsFastPath: true,
		apply: sh("ip xfrm policy add dst OTHER6 proto udp dport 6081 dir out tmpl proto esp mode transport"), undo: sh("ip xfrm policy flush"),
	},
	{
		name: "a rule discards", layer: ofHost, paths: overUplinks, stopsFastPath: true,
		apply: sh("ip rule add priority 10 to PEERS4 blackhole; ip -6 rule add priority 10 to OTHER6 blackhole"),
		undo:  sh("ip rule del priority 10; ip -6 rule del priority 10"),
	},
	{
		name: "a filter on the provider bridge drops", layer: ofHost, paths: "uplink",
		apply: sh("tc filter add dev br-ex egress priority 10 matchall action drop"), undo: sh("tc filter del dev br-ex egress priority 10"),
	},
	{
		name: "forwarding is turned off", layer: ofHost, paths: "uplink", stopsFastPath: true,
		apply: func(sc scene) { sc.node.Sysctl("net.ipv4.conf.br-ex.forwarding", "0") },
		undo:  func(sc scene) { sc.node.Sysctl("net.ipv4.conf.br-ex.forwarding", "1") },
	},
	{
		name: "routes discard", layer: ofHost, paths: overUplinks,
		apply: routeAll("add blackhole", false), undo: routeAll("del blackhole", false),
	},
	{name: "routes choose one uplink", layer: ofHost, paths: ".", apply: useSecondUplink, undo: useBothUplinks},
	{
		name: "the leaf gets another MAC", layer: ofNeighbours, paths: overUplinks,
		before: useSecondUplink, after: useBothUplinks,
		apply: sh("for leaf in LEAF4 LEAF6; do ip neigh replace $leaf dev eth9 lladdr 02:00:00:00:00:09; done"),
		undo: func(sc scene) {
			sh("for leaf in LEAF4 LEAF6; do ip neigh replace $leaf dev eth9 nud reachable lladdr " + sc.node.uplinks[1].mac.String() + "; done")(sc)
		},
	},
	{
		name: "an uplink's MTU shrinks", layer: ofHost, paths: "flat|VLAN|floating IP, IPv4", onCompute: true,
		before: sh("ip route add PEERS4 via LEAF4; ip route add PEERS6 via LEAF6"), after: sh("ip route del PEERS4; ip route del PEERS6"),
		apply: func(sc scene) { sc.node.SetMTU(secondUplink, gatewayMTU-50) }, undo: func(sc scene) { sc.node.SetMTU(secondUplink, underlayMTU) },
	},
	{
		name: "a tap's MTU shrinks", layer: ofHost, paths: toFloating + "|tap, floating IP", onCompute: true,
		apply: sh("ip link set FLOATING_TAP mtu 1300"), undo: sh("ip link set FLOATING_TAP mtu 1500"),
	},
	{
		name: "an uplink goes down", layer: ofHost, paths: ".",
		apply: sh("ip link set eth9 down"),
		undo: func(sc scene) {
			sc.node.SetUp(secondUplink)
			sc.node.WaitPing(netip.MustParseAddr(sc.node.secondLeaf4), netip.MustParseAddr(sc.node.secondLeaf6))
			sc.node.routeOverBothUplinks()
		},
	},
	{
		name: "the fabric marks congestion", layer: ofHost, paths: "tunnel", tos: 2,
		apply: func(sc scene) {
			// Linux 7.2 ignores "ip6 ecn set", so this writes the header's first two bytes.
			sc.Leaf.Run("nft", "table inet change { chain c { type filter hook forward priority 0; "+
				"udp dport 6081 ip ecn set ce; meta nfproto ipv6 udp dport 6081 @nh,0,16 set 0x6030; }; }")
		},
		undo: func(sc scene) { sc.Leaf.Run("nft", "delete table inet change") },
	},
}
