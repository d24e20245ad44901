//go:build lab && full

package e2e

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/test/lab"
)

// This file tests that the sessions outlast a busy node.

// inBothFamilies runs a test on two nodes with BFD. Between them, they have numbered and unnumbered sessions in
// both families, with and without privileges.
func inBothFamilies(t *testing.T, prepare, test func(*twoLeaves)) {
	t.Parallel()
	for name, spec := range map[string]leavesSpec{
		"unnumbered FRR and BIRD over IPv4":                {},
		"FRR over IPv6 and unnumbered BIRD, with a helper": {unnumberedBIRD: true, unprivileged: true},
	} {
		t.Run(name, func(t *testing.T) {
			spec.nodeAS = lab.NodeAS
			spec.prepare = func(f *twoLeaves) {
				f.enableBFD()
				prepare(f)
			}
			test(newTwoLeaves(t, spec))
		})
	}
}

// expectSameSessions fails the test if a BGP session ends during action.
func (f *twoLeaves) expectSameSessions(action func()) {
	f.t.Helper()
	connections := func() string {
		return f.node.Sh("ss -Htn state established dport = :179 | awk '{ print $3 }' | sort")
	}
	before := connections()
	action()
	f.waitConverged()
	if after := connections(); after != before || len(strings.Fields(after)) != 2 {
		f.t.Errorf("the connections were from %q, and are from %q", before, after)
	}
}

func TestBFDOutlastsAPauseOfTheAgent(t *testing.T) {
	// The leaves wait 6 s for a packet, and the agent 0.9 s.
	const option = "bfd_multiplier = 20\n"
	prepare := func(f *twoLeaves) { f.frrOptions, f.birdOptions = f.frrOptions+option, f.birdOptions+option }
	inBothFamilies(t, prepare, func(f *twoLeaves) {
		f.waitBFD("300 300 20")
		f.expectSameSessions(func() {
			f.lossless(func() {
				for range 5 {
					f.speaker.Pause()
					time.Sleep(1200 * time.Millisecond)
					f.speaker.Resume()
					f.waitBFD("300 300 20")
				}
			})
		})

		f.t.Log("a leaf that dies during the pause is still noticed")
		f.speaker.Pause()
		time.Sleep(1200 * time.Millisecond)
		f.bird.Pause()
		f.speaker.Resume()
		f.waitDefaults(lab.Uplink)
	})
}

// The VM claims to send control traffic too. The leaves do not probe the node.
func TestSessionsOutlastAVMThatFillsTheUplinks(t *testing.T) {
	const cs6 = 0xc0
	inBothFamilies(t, func(f *twoLeaves) { f.prepareForFlood(600) }, func(f *twoLeaves) { f.outlastFlood(cs6) })
}

// With the manual's settings for pfifo_fast, the VM may ask for low delay, and the leaves may probe the node.
func TestSessionsOutlastAnyFloodWithTheManualsSettings(t *testing.T) {
	const af42 = 0x90
	prepare := func(f *twoLeaves) {
		f.prepareForFlood(1)
		f.node.Sysctl("net.ipv4.ip_forward_update_priority", "0")
		f.node.Sh(`nft 'table arp neighbours {
			chain output { type filter hook output priority 0; meta priority set 6; }
		}
		table ip6 neighbours {
			chain output { type filter hook output priority 0; icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } meta priority set 6; }
		}'`)
	}
	inBothFamilies(t, prepare, func(f *twoLeaves) { f.outlastFlood(af42) })
}

// prepareForFlood takes the seconds after which the leaves probe a neighbour that nothing has confirmed.
func (f *twoLeaves) prepareForFlood(leafProbeDelay int) {
	setProbeDelay := func(host *lab.Host, device string, seconds int) {
		for _, family := range []string{"ipv4", "ipv6"} {
			host.Sysctl("net."+family+".neigh."+device+".base_reachable_time_ms", "2000")
			host.Sysctl("net."+family+".neigh."+device+".delay_first_probe_time", strconv.Itoa(seconds))
		}
	}
	setProbeDelay(f.Leaf.Host, f.node.LeafDevice, leafProbeDelay)
	setProbeDelay(f.birdHost, "node", leafProbeDelay)
	for _, uplink := range []string{lab.Uplink, birdUplink} {
		setProbeDelay(f.node.Host, uplink, 1)
		// The queue holds 11 s of the VM's packets.
		f.node.Sh(`tc qdisc add dev %[1]s root handle 1: tbf rate 1mbit burst 4k limit 4k
			tc qdisc add dev %[1]s parent 1: pfifo_fast`, uplink)
	}
	f.node.Sh("sysctl -w net.ipv4.fib_multipath_hash_policy=1 net.ipv6.fib_multipath_hash_policy=1")
	// One session needs its keepalives to pass. The other has none that would confirm its neighbour.
	f.birdOptions += "hold_time = 3\n"
}

func (f *twoLeaves) outlastFlood(class int) {
	f.waitBFD("300 300 3")
	f.Client.WaitPing(f.addrs()...)
	f.far.WaitPing(f.addrs()...)
	f.expectSameSessions(func() {
		defer f.flood(class)()
		for _, uplink := range []string{lab.Uplink, birdUplink} {
			f.Until(uplink+" to drop packets", func() bool { return f.dropped(uplink) > 0 })
		}
		time.Sleep(10 * time.Second)
		f.waitBFD("300 300 3")
	})
}

// flood has the VM send 10 Mbit/s to the clients, in both families and in enough flows for both uplinks.
func (f *twoLeaves) flood(class int) (stop func()) {
	var conns []net.Conn
	f.vm.Do(func() {
		for port := range uint16(16) {
			for _, to := range []string{lab.ClientIPv4, lab.ClientIPv6, "198.19.2.2", "2001:db8:f2::2"} {
				conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(to), 9000+port)))
				if err != nil {
					f.t.Fatal(err)
				}
				f.t.Cleanup(func() { conn.Close() })
				if err := setClass(conn, class); err != nil {
					f.t.Fatal(err)
				}
				conns = append(conns, conn)
			}
		}
	})
	return task.Start(func(ctx context.Context) {
		for payload := make([]byte, 1300); task.Sleep(ctx, 64*time.Millisecond); {
			for _, conn := range conns {
				_, _ = conn.Write(payload) // It fails after each "port unreachable".
			}
		}
	})
}

func setClass(conn *net.UDPConn, class int) error {
	if conn.RemoteAddr().(*net.UDPAddr).IP.To4() != nil {
		return ipv4.NewConn(conn).SetTOS(class)
	}
	return ipv6.NewConn(conn).SetTrafficClass(class)
}

func (f *twoLeaves) dropped(uplink string) int {
	var queues []struct{ Drops int }
	if err := json.Unmarshal([]byte(f.node.Run("tc", "-json", "-statistics", "qdisc", "show", "dev", uplink, "root")), &queues); err != nil {
		f.t.Fatal(err)
	}
	return queues[0].Drops
}
