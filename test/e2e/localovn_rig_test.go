//go:build lab

package e2e

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// localOVNSite is a node that is set up as docs/local-ovn.md says:
//
//	client ── leaf ─┬─ peer1 ── nic1 ─┬─ node
//	                └─ peer2 ── nic2 ─┘
type localOVNSite struct {
	*site
	localNB *lab.Database
	peers   [2]*lab.Host
}

// localOVNBlock returns the block of the manual that starts with a comment.
func localOVNBlock(t *testing.T, comment string) string {
	t.Helper()
	return lab.ReadManual(t, "local-ovn.md").Block(comment)
}

func newLocalOVNSite(t *testing.T) *localOVNSite {
	s := &localOVNSite{site: newSite(t, lab.CloudSpec{Nodes: []lab.NodeSpec{{Mappings: "public:br-osp"}}})}
	s.node.Sh(`ip link set %s down
		sysctl -qw net.ipv4.ip_forward=0 net.ipv4.conf.all.arp_ignore=1
		if ip link add probe type vrf table 1; then ip link del probe; else
			ip link add bgp-vrf type bridge; ip link add bgp-nic type veth peer name bgp-nic-peer; ip link set bgp-nic-peer up
		fi`, lab.Uplink)
	for i := range s.peers {
		s.addPeer(i)
	}
	lab.Parallel(
		func() { s.startPeer(0) },
		func() { s.startPeer(1) },
		func() {
			s.startLocalOVN()
			s.node.FRR = s.node.StartFRR(localOVNBlock(t, "! frr.conf on the node"))
		})
	return s
}

func (s *localOVNSite) addPeer(i int) {
	name, nic, bridge := fmt.Sprint("peer", i+1), fmt.Sprint("nic", i+1), fmt.Sprint("br-up", i+1)
	peer := s.Host(name)
	s.peers[i] = peer
	peer.EnableForwarding()
	lab.Link(peer, "node", s.node.Host, nic)
	lab.Link(peer, "leaf", s.Leaf.Host, name)
	peer.AddAddress("node", fmt.Sprintf("198.18.%d.1/30", 32+i))
	peer.AddAddress("leaf", fmt.Sprintf("198.18.%d.2/30", 40+i))
	s.Leaf.AddAddress(name, fmt.Sprintf("198.18.%d.1/30", 40+i))
	peer.AddDefaultRoute("leaf", fmt.Sprintf("198.18.%d.1", 40+i))
	s.node.AddBridge(bridge)
	if !lab.KernelDatapath() {
		// The userspace datapath only copies frames, so the kernel also gets
		// those for the NIC's own MAC.
		peer.DisableOffload("node")
		s.node.VSCtl("set", "Bridge", bridge, fmt.Sprintf(`other_config:hwaddr="02:00:00:00:01:%02d"`, i))
	}
}

func (s *localOVNSite) startPeer(i int) {
	peer := s.peers[i]
	config := strings.ReplaceAll(localOVNBlock(s.t, "! frr.conf on peer 1"), "198.18.32.", fmt.Sprintf("198.18.%d.", 32+i))
	frr := peer.StartFRR("")
	peer.Start("bfdd", "--log=stdout", "--limit-fds=1024", "--vty_port=0")
	s.Eventually("bfdd to start", func() error {
		_, err := os.Stat(peer.Path("/run/frr/bfdd.vty"))
		return err
	})
	peer.WriteFile("/etc/frr/frr.conf", config+fmt.Sprintf(
		"router bgp 65001\n coalesce-time 0\n neighbor 198.18.%[1]d.1 remote-as external\n neighbor 198.18.%[1]d.1 timers connect 1\n", 40+i))
	s.Leaf.FRR.Vtysh("configure", fmt.Sprint("router bgp ", lab.LeafAS), fmt.Sprintf("neighbor 198.18.%d.2 peer-group nodes", 40+i),
		"address-family ipv4 unicast", fmt.Sprintf("neighbor 198.18.%d.2 activate", 40+i))
	frr.Start()
}

func (s *localOVNSite) startLocalOVN() {
	s.localNB = s.node.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	localSB := s.node.Database(lab.DatabaseSpec{Schema: lab.SchemaSB})
	s.node.Start("ovn-northd", "-vsyslog:off", "--ovnnb-db="+s.localNB.Remote(), "--ovnsb-db="+localSB.Remote())
	s.node.Sh("LOCAL_SB=%s\n%s", localSB.Remote(), localOVNBlock(s.t, "# Open vSwitch on the node"))
	s.node.Start("ovn-controller", "-vsyslog:off", "-n", "bgp")
}

// agentSpec lets edits, pairs of old and new text, change the manual's settings.
func (s *localOVNSite) agentSpec(edits ...string) lab.AgentSpec {
	s.t.Helper()
	edits = append(edits, "unix:/var/run/ovn/ovnnb_db.sock", s.localNB.Remote())
	return lab.AgentSpec{NoWait: true, Config: strings.NewReplacer(edits...).Replace(localOVNBlock(s.t, "# bgp-agent.conf"))}
}

// waitPaths waits until the leaf has learned each address from so many peers.
func (s *localOVNSite) waitPaths(count int, addrs ...netip.Addr) {
	s.t.Helper()
	for _, addr := range addrs {
		s.Eventually(fmt.Sprintf("%d paths to %v", count, addr), func() error {
			if got := s.Leaf.Announcers(addr); len(got) != count {
				return fmt.Errorf("the leaf has it from %v", got)
			}
			return nil
		})
	}
}

// localColumn returns the sorted values of a column of the local database.
func (s *localOVNSite) localColumn(table, column string) []string {
	return slices.Sorted(strings.FieldsSeq(s.localNB.Ctl("--bare", "--columns="+column, "list", table)))
}

func (s *localOVNSite) waitSessions(want ...string) {
	s.t.Helper()
	s.Eventually(fmt.Sprint("the BFD sessions to be ", want), func() error {
		if got := s.localColumn("BFD", "status"); !slices.Equal(got, want) {
			return fmt.Errorf("they are %v", got)
		}
		return nil
	})
	s.localNB.Ctl("--wait=hv", "sync")
}

// received returns how many bytes a peer has had from the node.
func (s *localOVNSite) received(peer int) int {
	n, err := strconv.Atoi(strings.TrimSpace(s.peers[peer].ReadFile("/sys/class/net/node/statistics/rx_bytes")))
	if err != nil {
		s.t.Fatal(err)
	}
	return n
}

// describe is for a failed test.
func (s *localOVNSite) describe() {
	out, err := s.node.Try("sh", "-c", fmt.Sprintf(`ovn-bgp-agent status; ovs-vsctl show; ip -br address
		for b in br-osp br-up1 br-up2; do ovs-ofctl dump-flows $b; ovs-appctl fdb/show $b; done
		for c in show 'list BFD' 'list Static_MAC_Binding' 'lr-policy-list bgp-router'; do ovn-nbctl --timeout=5 --db=%s $c; done
		vtysh -c 'show bgp summary'`, s.localNB.Remote()))
	s.t.Logf("the node (%v):\n%s", err, out)
}
