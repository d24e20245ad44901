//go:build lab

package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

var (
	addr             = netip.MustParseAddr
	client4, client6 = addr(lab.ClientIPv4), addr(lab.ClientIPv6)
	// The storage network is beside the first node.
	storage4, storage6 = addr("198.18.40.2"), addr("2001:db8:ff00:40::2")
)

// A target is an address, and the host that has it.
type target struct {
	addr netip.Addr
	host *lab.Host
}

func at(host *lab.Host, addrs ...netip.Addr) (targets []target) {
	for _, a := range addrs {
		targets = append(targets, target{a, host})
	}
	return targets
}

// infrastructure is a site of two nodes with a storage network, and listens everywhere.
type infrastructure struct {
	*site
	storage *lab.Host
	sink    *lab.Sink
	// closed holds what no VM may reach by default.
	closed []target
}

func newInfrastructure(s *site) *infrastructure {
	in := &infrastructure{site: s, storage: s.Host("storage")}
	lab.Link(s.node.Host, "storage", in.storage, "eth0")
	s.node.AddAddress("storage", "198.18.40.1/24", "2001:db8:ff00:40::1/64")
	s.node.AddAddress("lo", "198.18.41.1/32", "2001:db8:ff00:41::1/128")
	in.storage.AddAddress("eth0", storage4.String()+"/24", storage6.String()+"/64")
	in.storage.AddDefaultRoute("eth0", "198.18.40.1", "2001:db8:ff00:40::1")
	other := s.Nodes[1]
	in.sink = s.Sink(s.node.Host, other.Host, s.Leaf.Host, in.storage, s.Client)
	in.closed = slices.Concat(
		at(s.node.Host, s.node.IPv4, s.node.IPv6, addr("198.18.41.1"), addr("2001:db8:ff00:41::1"), addr("198.18.0.1")),
		at(s.node.Host, addr("169.254.1.1"), addr("fd53:d91e:400:7f17::1:1")),
		at(s.Leaf.Host, s.node.LeafIPv4, s.node.LeafIPv6),
		at(in.storage, storage4, storage6),
		at(other.Host, addr("198.18.0.2")))
	return in
}

// expectReach waits until a VM's probes arrive at the open targets and at the client, and
// at none of the closed ones. Those are sent first, so they have had their time by then.
func (in *infrastructure) expectReach(vm *lab.Host, open, closed []target) {
	in.t.Helper()
	open = slices.Concat(open, at(in.Client, client4, client6))
	var want []string
	for _, t := range open {
		want = append(want, lab.Arrival(vm, t.addr, t.host))
	}
	slices.Sort(want)
	in.Eventually("probes to arrive only where they may", func() error {
		in.sink.Take()
		for _, t := range slices.Concat(closed, open) {
			vm.Probe(t.addr)
		}
		if err := vm.TryPing(client4); err != nil {
			return err
		}
		if got := in.sink.Take(); !slices.Equal(got, want) {
			return fmt.Errorf("these arrived unduly: %q; these did not: %q", minus(got, want), minus(want, got))
		}
		return nil
	})
}

// keepsVMsOut tries each kind of address against all of the infrastructure.
func (s *site) keepsVMsOut(spec lab.AgentSpec) *infrastructure {
	in := newInfrastructure(s)
	tenant := s.TenantNetwork(lab.NetworkSpec{Name: "tenant", Subnets: []string{"198.19.1.0/24", "3fff:1::/64"}})
	router := s.Router(lab.RouterSpec{Name: "r", External: s.vm.Network, Gateways: s.Nodes[:1]}, tenant)
	translated, floating := tenant.VM("translated", s.node), tenant.VM("floating", s.node)
	fip := router.FloatingIP(floating)
	vms := []*lab.VM{s.vm, translated, floating}
	s.Sync()

	// The probes do arrive where the operator lets them.
	spec.Config += exposeTenants + "metrics_address = " + monitoringAddress + "\n"
	open := spec
	open.Config += "vm_allow_prefixes = 0.0.0.0/0, ::/0\n"
	s.start(open)
	for _, vm := range vms {
		in.expectReach(vm.Host, in.closed, nil)
	}

	s.reloadWith(spec)
	for _, vm := range vms {
		in.expectReach(vm.Host, nil, in.closed)
	}
	// The infrastructure reaches the VMs, by TCP, UDP and ICMP.
	for _, from := range []*lab.Host{s.node.Host, in.storage, s.Leaf.Host} {
		for _, to := range []netip.Addr{s.vm.IPv4, s.vm.IPv6, fip.Addr} {
			from.WaitPing(to)
			from.Transfer(to, 100_000)
		}
	}
	in.storage.Stream(s.vm.IPv6).ExpectNoLoss()
	return in
}

var twoNodes = lab.CloudSpec{Nodes: make([]lab.NodeSpec, 2)}

