//go:build lab && full

package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// manyAddresses counts up from 198.19.0.1.
func manyAddresses(count int) []string {
	addrs := make([]string, count)
	next := netip.MustParseAddr("198.19.0.1")
	for i := range addrs {
		addrs[i], next = next.String(), next.Next()
	}
	return addrs
}

// ipBatch runs a command of ip on the node for each address.
func (s *faultSite) ipBatch(format string, addrs []string) {
	s.t.Helper()
	var batch strings.Builder
	for _, addr := range addrs {
		fmt.Fprintf(&batch, format+"\n", addr)
	}
	s.node.WriteFile("/var/tmp/batch", batch.String())
	s.node.Run("ip", "-batch", "/var/tmp/batch")
}

// signalAgent reaches every process of the agent.
func (s *faultSite) signalAgent(sig syscall.Signal) {
	s.t.Helper()
	for _, pid := range agentProcesses(s.agent) {
		if err := syscall.Kill(pid, sig); err != nil {
			s.t.Fatal(err)
		}
	}
}

func TestNetlinkOverrun(t *testing.T) {
	t.Parallel()
	s := newFaultSite(t, lab.CloudSpec{})
	s.begin(state.ModeEBPF, lab.AgentSpec{})

	s.endures("an overrun", func() {
		// The notifications of the damage find the agent's buffer full.
		s.signalAgent(syscall.SIGSTOP)
		s.ipBatch("route add blackhole %s table 78", manyAddresses(15_000))
		s.node.Sh("ip route flush table 78; ip route del %s table br-ex; ip route add 192.0.2.99 dev br-ex table br-ex", s.spare.IPv4)
		s.signalAgent(syscall.SIGCONT)
		s.waitStatus("a count of overruns", func(st status.Status) bool { return st.NetlinkOverruns > 0 })
	})
}

// interruptDumps is for the guest. The userspace switch of the namespaces
// forwards nothing while it digests the same storm.
func (s *faultSite) interruptDumps() {
	s.t.Helper()
	// The list of addresses takes many messages, and changes between them.
	s.node.Sh("ip link add busy type veth peer name busy-peer")
	s.ipBatch("address add %s/32 dev busy", manyAddresses(1000))
	var over atomic.Bool
	lab.Parallel(func() { s.flapAddress("busy-peer", &over) }, func() {
		defer over.Store(true)
		s.waitStatus("a fault of the kernel", func(st status.Status) bool {
			s.node.Sh("ip route replace 192.0.2.99 dev br-ex table br-ex") // It makes the agent read.
			return slices.ContainsFunc(st.Faults, func(f state.Fault) bool {
				return f.Object == "kernel" && strings.Contains(f.Cause, "inconsistent")
			})
		})
	})
	s.node.Sh("ip link del busy")
}

// flapAddress adds and removes an address until it is over.
func (s *faultSite) flapAddress(device string, over *atomic.Bool) {
	s.node.Do(func() {
		addr := &netlink.Addr{IPNet: netlink.NewIPNet(net.IPv4(198, 19, 255, 1))}
		link, err := netlink.LinkByName(device)
		// This thread, which ends with the function, has to preempt the agent.
		err = errors.Join(err, unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1}, 0))
		for pause := unix.NsecToTimespec(int64(2 * time.Millisecond)); err == nil && !over.Load(); {
			err = errors.Join(netlink.AddrAdd(link, addr), netlink.AddrDel(link, addr))
			_ = unix.Nanosleep(&pause, nil) // Go's own sleep would need other threads to end it.
		}
		if err != nil {
			s.t.Fatalf("flap an address of %s: %v", device, err)
		}
	})
}

func TestTroubleWithRoutingTables(t *testing.T) {
	t.Parallel()
	s := newFaultSite(t, lab.CloudSpec{})
	s.begin(state.ModeOVS, lab.AgentSpec{})
	const file = "/etc/iproute2/rt_tables"

	s.endures("rt_tables goes missing", func() { s.node.Sh("rm " + file) })
	s.endures("rt_tables is missing, and cannot be written", func() {
		s.agent.Stop()
		s.node.Sh("rm %s; mount -o remount,bind,ro /etc/iproute2", file)
		s.agent.Start()
		s.waitFault("rt_tables entry 252 br-ex", "read-only")
		s.toggleSpare()
		s.waitWithdrawn(s.spare.Addrs()...)
		s.agent.WaitReady()
		s.node.Sh("mount -o remount,bind,rw /etc/iproute2")
	})
	s.endures("the disk fills in the middle of a line", func() {
		s.agent.Stop()
		// The file system has one page, of which the mark and "252 " still fit.
		text := strings.Repeat("#", 4096-len("\n# ovn-bgp-agent\n252 "))
		s.node.Sh("mount -t tmpfs -o size=4k none /etc/iproute2; echo '%s' >%s", text, file)
		s.agent.Start()
		s.waitFault("rt_tables entry 252 br-ex", "no space")
		s.agent.Stop()
		if got := s.node.Run("cat", file); got != text {
			t.Errorf("the file now ends in %q", got[len(got)-40:])
		}
		s.node.Sh("umount /etc/iproute2")
		s.agent.Start()
	})
	s.endures("no table number is free", func() {
		s.node.Sh("for table in $(seq 100 251) $(seq 76) $(seq 78 99); do echo $table taken$table; done >>" + file)
		s.node.AddBridge("br-second")
		s.node.VSCtl("set", "Open_vSwitch", ".", `external_ids:ovn-bridge-mappings="public:br-ex,second:br-second"`)
		vm := s.ProviderNetwork(lab.NetworkSpec{Name: "second", Physnet: "second", Subnets: []string{"198.51.100.0/24"}}).VM("second", s.node)
		s.waitFault("br-second", "no routing table")
		s.toggleSpare()
		s.waitRoutes(s.spare.Addrs()...)
		s.waitNotReady(vm.IPv4.String(), "is held", "no routing table")
		if got := s.Leaf.Announcers(vm.IPv4); len(got) > 0 {
			t.Errorf("an address without a table is announced by %q", got)
		}

		s.node.Sh("sed -i /taken200/d " + file)
		s.waitRoutes(vm.IPv4)
		s.Client.WaitPing(vm.IPv4)
		s.node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-bridge-mappings=public:br-ex")
		s.waitWithdrawn(vm.IPv4)
		vm.Unplug() // The node is not ready while the port is bound without its mapping.
		s.node.VSCtl("del-br", "br-second")
	})
}
