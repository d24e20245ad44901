//go:build lab && full

package e2e

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
	"ovn-bgp-agent/test/lab/connections"
)

// The VM is the client, so its security group lets only replies in. The checks run without the cache first,
// which shows that they ask for what OVN and conntrack do.
func TestGuestConnectionsEndWhenTheyShould(t *testing.T) {
	s := newCacheSite(t, lab.CloudSpec{})
	s.SecurityGroup("guarded", []string{"icmp"}, s.vm)
	s.node.Sysctl("net.netfilter.nf_conntrack_acct", "1")
	sysctls := func() string {
		return s.node.Sh("cd /proc/sys/net/netfilter; grep . nf_conntrack_tcp_* nf_conntrack_udp_*")
	}
	original := sysctls()

	s.start(lab.AgentSpec{Config: cacheOff})
	s.Client.WaitPing(s.vm.Addrs()...)
	pathEnd := func(e *end, v4, v6 netip.Addr) connections.End {
		return connections.End{
			Wire: e.wire, MAC: e.mac, Hops: [2]net.HardwareAddr{e.hop4, e.hop6}, Addrs: [2]netip.Addr{v4, v6},
		}
	}
	path := &connections.Path{
		Node:         s.node.Host,
		Client:       pathEnd(s.vmEnd(s.vm), s.vm.IPv4, s.vm.IPv6),
		Server:       pathEnd(s.leafEnd(s.node.LeafDevice, lab.Uplink), peers4.Addr().Next(), peers6.Addr().Next()),
		ReviewPeriod: time.Second,
	}
	check := func(t *testing.T) {
		path.CheckActive(t)
		path.CheckIdle(t)
		if got := sysctls(); got != original {
			t.Errorf("the sysctls are\n%s\nwant\n%s", got, original)
		}
	}
	t.Run("without the cache", check)

	s.reloadCache(cacheOn)
	s.waitDevice(s.vm.Tap, "")
	path.Cached = true
	t.Run("with the cache", check)
	t.Run("an entry appears", func(t *testing.T) { s.expectNewEntriesRevoke(t, path) })

	s.dropInvalid()
	s.waitDevice(s.vm.Tap, "")
	path.Strict = true
	t.Run("behind a firewall", check)
}

// expectNewEntriesRevoke has the provider bridge look up each reply in a zone that has no entry for it, and
// drop it if one with a mark is there. Such an entry is then made by netlink, and by a packet.
func (s *cacheSite) expectNewEntriesRevoke(t *testing.T, path *connections.Path) {
	const zone = 777
	for family, protocol := range []string{"udp", "udp6"} {
		for _, byPacket := range []bool{false, true} {
			c := path.Connection(t, family, false)
			client, server := c.Ends()
			s.node.Sh(`match=cookie=%[1]d,%[2]s,in_port=LOCAL,tp_dst=%[3]d
				ovs-ofctl add-flow br-ex "$match,priority=2001,ct_state=+trk,ct_zone=%[1]d,ct_mark=1,actions=drop"
				ovs-ofctl add-flow br-ex "$match,priority=2000,ct_state=-trk,actions=ct(zone=%[1]d,table=0)"`,
				zone, protocol, client.Port())
			s.settle()
			c.Open()

			if byPacket {
				reply := lab.Packet{SrcMAC: path.Server.MAC, DstMAC: path.Client.MAC, Src: server, Dst: client}
				s.node.Sh("ovs-ofctl packet-out br-ex 'in_port=LOCAL packet=%x actions=ct(commit,zone=%d,exec(set_field:1->ct_mark))'",
					reply.Frame(), zone)
			} else {
				s.node.Sh("conntrack -I -p udp -s %v -d %v --sport %d --dport %d --zone %d --mark 1 -t 60",
					server.Addr(), client.Addr(), server.Port(), client.Port(), zone)
			}
			c.SendToBeDropped("a reply over "+protocol+" after the entry was made", connections.Server)
			c.ExpectDrops()
		}
	}
	s.node.Sh("ovs-ofctl del-flows br-ex cookie=%d/-1", zone)
}