func TestVMsAreKeptOutOfTheInfrastructure(t *testing.T) {
	t.Parallel()
	for driver, mode := range map[string]state.Mode{lab.DriverNB: state.ModeEBPF, lab.DriverSB: state.ModeOVS} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, twoNodes)
			s.keepsVMsOut(lab.AgentSpec{Driver: driver, Flags: []string{"--dataplane=" + string(mode)}})
			s.waitMode(mode)

			counted := regexp.MustCompile(`vm_dropped_packets_total{reason="closed_destination"} [1-9]`)
			s.Until("the drops to be counted", func() bool { return counted.MatchString(s.expectPage("/metrics", http.StatusOK)) })
			s.expectCommand(0, withConfig("check"), "closed to VMs", "the subnet on storage: 198.18.40.0/24", "a tunnel endpoint: 198.18.0.2/32")
			s.expectCommand(0, withConfig("plan", "--dataplane="+string(mode)), "A run would make 0 changes", "closed 2001:db8:ff00:1::1/128 a BGP peer")
		})
	}
}

func TestGuestVMsOnAVLANAreKeptOutOnEachPacketPath(t *testing.T) {
	s := newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}, {}}})
	s.vm = s.ProviderNetwork(lab.NetworkSpec{Name: "tagged", VLAN: 100, Subnets: []string{"198.51.100.0/24", "2001:db8:200::/64"}}).VM("tagged", s.node)
	in := s.keepsVMsOut(lab.AgentSpec{Config: "fastpath_flow_cache = true\n"})
	s.waitStatus("the fast path and the flow cache", func(st status.Status) bool { return st.Dataplane.Active && st.Dataplane.FlowCache.Active })
	in.refusesForgeries()
}

func TestTheBarrierFollowsTheHostAndTheOptions(t *testing.T) {
	t.Parallel()
	s := newSite(t, twoNodes)
	in := newInfrastructure(s)
	s.start(lab.AgentSpec{})
	in.expectReach(s.vm.Host, nil, in.closed)

	// With the userspace datapath, the node's own stack sees a VM's broadcasts on its tap.
	s.node.Run("nft", "add table inet lab { chain input { type filter hook input priority 0; iifname "+s.vm.Tap+" drop; }; }")

	// The node gets further addresses, of each kind. One is on the provider network.
	s.node.AddAddress("lo", "198.18.42.1/32")
	s.node.Run("ip", "route", "add", "local", "2001:db8:ff00:43::/64", "dev", "lo")
	s.node.AddAddress("br-ex", "192.0.2.250/24", "2001:db8:100::250/64")
	onProviderNetwork := at(s.node.Host, addr("192.0.2.250"), addr("2001:db8:100::250"))
	linkLocal := addr(strings.Fields(s.node.Sh("ip -6 -br address show dev br-ex scope link | grep -o 'fe80[0-9a-f:]*'"))[0] + "%eth0")
	in.expectReach(s.vm.Host, onProviderNetwork,
		at(s.node.Host, addr("198.18.42.1"), addr("2001:db8:ff00:43::7"), linkLocal, addr("ff02::1%eth0"), addr("224.0.0.1"), addr("255.255.255.255")))

	// An address that the node has lost is like any other.
	s.node.Run("ip", "address", "delete", "198.18.42.1/32", "dev", "lo")
	s.Leaf.AddAddress("lo", "198.18.42.1/32", "2001:db8:ff00:44::1/128")
	beyond := at(s.Leaf.Host, addr("198.18.42.1"), addr("2001:db8:ff00:44::1"))
	in.expectReach(s.vm.Host, beyond, nil)

	s.undisturbed(s.vm.Addrs(), func() {
		s.reload("vm_deny_prefixes = 198.18.42.0/24, 2001:db8:ff00:44::/64, 192.0.0.0/8\nvm_allow_prefixes = " + storage4.String() + ", " + storage6.String())
		in.expectReach(s.vm.Host, at(in.storage, storage4, storage6), beyond)
	})
	s.Leaf.Run("ping", "-c1", "-W5", "-I", "198.18.42.1", s.vm.IPv4.String())

	// The barrier is back after it was deleted or altered.
	s.reload("")
	s.node.OFCtl("del-flows", "br-ex", "table=241")
	in.expectReach(s.vm.Host, nil, in.closed)
	s.node.OFCtl("mod-flows", "br-ex", "table=242,actions=NORMAL")
	in.expectReach(s.vm.Host, nil, in.closed)

	// A new agent restores it before it has read OVN, and a rollback removes it.
	s.agent.Stop()
	s.NB.Stop()
	s.node.OFCtl("del-flows", "br-ex", "cookie=0x3e5000000000000/0xffff000000000000")
	s.start(lab.AgentSpec{NoWait: true})
	in.expectReach(s.vm.Host, nil, in.closed)
	s.agent.Stop()
	s.expectCommand(0, withConfig("cleanup", "--for-rollback"), "remove barrier on br-ex")
	in.expectReach(s.vm.Host, in.closed, nil)
}

