//go:build lab

package vrffilter

import (
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func addresses(texts ...string) []netip.Addr {
	var all []netip.Addr
	for _, text := range texts {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

var oneVRF = []kernel.VRF{{
	VNI:               9,
	Devices:           []state.Device{"vrf-9", "inside"},
	AgentAddresses:    addresses("192.0.2.1", "2001:db8:1::1"),
	OperatorAddresses: addresses("192.0.2.2", "2001:db8:1::2"),
}}

// syncOn is Filter.Sync on a host of the lab. It requires that no difference is left.
func syncOn(t *testing.T, h *lab.Host, vrfs []kernel.VRF) {
	t.Helper()
	h.Do(func() {
		d, err := compare(vrfs)
		if err == nil {
			err = d.write()
		}
		if err != nil {
			t.Fatal(err)
		}
		left, err := Plan(vrfs)
		if err != nil || len(left) > 0 {
			t.Fatalf("after the write, the plan is %v, %v", left, err)
		}
	})
}

func TestGuestEveryChangeToTheTableIsMended(t *testing.T) {
	h := lab.New(t).Host("node")
	syncOn(t, h, oneVRF)
	whole := h.Run("nft", "list", "ruleset")
	for _, damage := range []string{
		"flush ruleset",
		"flush table inet ovn-bgp-agent",
		"add table inet ovn-bgp-agent { flags dormant; }",
		"add chain inet ovn-bgp-agent input { policy drop; }",
		"insert rule inet ovn-bgp-agent from-vni accept",
		"flush set inet ovn-bgp-agent vni-devices",
		"add element inet ovn-bgp-agent operator4 { vrf-9 . 198.51.100.1 }",
	} {
		h.Run("nft", damage)
		syncOn(t, h, oneVRF)
		if got := h.Run("nft", "list", "ruleset"); got != whole {
			t.Errorf("after %q, the rule set is\n%s\nwant\n%s", damage, got, whole)
		}
	}

	// Operators save the rule set, and load it at boot.
	h.WriteFile("/run/saved.nft", "flush ruleset\n"+whole+"\n")
	h.Run("nft", "-f", "/run/saved.nft")
	syncOn(t, h, oneVRF)

	var many []kernel.VRF
	for vni := state.VNI(1000); vni < 3000; vni++ {
		v := oneVRF[0]
		v.VNI = vni
		v.Devices = []state.Device{vni.VRF(), vni.Bridge(), vni.VXLAN()}
		many = append(many, v)
	}
	syncOn(t, h, many)
	syncOn(t, h, nil)
	if got := h.Run("nft", "list", "ruleset"); got != "" {
		t.Errorf("without VRFs, the rule set is\n%s", got)
	}
}

func TestSyncComparesOnlyWhenItHasAReason(t *testing.T) {
	h := lab.New(t).Host("node")
	f := New(func() {})
	f.stopWatching = func() {} // The test stands in for the watcher, which would run in another namespace.
	expect := func(when string, vrfs []kernel.VRF, writes bool) {
		t.Helper()
		h.Do(func() {
			if changes, err := f.Sync(slices.Clone(vrfs)); err != nil || len(changes) > 0 != writes {
				t.Fatalf("%s: Sync = %v, %v", when, changes, err)
			}
		})
	}
	expect("at first", oneVRF, true)
	h.Run("nft", "flush ruleset")
	expect("before the watcher has seen the drift", oneVRF, false)
	h.Do(f.checkForDrift)
	expect("after it has", oneVRF, true)

	h.Sysctl("net.ipv4.ip_local_port_range", "20000 30000")
	f.Forget()
	expect("at a periodic check", oneVRF, true)

	other := slices.Clone(oneVRF)
	other[0].OperatorAddresses = addresses("192.0.2.3")
	expect("with another address", other, true)
	expect("without VRFs", nil, true)
}

func TestGuestWhichDatagramsReachTheHost(t *testing.T) {
	l := lab.New(t)
	node, vm := l.Host("node"), l.Host("vm")
	lab.Link(node, "inside", vm, "eth0")
	node.Sh("ip link add vrf-9 up type vrf table 9; ip link set inside master vrf-9")
	node.AddAddress("inside", "192.0.2.1/24", "192.0.2.2/24", "2001:db8:1::1/64", "2001:db8:1::2/64", "fe80::1/64")
	node.AddAddress("lo", "198.51.100.1/32", "2001:db8:2::1/128")
	node.Sysctl("net.ipv4.udp_l3mdev_accept", "1")
	vm.AddAddress("eth0", "192.0.2.10/24", "2001:db8:1::10/64")
	vm.AddDefaultRoute("eth0", "192.0.2.1", "2001:db8:1::1")
	vm.WaitPing(addresses("192.0.2.1", "192.0.2.2", "2001:db8:1::1", "2001:db8:1::2")...)
	node.Sh("ip address add ff02::1:2/128 dev inside autojoin")

	open := []string{"255.255.255.255:67", "[ff02::1:2%eth0]:547", "192.0.2.2:53", "[2001:db8:1::2]:53"}
	closed := []string{
		"198.51.100.1:53", "[2001:db8:2::1]:53", "198.51.100.1:67", "198.51.100.1:40000",
		"192.0.2.1:53", "[2001:db8:1::1]:53", "192.0.2.1:40000", "[2001:db8:1::1]:40000",
		"255.255.255.255:53", "192.0.2.255:53", "224.0.0.1:53", "[ff02::1%eth0]:53", "[fe80::1%eth0]:53",
	}
	// Each datagram holds its own destination.
	arrived := make(chan string, 100)
	for _, port := range []int{53, 67, 547, 40000} {
		for _, network := range []string{"udp4", "udp6"} {
			node.Do(func() {
				conn, err := net.ListenUDP(network, &net.UDPAddr{Port: port})
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { conn.Close() })
				go forward(conn, arrived)
			})
		}
	}
	expect := func(want []string) {
		t.Helper()
		for _, to := range slices.Concat(closed, open) {
			vm.Do(func() { send(t, to) })
		}
		missing := slices.Clone(want)
		for len(missing) > 0 {
			select {
			case to := <-arrived:
				if !slices.Contains(want, to) {
					t.Errorf("a datagram to %s has reached the host", to)
				}
				missing = slices.DeleteFunc(missing, func(other string) bool { return other == to })
			case <-time.After(lab.Scale(5 * time.Second)):
				t.Fatalf("the datagrams to %v have not arrived", missing)
			}
		}
	}
	expect(slices.Concat(closed, open))
	syncOn(t, node, oneVRF)
	expect(open)

	// Each datagram that is counted cannot arrive later.
	dropped := func() (count uint64) {
		node.Do(func() {
			var err error
			count, err = New(nil).Dropped()
			if err != nil {
				t.Fatal(err)
			}
		})
		return count
	}
	l.Until("each closed datagram to be counted", func() bool { return dropped() == uint64(len(closed)) })
	syncOn(t, node, append(oneVRF, kernel.VRF{VNI: 10, Devices: []state.Device{"vrf-10"}}))
	if got := dropped(); got != uint64(len(closed)) {
		t.Errorf("with a further VNI, the count is %d, want %d", got, len(closed))
	}

	// A device that is taken out of its VRF stays closed.
	node.Sh("ip link set inside nomaster")
	vm.Do(func() { send(t, "198.51.100.1:53") })
	l.Until("the datagram to be counted", func() bool { return dropped() > uint64(len(closed)) })
	if len(arrived) > 0 {
		t.Errorf("a datagram to %s has reached the host", <-arrived)
	}
}

func forward(conn *net.UDPConn, arrived chan<- string) {
	buffer := make([]byte, 100)
	for {
		n, err := conn.Read(buffer)
		if err != nil {
			return
		}
		arrived <- string(buffer[:n])
	}
}

func send(t *testing.T, to string) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(to)))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, err = conn.Write([]byte(to))
	if err != nil {
		t.Fatal(err)
	}
}
