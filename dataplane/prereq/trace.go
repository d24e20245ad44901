package prereq

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file asks Open vSwitch what it would do with a frame, as "ovs-appctl ofproto/trace" does. A trace without
// a packet has no side effects.

// traceMAC stands for a VM's MAC. No bridge has learned it, so a frame to it is flooded to the patch ports.
const traceMAC = "02:00:00:00:03:e7"

// tracer traces frames across the provider bridges.
type tracer struct {
	// datapathPorts caches the answer to dpif/show, which numbers the bridges' own ports.
	datapathPorts string
}

// trace checks that frames cross a sample's bridge in both directions. What gives no answer is no failure.
func (t *tracer) trace(ctx context.Context, s sample, needs Needs) state.Finding {
	bridge := s.Path.Bridge
	patchPort := patchPortOf(needs.Path.want.Responders, bridge, s.device.Tag)
	if patchPort == 0 {
		return aboutPath.ok("the patch port is not known")
	}
	remedy := fmt.Sprintf("see ovs-ofctl dump-flows %s, and the settings of its ports; "+
		"the bridge needs a flow with the action NORMAL", bridge)

	toHost := fmt.Sprintf("in_port=%d,dl_src=%s,dl_dst=%s", patchPort, traceMAC, s.device.MAC)
	reachesHost := func(trace string) bool { return t.reachesOwnPort(ctx, trace, bridge) }
	if !anyPasses(ctx, s, toHost, "src", reachesHost) {
		detail := fmt.Sprintf("%s does not hand the packets from %s to the host", bridge, s.address())
		return aboutPath.failure(detail, remedy)
	}

	toOVN := fmt.Sprintf("in_port=LOCAL,dl_src=%s,dl_dst=%s", s.device.MAC, traceMAC)
	var lastTrace string
	leavesBridge := func(trace string) bool {
		lastTrace = trace
		return len(furtherBridges(trace)) > 0 || isUndecided(trace)
	}
	if !anyPasses(ctx, s, toOVN, "dst", leavesBridge) {
		return aboutPath.failure(fmt.Sprintf("%s does not hand the packets for %s to OVN", bridge, s.address()), remedy)
	}

	for _, controller := range needs.Controllers {
		if controller.HasRun && hasNoFlows(lastTrace, controller.Bridge) {
			detail := fmt.Sprintf("%s has no flow for the packets from %s", controller.Bridge, bridge)
			return aboutPath.failure(detail, "restart ovn-controller")
		}
	}
	return aboutPath.ok("Open vSwitch passes it")
}

// patchPortOf returns the patch port of a VLAN of a bridge, or zero.
func patchPortOf(responders []state.Responder, bridge state.Device, vlan state.VLAN) state.OFPort {
	for _, responder := range responders {
		i := slices.IndexFunc(responder.Networks, func(n state.ResponderNetwork) bool { return n.VLAN == vlan })
		if responder.Bridge == bridge && i >= 0 {
			return responder.Networks[i].PatchPort
		}
	}
	return 0
}

// anyPasses traces packets of several kinds until one passes, since an operator's flows may filter some. The
// sample's address goes to one end, "src" or "dst". The other end is the outside, or the sample's own subnet.
func anyPasses(ctx context.Context, s sample, frame, end string, passes func(trace string) bool) bool {
	if s.device.Tag != 0 {
		frame += fmt.Sprintf(",dl_vlan=%d", s.device.Tag)
	}
	for _, other := range []netip.Addr{outside[s.family()], s.address()} {
		from := s.address()
		to := other
		if end == "dst" {
			from, to = to, from
		}
		for _, packet := range packetsBetween(from, to) {
			trace := askSwitch(ctx, fmt.Sprintf("ofproto/trace %s %s,%s", s.Path.Bridge, frame, packet))
			if trace == "" || passes(trace) {
				return true
			}
		}
	}
	return false
}

