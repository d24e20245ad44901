//go:build lab && full

package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/compare"
	"ovn-bgp-agent/test/lab"
)

// waitLines waits until the lines of kernelState that hold word are those wanted.
func (s *site) waitLines(word string, want ...string) {
	s.t.Helper()
	s.Eventually("the lines with "+word, func() error {
		got := slices.DeleteFunc(kernelState(s.node), func(line string) bool { return !strings.Contains(line, word) })
		if surplus, missing := minus(got, want), minus(want, got); len(surplus)+len(missing) > 0 {
			return fmt.Errorf("surplus %q, missing %q", surplus, missing)
		}
		return nil
	})
}

// vlanLines is the wiring of a VLAN device of the bridge at position in the mappings.
func vlanLines(device string, position, tag int) []string {
	return lines(`
		up %[1]s
		address 169.254.%[2]d.%[3]d/32 dev %[1]s
		address fd53:d91e:400:7f17::%[2]x:%[3]x/128 dev %[1]s
		sysctl ipv4/conf/%[1]s/proxy_arp
		sysctl ipv6/conf/%[1]s/proxy_ndp`, device, position, tag%256)
}

func TestGuestVLANDevicesAndTheVRF(t *testing.T) {
	s := newSite(t, lab.CloudSpec{Daemons: lab.NorthdOnly, Nodes: []lab.NodeSpec{{FRR: true, Mappings: "public:br-ex,storage:br-provider"}}})
	tagged := s.ProviderNetwork(lab.NetworkSpec{Name: "tagged", VLAN: 100, Subnets: []string{"198.51.100.0/24"}})
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.1.0/24"}})
	gateway := s.Router(lab.RouterSpec{Name: "r", External: tagged, Gateways: []*lab.Node{s.node}, NoSNAT: true}, tenant).Gateway
	s.node.Sh(`
		ip link add link br-ex name br-ex.20 up type vlan id 20
		ip link add bgp-nic up type dummy
		ip address add %s/32 dev bgp-nic
		ip route add blackhole 198.19.8.0/24 table 10`, s.vm.IPv4)

	// The dummy device joins the VRF with an address on it. The usual filter
	// stops a subnet, and the status says so.
	s.start(lab.AgentSpec{Config: tenantSubnets, NoWait: true})
	s.waitNotReady("198.19.1.0/24 is not advertised", "export filter")
	s.exportPrefixes(tenant.Subnets...)
	s.Leaf.WaitPrefix(tenant.Subnets[0], s.node)
	s.waitRoutes(s.vm.IPv4, gateway.IPv4)

	// A restart keeps the VRF, and clears only what is not wanted from its table.
	watcher, vrf := s.Leaf.Watch(), s.node.ReadFile("/sys/class/net/bgp-vrf/ifindex")
	const announcing = "route 198.19.1.0/24 dev bgp-nic table 10 scope link"
	s.waitLines("table 10", announcing, "route blackhole 198.19.8.0/24 table 10")
	s.agent.Stop()
	s.start(lab.AgentSpec{Config: tenantSubnets + "clear_vrf_routes_on_startup = true\n"})
	s.waitLines("table 10", announcing)
	if got := s.node.ReadFile("/sys/class/net/bgp-vrf/ifindex"); got != vrf {
		t.Errorf("the VRF was made anew: index %q, was %q", got, vrf)
	}

	// A new tag moves the gateway to a new device. The operator's device stays.
	onVLAN := func(tag int) []string {
		return slices.Concat(vlanLines(fmt.Sprint("br-ex.", tag), 1, tag), lines(`
			up br-ex.20
			route %[1]s dev br-ex.%[3]d table br-ex scope link
			route 198.19.1.0/24 via %[1]s dev br-ex.%[3]d table br-ex
			neighbour %[1]s dev br-ex.%[3]d lladdr %[2]s PERMANENT`, gateway.IPv4, gateway.HardwareAddr, tag))
	}
	s.waitLines("br-ex.", onVLAN(100)...)
	s.NBCtl("set", "Logical_Switch_Port", "provnet-tagged", "tag=300")
	s.waitLines("br-ex.", onVLAN(300)...)
	for _, p := range watcher.Withdrawn() {
		if !state.NDPRange.Overlaps(p) { // FRR announces the old device's address by itself.
			t.Errorf("%v was withdrawn", p)
		}
	}

	// Networks come and go on a bridge whose name leaves no room for a tag.
	disk := s.ProviderNetwork(lab.NetworkSpec{Name: "a", Physnet: "storage", VLAN: 1001, Subnets: []string{"198.19.0.0/24"}}).VM("disk", s.node)
	s.ProviderNetwork(lab.NetworkSpec{Name: "b", Physnet: "storage", VLAN: 1002})
	s.waitRoutes(disk.IPv4)
	s.waitLines("br-provide.1002", vlanLines("br-provide.1002", 2, 1002)...)
	s.NBCtl("ls-del", "neutron-b")
	s.waitLines("br-provide.1002")
	s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-bridge-mappings=public:br-ex")
	s.waitWithdrawn(disk.IPv4)
	s.waitLines("br-provide", "up br-provider")

	// A network manager takes the dummy device out of its VRF.
	s.node.Sh("ip link set bgp-nic nomaster down")
	s.waitLines("up bgp-", "up bgp-nic master bgp-vrf", "up bgp-vrf")
	s.waitRoutes(s.vm.IPv4, s.vm.IPv6)
	s.Leaf.WaitPrefix(tenant.Subnets[0], s.node)

	// FRR takes the stretched driver's routes from the VRF too.
	s.agent.Stop()
	s.exportPrefixes(tagged.Subnets...)
	s.start(lab.AgentSpec{Driver: lab.DriverStretched})
	s.waitLines("table 10", "route 198.51.100.0/24 dev bgp-nic table 10 scope link",
		fmt.Sprintf("route 198.19.1.0/24 via %s dev bgp-nic table 10", gateway.IPv4))
	s.Leaf.WaitPrefix(tagged.Subnets[0], s.node)
	s.waitStatus("both prefixes are advertised", func(st status.Status) bool { return st.Ready && len(st.Exposed) == 2 })
}

