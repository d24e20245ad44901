//go:build lab

package fastpath

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// identity is what a thread runs as. It has no supplementary groups.
type identity struct {
	uid, gid     uintptr
	capabilities []int
}

const nobody = 65534

var neededCapabilities = []int{unix.CAP_BPF, unix.CAP_NET_ADMIN, unix.CAP_PERFMON}

// assume changes the calling thread alone, which the wrappers of package unix would not.
func (id identity) assume() error {
	for _, call := range [][4]uintptr{
		{unix.SYS_PRCTL, unix.PR_SET_KEEPCAPS, 1},
		{unix.SYS_SETGROUPS},
		{unix.SYS_SETRESGID, id.gid, id.gid, id.gid},
		{unix.SYS_SETRESUID, id.uid, id.uid, id.uid},
	} {
		if _, _, errno := unix.RawSyscall(call[0], call[1], call[2], call[3]); errno != 0 {
			return fmt.Errorf("system call %d: %w", call[0], errno)
		}
	}
	var sets [2]unix.CapUserData
	for _, c := range id.capabilities {
		sets[c/32].Effective |= 1 << (c % 32)
		sets[c/32].Permitted |= 1 << (c % 32)
	}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
}

// as runs fn on the node, on a thread that ends with it.
func (r *rig) as(id identity, fn func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if err := netns.Set(netns.NsHandle(r.node.NetNS())); err != nil {
			r.t.Errorf("enter the node: %v", err)
		} else if err := id.assume(); err != nil {
			r.t.Errorf("drop privileges: %v", err)
		} else {
			fn()
		}
	}()
	<-done
	if r.t.Failed() {
		r.t.FailNow()
	}
}

// startAs loads and syncs a fast path, which takes the place of the one before.
func (r *rig) startAs(id identity, opts Options) {
	r.as(id, func() {
		fast, err := Load(opts)
		if err == nil {
			r.t.Cleanup(func() { fast.Close() })
			r.fast, err = fast, fast.Sync(r.want)
		}
		if err != nil {
			r.t.Errorf("start as %+v: %v", id, err)
		}
	})
}

func TestCapabilities(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for name, missing := range map[string]int{"CAP_BPF": unix.CAP_BPF, "CAP_NET_ADMIN": unix.CAP_NET_ADMIN, "CAP_PERFMON": unix.CAP_PERFMON} {
		rest := slices.DeleteFunc(slices.Clone(neededCapabilities), func(c int) bool { return c == missing })
		r.as(identity{capabilities: rest}, func() {
			if _, err := Load(Options{}); err == nil || !strings.Contains(err.Error(), "lacks "+name+",") {
				t.Errorf("Load without %s: %v", name, err)
			}
		})
	}
	r.expectCounted("", "")

	r.nft(stockFirewall)
	r.node.Run("iptables-legacy", "-A", "FORWARD")
	for _, uid := range []uintptr{0, nobody} {
		r.startAs(identity{uid: uid, capabilities: neededCapabilities}, Options{})
		r.expectFast()
	}

	r.withoutLoss(func() {
		r.as(identity{nobody, nobody, []int{unix.CAP_NET_ADMIN}}, func() {
			if got, err := Detach(); err != nil || !slices.Equal(got, []state.Device{"br-ex", "br-two", "up0"}) {
				t.Errorf("Detach = %v, %v", got, err)
			}
		})
		r.waitFilters()
	})
}

// Whether or not this kernel lets a plain user find the legacy tables, their
// rules must not be skipped unasked.
func TestPlainUserNeverSkipsIptables(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	user := identity{nobody, nobody, neededCapabilities}
	r.node.Run("iptables-legacy", "-P", "FORWARD", "DROP")
	r.startAs(user, Options{})
	r.waitDown("iptables-legacy")
	r.waitDown("fastpath_bypass_firewall")
	r.expect(packet{in: brEx, src: knownVM.v4, dst: client.v4}, outcome{counter: "standing_down"})

	r.node.Run("iptables-legacy", "-P", "FORWARD", "ACCEPT")
	r.startAs(user, Options{BypassFirewall: true})
	r.expectFast()
}

// A kernel that lists its netfilter hooks tells a plain user enough.
func TestGuestPlainUser(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	user := identity{nobody, nobody, neededCapabilities}
	r.node.Run("modprobe", "-a", "ip_tables", "ip6_tables")
	if _, err := r.node.Try("modprobe", "nfnetlink_hook"); err != nil { // Debian's Linux 6.1 lacks it.
		r.leaf.Run("iptables-legacy", "-A", "FORWARD")
		r.startAs(user, Options{})
		r.waitDown("supplementary group root")
		r.expectCounted("standing_down", "standing_down")
		return
	}
	r.nft(stockFirewall)
	r.startAs(user, Options{})
	r.expectFast()

	r.leaf.Sh("iptables-legacy -t mangle -A FORWARD -j DROP; iptables-legacy -A FORWARD -j DROP")
	r.node.Run("ip6tables-legacy", "-A", "FORWARD")
	r.startAs(user, Options{})
	r.expectFast()
	if tables := r.node.ReadFile("/proc/thread-self/net/ip_tables_names"); tables != "" {
		t.Errorf("looking for another namespace's tables has created %q", tables)
	}

	r.node.Sh("iptables-legacy -t mangle -A POSTROUTING -j DROP; ip6tables-legacy -t raw -A PREROUTING -p udp -j DROP")
	r.startAs(user, Options{})
	r.waitDown("POSTROUTING in iptables-legacy table mangle")
	r.waitDown("PREROUTING in ip6tables-legacy table raw")
	r.expectBoth(knownVM, client, packet{in: brEx}, outcome{counter: "standing_down"})
}
