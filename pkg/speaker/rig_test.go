//go:build lab

package speaker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/test/lab"
)

const (
	childVariable = "SPEAKER_TEST_CHILD"
	ordersFile    = "/run/orders.json"
	statusFile    = "/run/status.json"
	nodeAS        = 64999
)

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		lab.Main(m)
	} else if err := runChild(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// orders is what a test wants of the speaker, which has a process of its own so
// that it can be killed. Nil Routes means no call of Announce.
type orders struct {
	Peers       []config.Peer
	RestartTime time.Duration
	Routes      []Route
	RouterID    netip.Addr
	ListenPort  uint16
}

// runChild follows the orders file at start and on SIGHUP, and closes the
// speaker on SIGUSR1.
func runChild() error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGUSR1)
	signals <- syscall.SIGHUP
	changed, tick := task.NewSignal(), time.Tick(100*time.Millisecond) // Counts change without a call.
	var s *Embedded
	for {
		var err error
		select {
		case <-changed:
		case <-tick:
		case sig := <-signals:
			if sig == syscall.SIGUSR1 {
				err = s.Close()
			} else {
				s, err = obey(s, changed.Send)
			}
		}
		if err != nil {
			return err
		}
		status, err := json.Marshal(s.Peers())
		if err := errors.Join(err, os.WriteFile(statusFile, status, 0o600)); err != nil {
			return err
		}
	}
}

func obey(s *Embedded, changed func()) (*Embedded, error) {
	var o orders
	data, err := os.ReadFile(ordersFile)
	if err := errors.Join(err, json.Unmarshal(data, &o)); err != nil {
		return nil, err
	}
	opts := Options{AS: nodeAS, RouterID: o.RouterID, Peers: o.Peers, RestartTime: o.RestartTime, ListenPort: o.ListenPort, Log: slog.Default(), Changed: changed}
	if s == nil {
		s, err = New(opts)
	} else {
		err = s.Reconfigure(opts)
	}
	if err == nil {
		s.Peering(state.Observed{})
	}
	if err == nil && o.Routes != nil {
		if err := s.Announce(context.Background(), o.Routes); err != nil {
			fmt.Println(err)
		}
	}
	return s, err
}

// fabric is a node between FRR leaves.
type fabric struct {
	*lab.Lab
	t      *testing.T
	node   *lab.Host
	child  *lab.Process
	orders orders
	leaves int
}

func newFabric(t *testing.T) *fabric {
	t.Parallel()
	l := lab.New(t)
	return &fabric{Lab: l, t: t, node: l.Host("node"), orders: orders{RestartTime: 2 * time.Minute}}
}

type leafSpec struct {
	as       uint32
	overIPv6 bool
	onlyIPv4 bool   // The leaf does not take IPv6 routes.
	extra    string // More lines for its IPv4 family.
}

type leaf struct {
	*lab.Host
	f       *fabric
	frr     *lab.FRR
	monitor *lab.Process
	peer    config.Peer
	// The node's end of the link.
	device, node4, node6, neighbour string
}

// addLeaf leaves it to the test to give the node's end its addresses.
func (f *fabric) addLeaf(spec leafSpec) *leaf {
	f.leaves++
	name := fmt.Sprint("leaf", f.leaves)
	net4, net6 := fmt.Sprintf("198.18.%d.", f.leaves), fmt.Sprintf("2001:db8:%d::", f.leaves)
	l := &leaf{Host: f.Host(name), f: f, device: "to-" + name, node4: net4 + "2", node6: net6 + "2"}
	l.peer, l.neighbour = testPeer(name, net4+"1", spec.as), l.node4
	if spec.overIPv6 {
		l.peer, l.neighbour = testPeer(name, net6+"1", spec.as), l.node6
	}
	lab.Link(f.node, l.device, l.Host, "eth0")
	l.AddAddress("eth0", net4+"1/24", net6+"1/64")
	l.EnableForwarding()
	conf := fmt.Sprintf(`router bgp %d
 bgp router-id %s1
 no bgp ebgp-requires-policy
 no bgp network import-check
 neighbor %[3]s remote-as %d
 neighbor %[3]s passive
 address-family ipv4 unicast
%[5]s
 exit-address-family
`, spec.as, net4, l.neighbour, nodeAS, spec.extra)
	if !spec.onlyIPv4 {
		conf += fmt.Sprintf(" address-family ipv6 unicast\n  neighbor %s activate\n", l.neighbour)
	}
	l.frr = l.StartFRR(conf)
	l.monitor = l.Start("ip", "monitor", "route")
	f.orders.Peers = append(f.orders.Peers, l.peer)
	return l
}

