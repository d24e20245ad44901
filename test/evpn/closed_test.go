//go:build lab

package evpn

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
)

const (
	filterTable = "table inet ovn-bgp-agent"
	bgpPort     = 179
	// servicePort is in the ephemeral range, as the ports of WireGuard and rpc.statd are.
	servicePort = 51820
)

func TestGuestTheHostIsClosedToAVNI(t *testing.T) {
	f := newFabric(t)
	red := f.addSite("red", 0, f.red)
	f.start(lab.DriverNB, vrfMethod)
	f.exchange(f.red, red.vm)
	service := f.startService()
	f.acceptFromVRFs("1")
	gateways := red.network.Gateways()

	f.step("neither a VM nor a remote client reaches the host", func() {
		service.expectClosed(red.vm, f.red, gateways)
	})
	f.step("the gateway answers pings, and the node reaches a VM", func() {
		red.vm.WaitPing(gateways...)
		red.vm.WaitPing(netip.MustParseAddr("fe80::200:3e9:0%eth0"))
		f.expectNodeReaches(f.red, red.vm, gateways)
	})
	f.step("the filter is back after a flush", func() {
		f.node.Run("nft", "flush", "ruleset")
		f.waitText("the rule set", f.ruleset, []string{filterTable})
		service.expectClosed(red.vm, f.red, gateways)
	})
	f.step("an address that the node takes is refused", func() { f.expectRefusal(f.red, red.vm) })
}

func (f *fabric) ruleset() string { return f.node.Run("nft", "list", "ruleset") }

var dropCounter = regexp.MustCompile(`counter dropped {\s*packets (\d+)`)

// dropped is zero without a filter.
func (f *fabric) dropped() int {
	match := dropCounter.FindStringSubmatch(f.ruleset())
	if match == nil {
		return 0
	}
	count, _ := strconv.Atoi(match[1]) // The pattern has only digits.
	return count
}

// acceptFromVRFs sets whether a socket outside any VRF gets packets from within one.
func (f *fabric) acceptFromVRFs(value string) {
	f.node.Sysctl("net.ipv4.tcp_l3mdev_accept", value)
	f.node.Sysctl("net.ipv4.udp_l3mdev_accept", value)
}

// service stands for the node's daemons. It listens on all addresses, outside any VRF.
type service struct {
	*fabric
	sockets []*net.UDPConn
}

func (f *fabric) startService() *service {
	s := &service{fabric: f}
	f.node.ServeEcho()
	for _, network := range []string{"udp4", "udp6"} {
		f.node.Do(func() {
			conn, err := net.ListenUDP(network, &net.UDPAddr{Port: servicePort})
			if err != nil {
				f.t.Fatal(err)
			}
			f.t.Cleanup(func() { conn.Close() })
			s.sockets = append(s.sockets, conn)
		})
	}
	return s
}

// expectClosed has a local VM and the VNI's remote client try the node's own addresses,
// and the ports of the addresses that the agent has in the VRF.
func (s *service) expectClosed(vm *lab.VM, v *vpn, inVRF []netip.Addr) {
	s.t.Helper()
	own := []netip.Addr{s.node.IPv4, s.node.IPv6, netip.MustParseAddr(endpoint)}
	s.routeToNode(v, own)
	s.routeToNode(v, inVRF)
	before := s.dropped()

	var probes []func()
	for _, from := range []*lab.Host{vm.Host, v.client} {
		for _, to := range own {
			probes = append(probes, func() { s.expectNoPong(from, to) })
		}
		for _, to := range append(own, inVRF...) {
			probes = append(probes,
				func() { s.expectNoAnswer(from, netip.AddrPortFrom(to, lab.EchoPort)) },
				func() { s.expectNoAnswer(from, netip.AddrPortFrom(to, bgpPort)) },
				func() { s.sendDatagram(from, netip.AddrPortFrom(to, servicePort)) })
		}
	}
	lab.Parallel(probes...)
	for _, socket := range s.sockets {
		s.expectNoDatagram(socket)
	}
	// A probe that was lost on the way would prove nothing.
	if got := s.dropped() - before; got < len(probes) {
		s.t.Errorf("the filter has dropped %d packets, want at least %d", got, len(probes))
	}
}

// routeToNode has the leaf send addresses through the VNI's tunnel, as it would if the
// node announced a subnet around them.
func (f *fabric) routeToNode(v *vpn, addrs []netip.Addr) {
	for _, addr := range addrs {
		via := endpoint
		if addr.Is6() {
			via = "::ffff:" + endpoint
		}
		f.Leaf.Sh("ip route replace %v via %s dev %s onlink table %d metric 5000", addr, via, v.vni.Bridge(), v.vni)
	}
}

