//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/test/compare"
	"ovn-bgp-agent/test/lab"
)

var minus = compare.Minus

func frrState(n *lab.Node) []string { return compare.FRR(n, "router bgp") }

// hostState lists, one object a line and sorted, what an agent can change on a
// node. It uses the operator's tools, not the agent's code, and leaves out what
// the kernel, OVS and FRR make by themselves. Tables appear by name.
func hostState(n *lab.Node) []string {
	lines := kernelState(n)
	for _, bridge := range strings.Fields(n.VSCtl("list-br")) {
		if bridge != "br-int" {
			flows := n.OFCtl("-O", "OpenFlow10,OpenFlow13", "--names", "--no-stats", "dump-flows", bridge)
			flows = regexp.MustCompile(`set_field:([0-9a-f:]+)->eth_dst`).ReplaceAllString(flows, "mod_dl_dst:$1")
			flows = strings.NewReplacer(n.MAC(bridge).String(), "BRIDGE", "reset_counts ", "", `"`, "").Replace(flows)
			lines = append(lines, compare.Flows(bridge, "flow "+bridge, flows)...)
		}
	}
	if n.FRR != nil {
		lines = append(lines, frrState(n)...)
	}
	slices.Sort(lines)
	return lines
}

// kernelState is the kernel's part of hostState, unsorted.
func kernelState(n *lab.Node) []string {
	routes := strings.NewReplacer(" pref medium", "", " linkdown", "").Replace(n.Run("ip", "route", "show", "table", "all"))
	return slices.Concat(
		compare.Labelled("rule", n.Sh("ip -4 rule; ip -6 rule"), `^(0|32766|32767):|l3mdev`),
		slices.DeleteFunc(compare.Labelled("route", routes, `table local|proto (kernel|bgp)`), func(line string) bool { return !strings.Contains(line, " table ") }),
		compare.Labelled("neighbour", n.Run("ip", "neighbour", "show", "nud", "permanent"), `^$`),
		compare.Labelled("proxy", n.Run("ip", "neighbour", "show", "proxy"), `^$`),
		compare.Labelled("sysctl", n.Sh(`cd /proc/sys/net; grep -l 1 ipv4/conf/*/proxy_arp ipv6/conf/*/proxy_ndp || true`), `^$`),
		deviceState(n))
}

// agentDevices matches the devices on which an agent puts addresses.
var agentDevices = regexp.MustCompile(`^(bgp-|br-(ex|pro))`)

func deviceState(n *lab.Node) (lines []string) {
	var devices []struct {
		Name      string   `json:"ifname"`
		Master    string   `json:"master"`
		Flags     []string `json:"flags"`
		Addresses []struct {
			Local  string `json:"local"`
			Length int    `json:"prefixlen"`
		} `json:"addr_info"`
	}
	if err := json.Unmarshal([]byte(n.Run("ip", "-json", "address")), &devices); err != nil {
		return []string{"unreadable devices: " + err.Error()}
	}
	for _, d := range devices {
		if !agentDevices.MatchString(d.Name) {
			continue
		}
		if slices.Contains(d.Flags, "UP") {
			lines = append(lines, strings.TrimSuffix(fmt.Sprintf("up %s master %s", d.Name, d.Master), " master "))
		}
		for _, a := range d.Addresses {
			if !strings.HasPrefix(a.Local, "fe80:") {
				lines = append(lines, fmt.Sprintf("address %s/%d dev %s", a.Local, a.Length, d.Name))
			}
		}
	}
	return lines
}

// waitHost waits until the node holds exactly the given lines, in any order.
func (s *site) waitHost(what string, want ...[]string) {
	s.t.Helper()
	all := slices.Sorted(slices.Values(slices.Concat(want...)))
	s.Eventually(what, func() error {
		if diff := cmp.Diff(all, hostState(s.node)); diff != "" {
			return fmt.Errorf("the node differs (-want +got):\n%s", diff)
		}
		return nil
	})
}

// lines formats a text and splits it.
func lines(format string, args ...any) (out []string) {
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		if line = strings.TrimSpace(line); line != "" {
			out = append(out, line)
		}
	}
	return out
}

// bridgeRules are the rules for all of br-ex.
var bridgeRules = lines(`
	rule 32000: not from all to 127.0.0.1 lookup br-ex suppress_prefixlength 0 proto boot
	rule 32000: not from all to ::1 lookup br-ex suppress_prefixlength 0 proto boot`)

// addressRules are the rules of a dual-stack port under rule_scope = address.
func addressRules(p lab.Port) []string {
	return lines(`
		rule 32000: from all to %s lookup br-ex
		rule 32000: from all to %s lookup br-ex`, p.IPv4, p.IPv6)
}

// bridgeLines is the wiring of br-ex as the first mapping, with one network.
var bridgeLines = slices.Concat(bridgeRules, bridgeLinesWithoutRules)

var bridgeLinesWithoutRules = lines(`
	up br-ex
	barrier br-ex
	address 169.254.1.1/32 dev br-ex
	address fd53:d91e:400:7f17::1:1/128 dev br-ex
	sysctl ipv4/conf/br-ex/proxy_arp
	sysctl ipv6/conf/br-ex/proxy_ndp
	route default dev br-ex table br-ex scope link
	route default dev br-ex table br-ex metric 1024
	flow br-ex cookie=0x3e7, priority=900,ip,in_port=patch-provnet-p actions=mod_dl_dst:BRIDGE,NORMAL
	flow br-ex cookie=0x3e7, priority=900,ipv6,in_port=patch-provnet-p actions=mod_dl_dst:BRIDGE,NORMAL`)

// portLines is the wiring of a dual-stack port of lab.PublicNetwork under the NB driver.
func portLines(p lab.Port) []string {
	return lines(`
		route %[1]s dev br-ex table br-ex scope link
		route %[2]s dev br-ex table br-ex metric 1024
		neighbour %[1]s dev br-ex lladdr %[3]s PERMANENT
		neighbour %[2]s dev br-ex lladdr %[3]s PERMANENT
		proxy 2001:db8:100:: dev br-ex proxy`, p.IPv4, p.IPv6, p.HardwareAddr)
}