func TestTheBarrierRefusesForgeries(t *testing.T) {
	t.Parallel()
	s := newSite(t, twoNodes)
	in := newInfrastructure(s)
	s.start(lab.AgentSpec{})
	in.refusesForgeries()
}

// refusesForgeries plays a tenant who can forge sources, outside the cloud and in its VM.
func (in *infrastructure) refusesForgeries() {
	const genevePort, sshPort = 6081, 22
	vm := in.vm
	in.NBCtl("lsp-set-port-security", vm.Name)
	in.Sync()
	vm.WaitPing(client4, client6)
	fromVM, atStorage, atLeaf := vm.Wire("eth0"), in.storage.Wire("eth0"), in.Leaf.Wire(in.node.LeafDevice)
	outside := lab.Packet{SrcMAC: in.Leaf.MAC(in.node.LeafDevice), DstMAC: in.node.MAC(lab.Uplink)}
	inside := lab.Packet{SrcMAC: vm.HardwareAddr, DstMAC: in.node.MAC("br-ex")}
	send := func(wire *lab.Wire, p lab.Packet, from, to netip.AddrPort, syn bool, text string) {
		p.Src, p.Dst, p.TCP, p.Flags, p.Payload = from, to, syn, lab.SYN, []byte("forged "+text)
		wire.Send(p.Frame())
	}
	marks := regexp.MustCompile(`forged [a-z]+`)

	for own, closed := range map[netip.Addr]netip.Addr{vm.IPv4: storage4, vm.IPv6: storage6} {
		client := map[bool]netip.Addr{true: client4, false: client6}[own.Is4()]
		var arrived []string
		in.Eventually("the one reply that may pass", func() error {
			// Each connection is opened from outside in the closed address's name, and then answered.
			for _, c := range []struct {
				text string
				port uint16
				syn  bool
			}{{"tunnel", genevePort, false}, {"syn", sshPort, true}, {"reply", 40000, false}} {
				here, there := netip.AddrPortFrom(own, 50000), netip.AddrPortFrom(closed, c.port)
				send(atLeaf, outside, there, here, c.syn, "")
				send(fromVM, inside, here, there, c.syn, c.text)
			}
			send(fromVM, inside, netip.AddrPortFrom(closed, 50000), netip.AddrPortFrom(client, genevePort), false, "source")
			if err := vm.TryPing(client); err != nil {
				return err
			}
			// An ICMP error quotes a packet that has reached the VM, and has no mark.
			for _, frame := range slices.Concat(atStorage.Take(), atLeaf.Take()) {
				arrived = append(arrived, marks.FindAllString(string(frame), -1)...)
			}
			if !slices.Contains(arrived, "forged reply") {
				return fmt.Errorf("only %q arrived", arrived)
			}
			return nil
		})
		if others := slices.DeleteFunc(arrived, func(text string) bool { return text == "forged reply" }); len(others) > 0 {
			in.t.Errorf("from %v, these passed the barrier: %q", own, others)
		}
	}
}

func TestICMPErrorsPassTheBarrier(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{})
	s.vm.WaitPing(client4, client6)
	for _, ip := range s.vm.Addrs() {
		// The VM has no socket at that port, and says so to the node.
		s.Eventually("the VM's port unreachable", func() error {
			out, _ := s.node.Try("python3", "-c", `
import socket, sys
s = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET, socket.SOCK_DGRAM)
s.connect((sys.argv[1], 9))
s.settimeout(1)
s.send(b"x")
try: s.recv(1)
except OSError as e: print(e)`, ip.String())
			if !strings.Contains(out, "refused") {
				return fmt.Errorf("the node got %q", out)
			}
			return nil
		})
	}
	for _, ip := range []netip.Addr{client4, client6} {
		if out := s.vm.Sh("ping -n -c1 -W5 -t1 %v || true", ip); !strings.Contains(out, "exceeded") {
			t.Errorf("the VM got no error from its first hop:\n%s", out)
		}
	}
}

// A node may have a leg in a provider network. Its VMs must still reach the others there.
func TestAProviderSubnetStaysOpenBesideAnAddressOfTheNode(t *testing.T) {
	t.Parallel()
	s := newSite(t, twoNodes)
	in := newInfrastructure(s)
	s.node.Run("ip", "address", "add", "192.0.2.240/24", "dev", "storage", "noprefixroute")
	remote := s.public.VM("remote", s.Nodes[1])
	s.Nodes[1].StartAgent(lab.AgentSpec{})
	s.start(lab.AgentSpec{})
	s.vm.WaitPing(remote.IPv4)
	in.expectReach(s.vm.Host, nil, at(s.node.Host, addr("192.0.2.240")))

	stream := s.vm.Stream(remote.IPv4)
	s.agent.Restart()
	stream.ExpectNoLoss()
}