// packetsBetween describes a TCP, a UDP and an ICMP packet in the syntax of flows.
func packetsBetween(from, to netip.Addr) []string {
	addresses := fmt.Sprintf("nw_src=%s,nw_dst=%s,nw_ttl=64", from, to)
	suffix := ""
	if from.Is6() {
		addresses = fmt.Sprintf("ipv6_src=%s,ipv6_dst=%s,nw_ttl=64", from, to)
		suffix = "6"
	}
	return []string{
		fmt.Sprintf("tcp%s,%s,tcp_src=443,tcp_dst=443", suffix, addresses),
		fmt.Sprintf("udp%s,%s,udp_src=443,udp_dst=443", suffix, addresses),
		fmt.Sprintf("icmp%s,%s", suffix, addresses),
	}
}

// askSwitch returns the answer of ovs-vswitchd to a command, or "" if there is none.
func askSwitch(ctx context.Context, command string) string {
	answers := askAll(ctx, aboutSwitch.name, []string{ovsRunDir}, command).answers
	if len(answers) != 1 {
		return ""
	}
	return answers[0][0]
}

// reachesOwnPort reports whether a traced frame is sent to a bridge's own device.
func (t *tracer) reachesOwnPort(ctx context.Context, trace string, bridge state.Device) bool {
	if isUndecided(trace) || sendsTo(trace, ownPortOf(t.datapathPorts, bridge)) {
		return true
	}
	t.datapathPorts = askSwitch(ctx, "dpif/show")
	port := ownPortOf(t.datapathPorts, bridge)
	return port == "" || sendsTo(trace, port)
}

// ownPortOf finds a bridge's own port in a line such as "br-ex 65534/2: (internal)", and returns its number in
// the datapath, or "".
func ownPortOf(datapathPorts string, bridge state.Device) string {
	_, rest, _ := strings.Cut(datapathPorts, " "+string(bridge)+" 65534/")
	number, _, _ := strings.Cut(rest, ":")
	return number
}

// datapathActions returns what a trace ends in, such as "pop_vlan,2" or "drop".
func datapathActions(trace string) string {
	_, rest, _ := strings.Cut(trace, "Datapath actions: ")
	actions, _, _ := strings.Cut(rest, "\n")
	return actions
}

var meterAction = regexp.MustCompile(`meter\(\d+\)`)

// sendsTo reports whether the actions of a trace name a port of the datapath, even within another action.
func sendsTo(trace, port string) bool {
	actions := meterAction.ReplaceAllString(datapathActions(trace), "")
	words := strings.FieldsFunc(actions, func(c rune) bool { return strings.ContainsRune(",()", c) })
	return slices.Contains(words, port)
}

// isUndecided reports whether a trace leaves the frame to conntrack or to a controller, or cannot be read.
func isUndecided(trace string) bool {
	actions := datapathActions(trace)
	return actions == "" || strings.Contains(actions, "recirc(") || strings.Contains(actions, "controller(")
}

// furtherBridges returns the part of a trace for each bridge after the first. Each starts with the bridge's name.
func furtherBridges(trace string) []string {
	parts := strings.Split(trace, `bridge("`)
	return parts[min(len(parts), 2):]
}

// tableMiss matches the start of a bridge's part if no flow of table 0 applies. Open vSwitch may then show one
// of its own hidden flows.
var tableMiss = regexp.MustCompile(`^[\s-]*0\. (No match|reg0=0x[12], priority 0\n)`)

// hasNoFlows reports whether a trace enters a bridge, and matches nothing in its first table each time.
func hasNoFlows(trace string, bridge state.Device) bool {
	entered := false
	for _, part := range furtherBridges(trace) {
		rest, isBridge := strings.CutPrefix(part, string(bridge)+`")`)
		if isBridge && !tableMiss.MatchString(rest) {
			return false
		}
		entered = entered || isBridge
	}
	return entered
}
