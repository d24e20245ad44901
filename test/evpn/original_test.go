//go:build lab && full && matrix

package evpn

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/test/compare"
	"ovn-bgp-agent/test/lab"
)

func TestGuestProviderNetworksAsWithTheOriginal(t *testing.T) {
	f := newFabric(t)
	red := f.addSite("red", 123, f.red)
	f.compareAndSwap("vrf", lab.AgentSpec{Driver: lab.DriverNB, Config: vrfMethod}, red.vm, red.tenant)
}

func TestGuestTenantNetworksAsWithTheOriginal(t *testing.T) {
	f := newFabric(t)
	vm := f.addRouter("red", f.ProviderNetwork(lab.NetworkSpec{Name: "flat", Subnets: providerSubnets}), tenantSubnets, f.red)
	f.compareAndSwap("evpn-driver", lab.AgentSpec{Driver: evpnDriver, Config: "evpn_local_ip = " + endpoint + "\n"}, vm)
}

// compareAndSwap runs each agent on a bare node, and then swaps them in both directions.
func (f *fabric) compareAndSwap(scenario string, spec lab.AgentSpec, vms ...*lab.VM) {
	spec.ForkHelpers = true
	// The original would delete these, which only look like its own.
	f.node.Sh("for d in vxlan br vrf; do ip link del $d-foo; ip link del $d-77; done")
	reach := func() {
		for _, vm := range vms {
			f.waitRoutes(f.red, vm.IPv4)
			f.red.client.WaitPing(vm.IPv4)
		}
	}
	var original compare.Original
	startOriginal := func() {
		original = compare.StartOriginal(f.t, f.node, spec)
		original.WaitSync()
		original.WaitIdle()
	}
	undisturbed := func(swap func()) {
		var streams []*lab.Stream
		for _, vm := range vms {
			streams = append(streams, f.red.client.Stream(vm.IPv4))
		}
		watcher := f.Leaf.Watch()
		swap()
		for _, s := range streams {
			s.ExpectNoLoss()
		}
		// The original of ovn_evpn_driver knows only an interface's first subnet.
		if lost := watcher.Withdrawn(); slices.ContainsFunc(lost, func(p netip.Prefix) bool { return p.Addr().Is4() || spec.Driver != evpnDriver }) {
			f.t.Errorf("the swap withdrew %v", lost)
		}
	}
	var ours []string
	f.step("this agent on a bare node", func() {
		f.start(spec.Driver, spec.Config)
		reach()
		ours = f.state()
		f.agent.Stop()
		f.agent.Ctl("cleanup", "--config-file", lab.AgentConfig)
		f.waitUntouched()
		f.node.FRR.Stop() // It is to have no memory of the VNI either.
		f.node.FRR.Start()
	})
	f.step("the original on a bare node", func() {
		startOriginal()
		compare.ExpectDifferences(f.t, scenario, f.state(), ours)
		// The original puts a working bridge into its VRF. The kernel then drops the IPv4
		// routes that zebra 10.7 has just installed, and zebra does not notice.
		if f.node.Sh("ip -4 route show table 1001 proto bgp") == "" {
			f.node.Sh("ip link set br-1001 down")
			f.waitWithdrawn(f.red, vms[0].IPv4)
			f.node.Sh("ip link set br-1001 up")
		}
		reach()
	})
	f.step("this agent takes over", func() {
		undisturbed(func() {
			original.Stop()
			f.start(spec.Driver, spec.Config)
		})
		compare.ExpectDifferences(f.t, scenario+"-kept", f.state(), ours)
	})
	f.step("the original takes over, and is in charge", func() {
		undisturbed(func() {
			f.agent.Stop()
			f.agent.Ctl("cleanup", "--for-rollback", "--config-file", lab.AgentConfig)
			startOriginal()
		})
		vms[0].Unplug()
		f.waitWithdrawn(f.red, vms[0].IPv4)
	})
}

var (
	// A veth is named after the UUID of its localnet port.
	vethName = regexp.MustCompile(`\b(vrf|ovs)[0-9a-f]{8}-[0-9a-f]{2}\b`)
	noise    = regexp.MustCompile(` pref medium| linkdown|reset_counts |"`)
	mac      = regexp.MustCompile(`\b([0-9a-f]{2}:){5}[0-9a-f]{2}\b`)
)

// state lists what the node has for the VNI 1001. Of MACs, only the chosen ones show.
func (f *fabric) state() []string {
	n := f.node
	devices := n.Sh(`for d in vrf-1001 $(ls /sys/class/net | grep -E -- '-1001$|^(vrf|ovs)[0-9a-f]{8}-' | grep -vx vrf-1001); do
		ip -o -d link show $d | grep -oE '\bUP\b|master \S+|mtu [0-9]+ q|vrf table \S+|vxlan id \S+|local \S+|dstport \S+|nolearning|neigh_suppress \S+|stp_state \S+' | sed "s/ q$//; s/^/$d /"
		ip -o address show $d | grep -v fe80: | sed -E "s/.*inet6? (\S+).*/$d address \1/"
		(cd /proc/sys/net; grep -l 1 ipv4/conf/$d/proxy_arp ipv6/conf/$d/proxy_ndp || true)
	done`)
	flows := n.OFCtl("-O", "OpenFlow10,OpenFlow13", "--names", "--no-stats", "dump-flows", "br-ex")
	lines := slices.Concat(
		compare.Labelled("device", devices, `^$`),
		compare.Labelled("route", n.Sh("ip route show table 1001; ip -6 route show table 1001"), `proto (kernel|bgp)`),
		compare.Labelled("neighbour", n.Sh("ip neighbour show nud permanent; ip neighbour show proxy"), `^$`),
		compare.Labelled("port", n.Sh(`for p in $(ovs-vsctl list-ports br-ex); do echo $p tag $(ovs-vsctl get Port $p tag); done`), `^patch-`),
		compare.Flows("br-ex", "flow", flows),
		compare.FRR(n, "router bgp 64999 vrf vrf-1001", "vrf vrf-1001", "interface "))
	for i, line := range lines {
		lines[i] = mac.ReplaceAllStringFunc(vethName.ReplaceAllString(noise.ReplaceAllString(line, ""), "${1}U"), func(address string) string {
			if strings.HasPrefix(address, "02:00:") || strings.HasPrefix(address, "fa:16:3e:") {
				return address
			}
			return "MAC"
		})
	}
	slices.Sort(lines)
	return lines
}

func TestEveryDifferenceIsInTheManual(t *testing.T) {
	compare.ExpectDocumented(t, "Differences in the EVPN modes")
}