func TestGuestVLANDeviceFollowsItsBridgeAndNetwork(t *testing.T) {
	s := newSite(t, lab.CloudSpec{})
	vm := s.ProviderNetwork(lab.NetworkSpec{Name: "tagged", VLAN: 200, Subnets: []string{"198.51.100.0/24"}}).VM("tagged", s.node)
	s.start(lab.AgentSpec{})
	s.waitRoutes(vm.IPv4)
	s.Client.WaitPing(vm.IPv4)
	waitDevice := func(text string) {
		t.Helper()
		s.Eventually("br-ex.200 to have "+text, func() error {
			if got, _ := s.node.Try("ip", "-d", "link", "show", "br-ex.200"); !strings.Contains(got, text) {
				return fmt.Errorf("it is %s", got)
			}
			return nil
		})
	}

	const jumbo = 9000
	s.Client.SetMTU("eth0", jumbo)
	s.Leaf.SetMTU("client", jumbo)
	s.Leaf.SetMTU(s.node.LeafDevice, jumbo)
	s.node.SetMTU(lab.Uplink, jumbo)
	s.node.SetMTU(vm.Tap, jumbo)
	vm.SetMTU("eth0", jumbo)
	s.node.VSCtl("set", "Interface", "br-ex", fmt.Sprint("mtu_request=", jumbo))
	waitDevice(fmt.Sprint("mtu ", jumbo))
	s.Eventually("a jumbo frame to arrive", func() error {
		_, err := s.Client.Try("ping", "-c1", "-W2", "-Mdo", "-s8900", vm.IPv4.String())
		return err
	})

	s.node.VSCtl("set", "Bridge", "br-ex", `other_config:hwaddr="02:00:00:00:02:00"`)
	waitDevice("link/ether 02:00:00:00:02:00")
	s.Client.WaitPing(vm.IPv4)

	s.NBCtl("set", "Logical_Switch_Port", "provnet-tagged", "options:ethtype=802.1ad")
	waitDevice("protocol 802.1ad")
	s.Client.WaitPing(vm.IPv4)
}

