package speaker

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/speaker/bgp"
	"ovn-bgp-agent/pkg/task"
)

// The devices of a routeRig.
const (
	eth1 = iota + 1
	eth2
	ethCut
	brEx
	brExVLAN
	vrfBlue
	ethBlue
)

const workingFlags = unix.IFF_UP | unix.IFF_LOWER_UP | unix.IFF_RUNNING

// fakeKernel is a RouteTable in memory.
type fakeKernel struct {
	t      *testing.T
	routes map[netip.Prefix]state.LearnedRoutes
	taken  state.PrefixList
	dead   []state.RefusedHop
	drift  int64
	// refuses has the gateways that it does not take. failure is the error of every request.
	refuses map[netip.Addr]bool
	failure error
	// written lists the prefixes in the order in which they were written.
	written []netip.Prefix
}

func (k *fakeKernel) ReadLearned() (state.LearnedTable, error) {
	table := state.LearnedTable{Taken: k.taken, Dead: k.dead, Drift: k.drift}
	for to, via := range k.routes {
		via.To.Append(to)
		table.Routes = append(table.Routes, via)
	}
	return table, k.failure
}

func (k *fakeKernel) WriteLearned(writes []state.LearnedWrite) (result state.LearnedResult, err error) {
	if k.failure != nil {
		return result, k.failure
	}
	for _, w := range writes {
		for to := range w.Routes.To.All {
			if i := slices.IndexFunc(w.Routes.Hops, func(h state.Hop) bool { return k.refuses[h.Gateway] }); i >= 0 {
				result.Refused = append(result.Refused, state.RefusedHop{Hop: w.Routes.Hops[i], Family: familyOf(to), Cause: "no"})
				break
			}
			if _, exists := k.routes[to]; exists == (w.Op == state.Add) {
				k.t.Errorf("%s %s, which exists: %v", w.Op, to, exists)
			}
			k.routes[to] = state.LearnedRoutes{Hops: w.Routes.Hops, Source: w.Routes.Source}
			if w.Op == state.Remove {
				delete(k.routes, to)
			}
			k.written = append(k.written, to)
			result.Written++
		}
	}
	return result, nil
}

// routeRig is the way from the peers' paths to the kernel, without connections and goroutines.
type routeRig struct {
	*Embedded
	t         *testing.T
	kernel    *fakeKernel
	installer *installer
}

func newRouteRig(t *testing.T) *routeRig {
	s := &Embedded{
		log: slog.New(slog.DiscardHandler), wake: task.NewSignal(), wakeInstaller: task.NewSignal(), started: true,
		view:            hostView{devices: map[int]hostDevice{}, routes: newStaticRoutes()},
		providerBridges: []state.Device{"br-ex"},
	}
	for i, name := range []state.Device{"eth1", "eth2", "cut", "br-ex", "br-ex.7", "blue", "eth3"} {
		s.view.devices[i+1] = hostDevice{Device: nlsock.Device{Index: i + 1, Name: name, Flags: workingFlags}}
	}
	r := &routeRig{Embedded: s, t: t, kernel: &fakeKernel{t: t, routes: map[netip.Prefix]state.LearnedRoutes{}}}
	r.installer = newInstaller(s, r.kernel)
	t.Cleanup(r.installer.stopSweep)

	r.setCarrier(ethCut, false)
	r.editDevice(brExVLAN, func(d *hostDevice) { d.parent = brEx })
	r.editDevice(vrfBlue, func(d *hostDevice) { d.VRFTable = 10 })
	r.editDevice(ethBlue, func(d *hostDevice) { d.Master = vrfBlue })
	for _, device := range []int{eth1, eth2, ethCut, brEx, brExVLAN, ethBlue} {
		r.addRoute(fmt.Sprintf("10.%d.0.0/16", device), unix.RTN_UNICAST, device, "")
		r.addRoute(fmt.Sprintf("10.%d.0.2/32", device), unix.RTN_LOCAL, device, "")
		r.addRoute(fmt.Sprintf("10.%d.255.255/32", device), unix.RTN_BROADCAST, device, "")
		r.addRoute(fmt.Sprintf("fd0%d::/64", device), unix.RTN_UNICAST, device, "")
		r.addRoute(fmt.Sprintf("fd0%d::2/128", device), unix.RTN_LOCAL, device, "")
	}
	return r
}

