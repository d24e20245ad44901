//go:build lab && full && takeover

package e2e

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"testing"
	"time"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// The release's cache has made conntrack lenient for the whole host, and has left it with stale windows.
// The host's firewall drops what conntrack finds invalid, so a connection stalls unless its entry is corrected.
func TestGuestTakeoverGivesBackTheSysctlsUnderOpenConnections(t *testing.T) {
	s := newSite(t, lab.CloudSpec{})
	s.SecurityGroup("guarded", []string{"icmp", "udp", fmt.Sprint("tcp.dst == ", lab.EchoPort)}, s.vm)
	s.node.Sh(`nft 'table inet host { chain forward { type filter hook forward priority 0; ct state invalid drop; }; }'`)
	sysctls := func() string { return s.node.Sh("grep . /proc/sys/net/netfilter/nf_conntrack_tcp_*") }
	original := sysctls()

	spec := lab.AgentSpec{Release: lab.LastRelease, Config: "fastpath_flow_cache = true\n"}
	s.start(spec)
	s.Client.WaitPing(s.vm.Addrs()...)
	s.Until("the release to set the sysctls", func() bool { return sysctls() != original })
	hits := func() uint64 {
		st := s.waitStatus("the cache", func(st status.Status) bool {
			return st.Dataplane.FlowCache != nil && st.Dataplane.FlowCache.Active
		})
		return st.Dataplane.FlowCache.Packets["hit"]
	}
	expectHits := func(conn *net.TCPConn) {
		before := hits()
		s.Until("hits for "+conn.RemoteAddr().String(), func() bool {
			if err := echoOver(conn, 4<<20); err != nil {
				t.Fatal(err)
			}
			return hits() > before+100
		})
	}

	var busy, idle []*net.TCPConn
	for _, addr := range s.vm.Addrs() {
		busy, idle = append(busy, s.dialEcho(addr)), append(idle, s.dialEcho(addr))
	}
	for _, conn := range append(busy, idle...) {
		expectHits(conn)
	}

	upgraded := make(chan struct{})
	lab.Parallel(func() {
		defer close(upgraded)
		s.undisturbed(s.vm.Addrs(), func() {
			s.agent.Stop()
			spec.Release = lab.ThisTree
			s.start(spec)
			s.Until("the sysctls to be given back", func() bool { return sysctls() == original })
		})
	}, func() {
		for done := false; !done; {
			select {
			case <-upgraded:
				done = true
			case <-time.After(50 * time.Millisecond):
			}
			for _, conn := range busy {
				if err := echoOver(conn, 4<<10); err != nil {
					t.Errorf("during the upgrade: %v", err)
					return
				}
			}
		}
	})

	for _, conn := range idle {
		if err := echoOver(conn, 1); err != nil {
			t.Fatalf("a connection that was idle during the upgrade: %v", err)
		}
		s.waitEntriesOf(conn, "the established timeout", func(seconds int) bool { return seconds > 24*60*60 })
	}
	for _, conn := range append(busy, idle...) {
		expectHits(conn)
		// This sends a reset, which must reach the VM and end the entries.
		if err := errors.Join(conn.SetLinger(0), conn.Close()); err != nil {
			t.Fatal(err)
		}
		s.waitEntriesOf(conn, "the timeout after a reset", func(seconds int) bool { return seconds <= 10 })
	}
	s.Until("the resets to reach the VM", func() bool { return s.vm.Run("ss", "-Htn", "state", "established") == "" })
	if got := sysctls(); got != original {
		t.Errorf("the sysctls are\n%s\nwant\n%s", got, original)
	}
}

// dialEcho opens a connection from the client that lasts until the test ends.
func (s *site) dialEcho(addr netip.Addr) (conn *net.TCPConn) {
	s.t.Helper()
	s.Client.Do(func() {
		var err error
		conn, err = net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, lab.EchoPort)))
		if err != nil {
			s.t.Fatal(err)
		}
	})
	s.t.Cleanup(func() { conn.Close() })
	return conn
}

// echoOver sends size bytes, which must come back unchanged.
func echoOver(conn *net.TCPConn, size int) error {
	sent, got := make([]byte, size), make([]byte, size)
	rand.Read(sent)
	_ = conn.SetDeadline(time.Now().Add(lab.Scale(10 * time.Second)))
	written := make(chan error)
	go func() {
		_, err := conn.Write(sent)
		written <- err
	}()
	_, err := io.ReadFull(conn, got)
	if err = errors.Join(err, <-written); err == nil && !bytes.Equal(got, sent) {
		err = fmt.Errorf("%v has sent back other bytes", conn.RemoteAddr())
	}
	return err
}

// waitEntriesOf waits until each of the node's conntrack entries for a connection has a timeout that fits.
func (s *site) waitEntriesOf(conn *net.TCPConn, what string, fits func(seconds int) bool) {
	s.t.Helper()
	client := conn.LocalAddr().(*net.TCPAddr).AddrPort()
	s.Eventually(what, func() error {
		entries := s.node.Sh("conntrack -L -p tcp -s %v --sport %d", client.Addr().Unmap(), client.Port())
		matches := regexp.MustCompile(`(?m)^tcp +6 (\d+) `).FindAllStringSubmatch(entries, -1)
		if len(matches) == 0 && !fits(0) {
			return errors.New("conntrack has no entry")
		}
		for _, match := range matches {
			if seconds, _ := strconv.Atoi(match[1]); !fits(seconds) {
				return fmt.Errorf("conntrack has:\n%s", entries)
			}
		}
		return nil
	})
}