// The original takes minutes to start in the guest, so one start serves for all
// that needs a VRF or a VLAN, and it is paused while ours runs.
func TestGuestSameAsTheOriginalOnVLANsAndInAVRF(t *testing.T) {
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true, Mappings: "public:br-ex,storage:br-provider"}}})
	s.addQdiscs(lab.Uplink, "br-ex", "br-provider")
	tagged := s.ProviderNetwork(lab.NetworkSpec{Name: "tagged", VLAN: 100, Subnets: []string{"198.51.100.0/24", "2001:db8:200::/64"}})
	disk := s.ProviderNetwork(lab.NetworkSpec{Name: "storage", Physnet: "storage", VLAN: 1001, Subnets: []string{"198.19.0.0/24"}}).VM("disk", s.node)
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.1.0/24", "3fff:1::/64"}})
	s.Router(lab.RouterSpec{Name: "r", External: tagged, Gateways: []*lab.Node{s.node}, NoSNAT: true}, tenant)
	server := tenant.VM("server", s.node)
	s.exportPrefixes(tenant.Subnets...)
	s.Sync()

	spec := lab.AgentSpec{Config: tenantSubnets, ForkHelpers: true}
	o := compare.StartOriginal(s.t, s.node, spec)
	o.WaitSync()
	o.WaitIdle()
	theirs := s.announcedState()
	s.Leaf.WaitPrefix(tenant.Subnets[0], s.node)

	addrs := []netip.Addr{s.vm.IPv4, s.vm.IPv6, disk.IPv4, server.IPv4}
	s.Client.WaitPing(addrs...)
	watcher := s.Leaf.Watch()
	var streams []*lab.Stream
	for _, addr := range addrs {
		streams = append(streams, s.Client.Stream(addr))
	}
	o.Pause()
	s.start(lab.AgentSpec{Config: pythonsRules + spec.Config, NoWait: true})
	s.Leaf.WaitPrefix(tenant.Subnets[1], s.node)
	s.waitStatus("the fast path, and no problem but the paused Python agent", func(st status.Status) bool {
		onlyPython := len(st.Problems) == 1 && st.Problems[0].Cause == state.CausePythonAgent
		return onlyPython && st.Dataplane.Mode == state.ModeEBPF
	})
	ours := slices.DeleteFunc(s.announcedState(), oldHelper.MatchString) // It keeps those of 4.0.0.
	compare.ExpectDifferences(t, "vlans", theirs, ours)
	expectCommon(t, "vlans", theirs, ours)
	s.Client.WaitPing(server.IPv6)
	s.reload(spec.Config)
	s.Until("the default rules", func() bool { return len(rulesAmong(kernelState(s.node))) == 2*len(bridgeRules) })
	s.agent.Stop()

	o.WaitSyncAfter(func() {
		o.Resume()
		s.ProviderNetwork(lab.NetworkSpec{Name: "trigger", Physnet: "elsewhere"}) // A new localnet port makes it sync.
	})
	for _, stream := range streams {
		stream.ExpectNoLoss()
	}
	watcher.ExpectNone()
}

// exportPrefixes lets prefixes through the filter that deployers give FRR.
func (s *site) exportPrefixes(prefixes ...netip.Prefix) {
	s.t.Helper()
	commands := []string{"configure"}
	for _, p := range prefixes {
		family := "ipv6"
		if p.Addr().Is4() {
			family = "ip"
		}
		commands = append(commands, family+" prefix-list only-host-prefixes permit "+p.String())
	}
	s.node.FRR.Vtysh(append(commands, "do clear bgp * soft out")...)
}