func (r *routeRig) editDevice(index int, edit func(*hostDevice)) {
	d := r.view.devices[index]
	edit(&d)
	r.view.devices[index] = d
	r.hostChanged()
}

func (r *routeRig) setCarrier(index int, on bool) {
	r.editDevice(index, func(d *hostDevice) { d.Flags = map[bool]uint32{true: workingFlags, false: unix.IFF_UP}[on] })
}

func (r *routeRig) addRoute(to string, kind uint8, device int, gateway string) {
	via, _ := netip.ParseAddr(gateway)
	r.view.routes.add(nlsock.Route{
		Table: r.view.tableOf(device), To: netip.MustParsePrefix(to), Type: kind, Hops: []nlsock.Hop{{Device: device, Gateway: via}},
	})
	r.hostChanged()
}

// addPeer adds a peer at 10.DEVICE.0.1, or a multihop one if device is zero.
func (r *routeRig) addPeer(device int) *session {
	ends := endpoints{onLink: device != 0, linkIndex: device, device: r.view.devices[device].Name}
	ends.remote = netip.MustParseAddrPort(fmt.Sprintf("10.%d.0.1:179", device))
	sess := &session{locations: []location{{endpoints: ends}}}
	sess.nextHops.setLink(ends)
	r.sessions = append(r.sessions, sess)
	return sess
}

// offerPath gives a peer a path. via is a next hop, which a link-local one may follow.
func offerPath(sess *session, to, via string, asPathLength int) {
	prefix := netip.MustParsePrefix(to)
	global, linkLocal, _ := strings.Cut(via, " ")
	route := bgp.Route{Prefix: prefix, ASPathLength: asPathLength}
	route.NextHop, _ = netip.ParseAddr(global)
	route.LinkLocal, _ = netip.ParseAddr(linkLocal)
	sess.importRoute(sess.conn, prefix, pathOf(route, sess.peer, sess.locations[0]))
}

// settle runs the installer until it has nothing to do but wait.
func (r *routeRig) settle() {
	for {
		r.installer.restUntil = time.Time{}
		_, idle := r.installer.step(time.Time{}.Add(time.Hour))
		if r.kernel.failure != nil || idle && !r.nextHopsStale {
			return
		}
	}
}

// table describes the kernel's routes, as in "0.0.0.0/0 [10.1.0.1 dev eth1]".
func (r *routeRig) table() string {
	r.settle()
	var lines []string
	for _, to := range slices.SortedFunc(maps.Keys(r.kernel.routes), netip.Prefix.Compare) {
		lines = append(lines, fmt.Sprint(to, " ", r.kernel.routes[to].Hops))
	}
	return strings.Join(lines, "; ")
}

func (r *routeRig) expect(when, want string) {
	r.t.Helper()
	if got := r.table(); got != want {
		r.t.Errorf("%s: the kernel has %q, want %q", when, got, want)
	}
}

func (r *routeRig) expectProblem(sess *session, want string) {
	r.t.Helper()
	r.settle()
	if got := sess.importProblem(); !strings.Contains(got, want) || (got == "") != (want == "") {
		r.t.Errorf("the problem is %q, want %q", got, want)
	}
}

func nthPrefix(i int) string {
	return state.HostPrefix(netip.AddrFrom4([4]byte{100, byte(i >> 16), byte(i >> 8), byte(i)})).String()
}