func (f *fabric) expectNoPong(from *lab.Host, to netip.Addr) {
	if from.TryPing(to) == nil {
		f.t.Errorf("%v answers a ping from %s", to, from.Name)
	}
}

// expectNoAnswer takes a refusal for an answer too.
func (f *fabric) expectNoAnswer(from *lab.Host, to netip.AddrPort) {
	from.Do(func() {
		conn, err := net.DialTimeout("tcp", to.String(), 2*time.Second)
		if err == nil {
			conn.Close()
		}
		if !os.IsTimeout(err) {
			f.t.Errorf("%v answers a connection from %s: error = %v", to, from.Name, err)
		}
	})
}

func (f *fabric) sendDatagram(from *lab.Host, to netip.AddrPort) {
	from.Do(func() {
		conn, err := net.Dial("udp", to.String())
		if err == nil {
			defer conn.Close()
			_, err = fmt.Fprintf(conn, "from %s to %v", from.Name, to)
		}
		if err != nil {
			f.t.Error(err)
		}
	})
}

func (f *fabric) expectNoDatagram(socket *net.UDPConn) {
	buffer := make([]byte, 200)
	for socket.SetReadDeadline(time.Now().Add(100*time.Millisecond)) == nil {
		n, err := socket.Read(buffer)
		if err != nil {
			return
		}
		f.t.Errorf("a datagram %s has reached the host", buffer[:n])
	}
}

// expectNodeReaches has the node open connections inside a VRF, from one address of each family.
func (f *fabric) expectNodeReaches(v *vpn, vm *lab.VM, sources []netip.Addr) {
	f.t.Helper()
	const closedPort = 9
	for i, addr := range vm.Addrs() {
		for _, network := range []string{"tcp", "udp"} {
			f.Eventually(fmt.Sprintf("%v to answer the node by %s", addr, network), func() error {
				return f.echoInVRF(v, network, sources[i], netip.AddrPortFrom(addr, lab.EchoPort))
			})
		}
		err := f.echoInVRF(v, "udp", sources[i], netip.AddrPortFrom(addr, closedPort))
		if !errors.Is(err, syscall.ECONNREFUSED) {
			f.t.Errorf("a closed port of %v gives the node %v, want the VM's ICMP error", addr, err)
		}
	}
}

// echoInVRF sends so much that a datagram needs fragments.
func (f *fabric) echoInVRF(v *vpn, network string, from netip.Addr, to netip.AddrPort) error {
	timeout := lab.Scale(2 * time.Second)
	dialer := net.Dialer{Timeout: timeout, LocalAddr: &net.TCPAddr{IP: from.AsSlice()}}
	if network == "udp" {
		dialer.LocalAddr = &net.UDPAddr{IP: from.AsSlice()}
	}
	dialer.Control = func(_, _ string, raw syscall.RawConn) error {
		var bindErr error
		err := raw.Control(func(fd uintptr) { bindErr = syscall.BindToDevice(int(fd), string(v.vni.VRF())) })
		return errors.Join(err, bindErr)
	}
	var conn net.Conn
	var err error
	f.node.Do(func() { conn, err = dialer.Dial(network, to.String()) })
	if err != nil {
		return err
	}
	defer conn.Close()
	err = conn.SetDeadline(time.Now().Add(timeout))
	if err != nil {
		return err
	}
	sent := bytes.Repeat([]byte("echo"), 500)
	_, err = conn.Write(sent)
	if err != nil {
		return err
	}
	_, err = io.ReadFull(conn, make([]byte, len(sent)))
	return err
}

// expectRefusal gives the node a VM's addresses for a while.
func (f *fabric) expectRefusal(v *vpn, vm *lab.VM) {
	f.t.Helper()
	f.node.Sh("ip link add spare up type dummy")
	f.node.AddAddress("spare", vm.IPv4.String()+"/32", vm.IPv6.String()+"/128")
	f.waitWithdrawn(v, vm.Addrs()...)
	refused := func() string {
		var lines []string
		for _, r := range f.status().Refused {
			lines = append(lines, fmt.Sprint(r.Prefix.Addr(), " ", r.Reason))
		}
		return strings.Join(lines, "\n")
	}
	f.waitText("the refusals", refused, []string{vm.IPv4.String() + " own-path", vm.IPv6.String() + " own-path"})
	f.agent.WaitReady()
	f.node.Sh("ip link del spare")
	f.exchange(v, vm)
}
