package frr

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file works out which stage an announced prefix has reached: whether it is in the RIB of its
// VRF, whether there is a peer to send it to, and whether it has passed a peer's export filter.
// traceleak.go and traceevpn.go ask bgpd for the facts.

// familySummary has the peers of one address family, by name, from "show bgp summary json".
type familySummary struct {
	Peers map[string]struct {
		State string `json:"state"`
	} `json:"peers"`
}

// routeTable is a JSON object whose keys are prefixes.
type routeTable map[netip.Prefix]json.RawMessage

// safePeerName matches an address or the name of an interface. Such a name is safe to put in a command.
var safePeerName = regexp.MustCompile(`^[\w.:%-]+$`)

// canAskAbout reports whether bgpd can be asked which routes it has sent to a peer.
func canAskAbout(peer state.FRRPeer) bool {
	return peer.State == "Established" && safePeerName.MatchString(peer.Name)
}

// Trace asks FRR now which stage one announced prefix has reached, and which peers were sent it. With
// EVPN, a prefix without a VNI is looked for in all VNIs.
func (k *Keeper) Trace(ctx context.Context, p state.VPNPrefix) (state.FRRStage, []state.PeerTrace, error) {
	want := k.currentWant()
	if !want.usesFRR() {
		return "", nil, nil
	}
	// A daemon that hangs would only make the caller wait.
	if err := k.unreachableError(); err != nil {
		return "", nil, err
	}
	prefixes := []state.VPNPrefix{p}
	if want.EVPN.claimed {
		prefixes = nil
		for announced := range want.Announced {
			if announced.Prefix == p.Prefix && (p.VNI == 0 || announced.VNI == p.VNI) {
				prefixes = append(prefixes, announced)
			}
		}
	}

	t, err := want.trace(ctx, prefixes, k.knownAggregates())
	if err != nil {
		return "", nil, err
	}
	var traces []state.PeerTrace
	for _, peer := range t.sortedPeers() {
		traces = append(traces, state.PeerTrace{
			Name:      peer.Name,
			State:     strings.ToLower(peer.State),
			Sent:      peer.Sent > 0,
			Aggregate: t.aggregateSent[peer.Name],
		})
	}
	return leastAdvanced(t.stages), traces, nil
}

// leastAdvanced returns the earliest of the stages, or "" if there are none.
func leastAdvanced(stages map[state.VPNPrefix]state.FRRStage) state.FRRStage {
	reached := slices.Collect(maps.Values(stages))
	for _, stage := range []state.FRRStage{state.VNIDown, state.NotInRIB, state.NoPeer, state.Filtered, state.Sent} {
		if slices.Contains(reached, stage) {
			return stage
		}
	}
	return ""
}

// tracer collects what bgpd says of some announced prefixes.
type tracer struct {
	aggregates aggregates
	// inRIB reports whether the BGP instance that redistributes a prefix has it.
	inRIB func(state.VPNPrefix) bool

	stages map[state.VPNPrefix]state.FRRStage
	peers  map[string]state.FRRPeer
	// aggregateSent has, for each peer that was sent a prefix only inside an aggregate, one such aggregate.
	aggregateSent map[string]netip.Prefix
}

func newTracer(known aggregates) *tracer {
	return &tracer{
		aggregates:    known,
		stages:        map[state.VPNPrefix]state.FRRStage{},
		peers:         map[string]state.FRRPeer{},
		aggregateSent: map[string]netip.Prefix{},
	}
}

// sentTo asks bgpd what it has sent a peer. The result reports whether that includes a prefix.
type sentTo func(peer string) (isSent func(state.VPNPrefix) bool, err error)

// addFamily adds the peers of one BGP address family, and the stages of prefixes that leave in it.
func (t *tracer) addFamily(summary familySummary, prefixes []state.VPNPrefix, sentTo sentTo) error {
	// unsentStage is the stage of a prefix that is in the RIB, but was sent to no peer.
	unsentStage := state.NoPeer
	for name, session := range summary.Peers {
		peer := state.FRRPeer{Name: name, State: session.State, Sent: t.peers[name].Sent}
		if len(prefixes) > 0 && canAskAbout(peer) {
			unsentStage = state.Filtered
			isSent, err := sentTo(name)
			if err != nil {
				return err
			}
			peer.Sent += t.markSent(name, prefixes, isSent)
		}
		t.peers[name] = peer
	}

	for _, p := range prefixes {
		switch {
		case t.stages[p] == state.Sent:
		case t.inRIB(p):
			t.stages[p] = unsentStage
		default:
			t.stages[p] = state.NotInRIB
		}
	}
	return nil
}

// markSent marks the prefixes that a peer was sent, by themselves or inside an aggregate, and counts them.
func (t *tracer) markSent(peer string, prefixes []state.VPNPrefix, isSent func(state.VPNPrefix) bool) int {
	count := 0
	for _, p := range prefixes {
		if !isSent(p) {
			aggregate, found := t.aggregates.around(p, isSent)
			// A prefix that bgpd lacks does not keep the aggregate alive.
			if !found || !t.inRIB(p) {
				continue
			}
			t.aggregateSent[peer] = aggregate
		}
		t.stages[p] = state.Sent
		count++
	}
	return count
}

func (t *tracer) sortedPeers() []state.FRRPeer {
	var peers []state.FRRPeer
	for _, name := range slices.Sorted(maps.Keys(t.peers)) {
		peers = append(peers, t.peers[name])
	}
	return peers
}

// ribs reads the RIBs of BGP instances during one trace, each on first use.
type ribs struct {
	tables map[ribName]routeTable
	// err is the first failure to read one.
	err error
}

type ribName struct {
	vrf    state.Device
	family state.Family
}

// has reports whether the BGP instance of a VRF has a prefix.
func (r *ribs) has(ctx context.Context, vrf state.Device, prefix netip.Prefix) bool {
	name := ribName{vrf, state.FamilyOf(prefix.Addr())}
	if _, read := r.tables[name]; !read && r.err == nil {
		type rib struct {
			Routes routeTable `json:"routes"`
		}
		reply, err := show[rib](ctx, fmt.Sprintf("show bgp vrf %s %s unicast json", vrf, name.family))
		r.tables[name] = reply.Routes
		// bgpd refuses the command for a VRF that has no instance yet, and so no routes either.
		if !answered(err) {
			r.err = err
		}
	}
	return r.tables[name][prefix] != nil
}