func TestRecursiveNextHopFollowsTheConnectedPeers(t *testing.T) {
	r := newRouteRig(t)
	a, b, distant := r.addPeer(eth1), r.addPeer(eth2), r.addPeer(0)
	offerPath(distant, "198.51.100.0/24", "198.51.100.1", 0)
	r.expect("with no route to the next hop but its own", "")
	r.expectProblem(distant, "its routes through 198.51.100.1 are not used: there is no route")

	const viaA, viaB = "10.1.0.1 dev eth1", "10.2.0.1 dev eth2"
	expect := func(when, want string) {
		t.Helper()
		r.settle()
		if got := fmt.Sprint(r.kernel.routes[netip.MustParsePrefix("198.51.100.0/24")].Hops); got != "["+want+"]" {
			t.Errorf("%s: the hops are %s, want %s", when, got, want)
		}
	}
	offerPath(a, "0.0.0.0/0", "10.1.0.1", 1)
	offerPath(b, "0.0.0.0/0", "10.2.0.1", 1)
	expect("with two leaves", viaA+" "+viaB)
	r.expectProblem(distant, "")
	r.setCarrier(eth1, false)
	expect("with one that works", viaB)
	r.setCarrier(eth1, true)
	r.addRoute("198.0.0.0/8", unix.RTN_UNICAST, eth2, "10.2.0.9")
	expect("with a static route behind the learned one", "10.2.0.9 dev eth2")
	r.setCarrier(eth2, false)
	expect("when the static route has no carrier", viaA)
	r.setCarrier(eth2, true)
	offerPath(a, "198.51.100.1/32", "10.1.0.1", 1)
	expect("with a longer learned prefix", viaA)
	r.sessions = r.sessions[1:]
	r.removeSession(a)
	expect("without that peer", "10.2.0.9 dev eth2")
	r.addRoute("198.51.0.0/16", unix.RTN_BLACKHOLE, eth1, "")
	expect("with a blackhole", "")
}

func TestChoiceAcrossRestarts(t *testing.T) {
	r, now := newRouteRig(t), time.Now()
	minute := bgp.PerFamily[time.Duration]{V4: time.Minute, V6: time.Minute}
	a, b := r.addPeer(eth1), r.addPeer(eth2)
	a.ribIn.markStale(now, minute)
	b.ribIn.markStale(now, minute)
	hop := func(gateway string, device state.Device) state.Hop {
		return state.Hop{Gateway: netip.MustParseAddr(gateway), Device: device}
	}
	to := state.IPv4.Default()
	r.kernel.routes[to] = state.LearnedRoutes{Hops: []state.Hop{hop("10.1.0.1", "eth1"), hop("10.2.0.1", "eth2")}}
	const viaA, viaB, viaBoth = "0.0.0.0/0 [10.1.0.1 dev eth1]", "0.0.0.0/0 [10.2.0.1 dev eth2]", "0.0.0.0/0 [10.1.0.1 dev eth1 10.2.0.1 dev eth2]"

	r.expect("at the start", viaBoth)
	a.ribIn.dropStale(netip.IPv6Unspecified())
	r.expect("after the other family's end-of-RIB", viaBoth)
	if len(r.kernel.written) > 0 {
		t.Errorf("taking over has written %v", r.kernel.written)
	}
	r.setCarrier(eth2, false)
	r.expect("while an inherited hop has no carrier", viaA)
	r.setCarrier(eth2, true)
	r.expect("when it is back", viaBoth)
	a.ribIn.dropStale(to.Addr())
	r.expect("after the first peer's end-of-RIB", viaB)
	r.inheritDeadline = now.Add(time.Minute)
	r.expireInherited(now)
	r.expect("while the second is awaited", viaB)
	r.expireInherited(now.Add(2 * time.Minute))
	r.expect("after the wait for the second", "")
	b.ribIn.expireStale(now.Add(2 * time.Minute))

	offerPath(a, "0.0.0.0/0", "10.1.0.1", 1)
	offerPath(b, "0.0.0.0/0", "10.2.0.1", 1)
	r.expect("with equal paths", viaBoth)
	offerPath(a, "0.0.0.0/0", "10.1.0.1", 2)
	r.expect("with a longer path", viaB)
	a.ribIn.add(to, path{nextHop{addr: netip.MustParseAddr("10.1.0.1"), family: state.IPv4}, 200, 2})
	r.expect("with a preferred path", viaA)

	a.ribIn.markStale(now, minute)
	a.ribIn.markStale(now.Add(time.Minute), minute)
	a.ribIn.expireStale(now.Add(time.Minute))
	r.expect("while the peer restarts", viaA)
	r.setCarrier(eth1, false)
	r.expect("while its stale path has no carrier", viaB)
	r.setCarrier(eth1, true)
	a.ribIn.expireStale(now.Add(time.Minute + time.Second))
	r.expect("after its restart time", viaB)
	b.ribIn.markStale(now, noStaleTime)
	r.expect("after a notification", "")
}

