//go:build lab

package speaker

import (
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
)

// addLeafWithDefault adds a leaf whose IPv4 default route the node imports.
func (f *fabric) addLeafWithDefault(as uint32) *leaf {
	l := f.addDualStackLeaf(leafSpec{as: as, extra: "network 0.0.0.0/0"})
	f.orders.Peers[len(f.orders.Peers)-1].Import = []config.PrefixRange{{Prefix: state.IPv4.Default()}}
	l.Sysctl("net.ipv6.conf.all.keep_addr_on_down", "1")
	return l
}

func (l *leaf) waitWell() {
	l.f.t.Helper()
	l.f.waitStatus(l.peer.Name, "a sound session", func(p PeerStatus) bool {
		return p.Established && p.Learned == 1 && p.Problem == ""
	})
}

func (l *leaf) waitCutOff(reason string) {
	l.f.t.Helper()
	l.f.waitStatus(l.peer.Name, "the session to end because "+reason, func(p PeerStatus) bool {
		return !p.Established && p.Learned == 0 && p.Problem == reason
	})
}

// localEnds returns the node's end of each established connection with the leaf.
func (l *leaf) localEnds() string {
	return l.f.node.Sh("ss -Htn state established dst %s | awk '{print $3}'", l.peer.Address.Addr())
}

func TestSessionEndsAndReturnsWithItsLink(t *testing.T) {
	f := newFabric(t)
	l := f.addLeafWithDefault(65000)
	f.announce(a4)
	l.waitWell()

	l.Run("ip", "link", "set", "eth0", "down")
	l.waitCutOff("to-leaf1 has no carrier")
	l.SetUp("eth0")
	l.waitWell()
	l.waitFresh(a4)

	t.Log("stale routes go with the link too, and a wider route is no way to a directly connected peer")
	l.frr.BGPd.Pause()
	defer l.frr.BGPd.Resume()
	f.orders.RestartTime /= 2
	f.apply()
	f.waitStatus("leaf1", "a stale route", func(p PeerStatus) bool { return !p.Established && p.Learned == 1 })
	f.node.Sh(`ip link add other up type veth peer name other1; ip link set other1 up
		ip address add 198.19.0.2/24 dev other; ip route add default via 198.19.0.1; ip link set to-leaf1 down`)
	l.waitCutOff("to-leaf1 is down")
}

func TestReloadOfTheSameSettingsKeepsTheConnection(t *testing.T) {
	f := newFabric(t)
	l := f.addLeafWithDefault(65000)
	f.announce(a4)
	l.waitWell()
	before := l.localEnds()

	plain := f.orders.Peers[0]
	for name, change := range map[string]func(*config.Peer){
		"local-address": func(p *config.Peer) { p.LocalAddress = netip.MustParseAddr(l.node4) },
		"external":      func(p *config.Peer) { p.RemoteAS = 0 },
		"multihop":      func(p *config.Peer) { p.Multihop = 1 },
		"keepalive":     func(p *config.Peer) { p.KeepaliveTime = p.HoldTime / 3 },
		"router-id":     func(*config.Peer) { f.orders.RouterID = netip.MustParseAddr(l.node4) },
	} {
		// Each reload renames the peer, which shows that it is over.
		for _, name := range []string{name, "no-" + name} {
			f.orders.Peers[0], f.orders.RouterID = plain, netip.Addr{}
			f.orders.Peers[0].Name = name
			if !strings.HasPrefix(name, "no-") {
				change(&f.orders.Peers[0])
			}
			f.apply()
			f.waitStatus(name, "the reload", func(p PeerStatus) bool { return p.Established && p.Learned == 1 })
			if after := l.localEnds(); after != before {
				t.Fatalf("%s: the connection came from %s, and now comes from %s", name, before, after)
			}
		}
	}
	l.expectNeverDeleted(a4)
}