func (f *fabric) addDualStackLeaf(spec leafSpec) *leaf {
	l := f.addLeaf(spec)
	f.node.AddAddress(l.device, l.node4+"/24", l.node6+"/64")
	return l
}

func ownRoutes(prefixes ...string) []Route {
	list := []Route{}
	for _, p := range prefixes {
		list = append(list, Route{Prefix: netip.MustParsePrefix(p)})
	}
	return list
}

// apply hands over the orders, and starts the speaker if it is not running.
func (f *fabric) apply() {
	f.t.Helper()
	data, err := json.Marshal(f.orders)
	self, errSelf := os.Executable()
	if err := errors.Join(err, errSelf); err != nil {
		f.t.Fatal(err)
	}
	f.node.WriteFile(ordersFile, string(data))
	if f.child != nil && f.child.Running() {
		f.child.Signal(syscall.SIGHUP)
		return
	}
	f.node.WriteFile(statusFile, "")
	f.child = f.node.Start("env", childVariable+"=1", self)
	f.waitStatus(f.orders.Peers[0].Name, "the speaker to start", func(PeerStatus) bool { return true })
}

func (f *fabric) announce(prefixes ...string) {
	f.t.Helper()
	f.orders.Routes = ownRoutes(prefixes...)
	f.apply()
}

func (f *fabric) waitStatus(peer, what string, ok func(PeerStatus) bool) {
	f.t.Helper()
	f.Eventually(what, func() error {
		var peers []PeerStatus
		if err := json.Unmarshal([]byte(f.node.ReadFile(statusFile)), &peers); err != nil {
			return err
		}
		for _, p := range peers {
			if p.Name == peer && ok(p) {
				return nil
			}
		}
		return fmt.Errorf("the status is %+v", peers)
	})
}

func (l *leaf) waitProblem(text string) {
	l.f.t.Helper()
	l.f.waitStatus(l.peer.Name, "the problem "+text, func(p PeerStatus) bool { return strings.Contains(p.Problem, text) })
}

func (l *leaf) ask(command string, reply any) {
	l.f.t.Helper()
	if err := json.Unmarshal([]byte(l.frr.Vtysh(command+" json")), reply); err != nil {
		l.f.t.Fatalf("%s: %v", command, err)
	}
}

// held maps each usable prefix from the node to its next hop, with " stale"
// added while the leaf keeps it only for a restart.
func (l *leaf) held() map[string]string {
	held := map[string]string{}
	for _, family := range []string{"ipv4", "ipv6"} {
		var table struct {
			Routes map[string][]struct {
				PeerID       string
				Valid, Stale bool
				Nexthops     []struct{ IP string }
			}
		}
		l.ask("show bgp "+family+" unicast", &table)
		for prefix, paths := range table.Routes {
			for _, p := range paths {
				if p.PeerID == l.neighbour && p.Valid {
					held[prefix] = p.Nexthops[0].IP + map[bool]string{true: " stale"}[p.Stale]
				}
			}
		}
	}
	return held
}

func (l *leaf) waitHeld(want map[string]string) {
	l.f.t.Helper()
	l.f.Eventually(l.Name+" to hold the routes", func() error {
		if diff := cmp.Diff(want, l.held()); diff != "" {
			return fmt.Errorf("-want +got:\n%s", diff)
		}
		return nil
	})
}

func (l *leaf) viaNode(suffix string, prefixes ...string) map[string]string {
	want := map[string]string{}
	for _, p := range prefixes {
		if want[p] = l.node4 + suffix; strings.Contains(p, ":") {
			want[p] = l.node6 + suffix
		}
	}
	return want
}

func (l *leaf) waitFresh(prefixes ...string) { l.f.t.Helper(); l.waitHeld(l.viaNode("", prefixes...)) }

func (l *leaf) waitStale(prefixes ...string) {
	l.f.t.Helper()
	l.waitHeld(l.viaNode(" stale", prefixes...))
}

// expectNeverDeleted checks the leaf's kernel, where a flap too short to poll shows.
func (l *leaf) expectNeverDeleted(prefixes ...string) {
	l.f.t.Helper()
	for _, p := range prefixes {
		addr := netip.MustParsePrefix(p).Addr().String() + " "
		l.monitor.WaitLog(addr)
		if log := l.monitor.Log(); strings.Contains(log, "Deleted "+addr) {
			l.f.t.Errorf("%s lost %s:\n%s", l.Name, p, log)
		}
	}
}

// sessions counts the times that the session has come up.
func (l *leaf) sessions() int {
	var neighbours map[string]struct{ ConnectionsEstablished int }
	l.ask("show bgp neighbors", &neighbours)
	return neighbours[l.neighbour].ConnectionsEstablished
}