// Whatever the peers have sent, and in whatever steps, the kernel ends up with the routes of a speaker that
// hears it all at once. Some steps change more routes than a dirtySet lists, and interrupt a sweep.
func TestChoiceFollowsUpdates(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	r := newRouteRig(t)
	for _, device := range []int{eth1, eth2, 0} {
		r.addPeer(device)
	}
	prefixes := []string{"0.0.0.0/0", "198.51.100.0/24", "198.51.100.1/32", "::/0", "2001:db8::/32", nthPrefix(7)}
	nextHops := []string{"10.1.0.1", "10.2.0.1", "10.1.0.2", "198.51.100.1", "fd01::1", "fe80::1", "2001:db8::1"}
	for step := range 1500 {
		sess := r.sessions[random.IntN(len(r.sessions))]
		via := nextHops[random.IntN(len(nextHops))]
		switch n := random.IntN(200); {
		case n == 0:
			for i := range maxDirty + 100 {
				offerPath(sess, nthPrefix(i), nextHops[i%2], 1)
			}
		case n < 20:
			sess.ribIn.markStale(now, bgp.PerFamily[time.Duration]{V4: time.Minute, V6: time.Duration(n%2) * time.Minute})
		case n < 40:
			sess.ribIn.dropStale(bgp.Families[n%2])
		case n < 55:
			r.setCarrier(eth1+n%2, random.IntN(3) > 0)
		case n < 90:
			sess.ribIn.withdraw(netip.MustParsePrefix(prefixes[random.IntN(len(prefixes))]))
		default:
			offerPath(sess, prefixes[random.IntN(len(prefixes))], via, random.IntN(2))
		}
		r.installer.restUntil = time.Time{}
		r.installer.step(now)
		if random.IntN(8) > 0 {
			continue
		}

		atOnce := newRouteRig(t)
		atOnce.view = r.view
		for _, sess := range r.sessions {
			twin := atOnce.addPeer(sess.nextHops.link.linkIndex)
			for _, table := range sess.ribIn.tables() {
				for to, p := range table.paths.all {
					twin.ribIn.add(to, p.Value())
				}
			}
		}
		r.settle()
		atOnce.settle()
		same := func(a, b state.LearnedRoutes) bool { return slices.Equal(a.Hops, b.Hops) }
		if !maps.EqualFunc(r.kernel.routes, atOnce.kernel.routes, same) {
			t.Fatalf("step %d: the kernel has %.500s, want %.500s", step, r.table(), atOnce.table())
		}
	}
}

func TestTheNodesOwnWaysAreInstalledFirst(t *testing.T) {
	r := newRouteRig(t)
	leaf := r.addPeer(eth1)
	r.SetServers([]netip.Addr{netip.MustParseAddr("192.0.2.7")})
	for i := range 3 * maxDirty {
		offerPath(leaf, nthPrefix(i), "10.1.0.1", 1)
	}
	offerPath(leaf, "192.0.2.0/24", "10.1.0.1", 1)
	offerPath(leaf, "::/0", "fd01::1", 1)
	r.settle()
	if got := fmt.Sprint(r.kernel.written[:2], len(r.kernel.written)); got != fmt.Sprint("[::/0 192.0.2.0/24] ", 3*maxDirty+2) {
		t.Errorf("the first writes and their total are %s", got)
	}

	offerPath(leaf, nthPrefix(5), "10.1.0.3", 1)
	r.installer.writeBatch()
	if got := r.kernel.written[3*maxDirty+2:]; len(got) != 1 || r.installer.writeBatch() {
		t.Errorf("one changed route took more than one batch, or the writes %v", got)
	}
}

func TestRoutesAreRepaired(t *testing.T) {
	r := newRouteRig(t)
	leaf := r.addPeer(eth1)
	offerPath(leaf, "0.0.0.0/0", "10.1.0.1", 1)
	const want = "0.0.0.0/0 [10.1.0.1 dev eth1]"
	r.expect("at first", want)
	drift := func() {
		r.kernel.drift++
		r.observeForRoutes(state.Observed{LearnedDrift: r.kernel.drift})
	}
	expectFaults := func(want string) {
		t.Helper()
		r.settle()
		if got := fmt.Sprint(r.Installation().Faults); got != want {
			t.Errorf("the faults are %s, want %s", got, want)
		}
	}

	r.kernel.routes = map[netip.Prefix]state.LearnedRoutes{state.IPv6.Default(): {}}
	drift()
	r.expect("after drift", want)

	r.kernel.failure = errors.New("the helper ended")
	offerPath(leaf, "0.0.0.0/0", "10.1.0.3", 1)
	expectFaults("[{learned routes the helper ended false false}]")
	r.kernel.failure = nil
	r.expect("with a new helper", "0.0.0.0/0 [10.1.0.3 dev eth1]")

	r.kernel.taken.Append(netip.MustParsePrefix("192.0.2.0/24"))
	drift()
	expectFaults("[]")
	offerPath(leaf, "192.0.2.0/24", "10.1.0.1", 1)
	expectFaults("[{learned route 192.0.2.0/24 another route to it has the metric 1790 true false}]")
	r.kernel.taken = nil
	drift()
	expectFaults("[]")
	r.expect("without the other route", "0.0.0.0/0 [10.1.0.3 dev eth1]; 192.0.2.0/24 [10.1.0.1 dev eth1]")
}

func TestAPeersRoutesAreLimited(t *testing.T) {
	r := newRouteRig(t)
	leaf := r.addPeer(eth1)
	leaf.conn = &connection{Conn: &bgp.Conn{Peer: bgp.Peer{RouteRefresh: true}}, wakeSender: task.NewSignal()}
	// Only the number of the paths counts, so one table serves twice.
	offerPath(leaf, nthPrefix(0), "10.1.0.1", 1)
	table := &leaf.ribIn.current.V4
	p, _ := table.paths.get(netip.MustParsePrefix(nthPrefix(0)))
	for i := range uint64(maxRoutes/2 - 1) {
		table.paths.v4[i<<8|32] = p
	}
	leaf.ribIn.stale.V6 = *table

	offerPath(leaf, nthPrefix(0), "10.1.0.3", 1)
	leaf.ribIn.stale.V6 = *table
	r.expectImported(leaf, maxRoutes, "")
	offerPath(leaf, "192.0.2.0/24", "10.1.0.1", 1)
	r.expectImported(leaf, maxRoutes, "it has sent more than 2000000 routes")
	offerPath(leaf, "::/0", "fd01::1", 1)
	r.expectImported(leaf, maxRoutes+1, "it has sent more than 2000000 routes")

	leaf.ribIn.stale.V6 = pathTable{}
	r.expectImported(leaf, maxRoutes/2+1, "")
	if !leaf.conn.pending.requestRefresh {
		t.Error("the peer is not asked for the routes that were refused")
	}
}

// expectImported checks a peer's number of routes and its problem, without installing the routes.
func (r *routeRig) expectImported(sess *session, count int, problem string) {
	r.t.Helper()
	sess.reviewRouteLimit()
	got := sess.importProblem()
	if sess.ribIn.count() != count || !strings.HasPrefix(got, problem) || (got == "") != (problem == "") {
		r.t.Errorf("%d routes and the problem %q, want %d and %q", sess.ribIn.count(), got, count, problem)
	}
}
