package report

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/status"
)

// The objects that lead to vmIP.
var (
	vmRule         = state.Rule{To: vmPrefix.Prefix, Table: 200}
	vmRoute        = state.Route{Table: 200, To: vmPrefix.Prefix, Device: "br-ex"}
	vmNeighbour    = state.Neighbour{Device: "br-ex", IP: vmIP, MAC: state.MAC{2}}
	vmFlow         = state.Flow{Bridge: "br-ex", Family: state.FamilyOf(vmIP), InPort: 1}
	vmAnnouncement = state.Announcement{
		Prefix: vmPrefix.Prefix, By: state.ByAddress, Device: "bgp-nic", Path: state.Path{Bridge: "br-ex"},
	}
)

// wireVM exposes vmIP, among objects that have nothing to do with it.
func wireVM(f *fixture) {
	f.expose("192.0.2.10/32", 0, "vm")
	other := netip.MustParsePrefix("192.0.2.99/32")
	f.out.Wired.State = state.State{
		Rules: []state.Rule{{To: other, Table: 200}, vmRule, {To: vmPrefix.Prefix, Table: 201}},
		Routes: []state.Route{
			{Table: 200, To: netip.MustParsePrefix("0.0.0.0/0"), Device: "br-ex"},
			vmRoute,
			{Table: 200, To: netip.MustParsePrefix("192.0.2.0/24"), Device: "br-ex"},
		},
		Neighbours:    []state.Neighbour{{Device: "br-ex", IP: other.Addr()}, vmNeighbour},
		Flows:         []state.Flow{{Bridge: "br-other", Family: vmFlow.Family}, vmFlow},
		Announcements: []state.Announcement{vmAnnouncement},
	}
}

// stepsOf describes the steps of some layers, or else of all.
func stepsOf(x status.Explanation, layers ...status.Layer) []string {
	var lines []string
	for _, s := range x.Steps {
		if len(layers) > 0 && !slices.Contains(layers, s.Layer) {
			continue
		}
		line := map[bool]string{true: "yes ", false: "no "}[s.OK] + s.Object
		if s.Detail != "" {
			line += ": " + s.Detail
		}
		lines = append(lines, line)
	}
	return lines
}

func TestExplainFollowsAnAddressToThePeers(t *testing.T) {
	f := newFixture()
	wireVM(f)
	x := f.node().Explain(t.Context(), f.out, vmIP)
	expectEqual(t, "steps", []string{
		"yes Port vm: exposed as port: it is bound here",
		"yes " + vmRule.String(),
		"yes " + vmRoute.String(),
		"yes " + vmNeighbour.String(),
		"yes " + vmAnnouncement.Address().String(),
		"yes " + vmFlow.String(),
		"yes peer leaf: it was sent 192.0.2.10/32",
	}, stepsOf(x))
	expectEqual(t, "questions to the database", 0, f.sources.inquiries)
}

func TestVerdictOnAnExposedAddress(t *testing.T) {
	unsent := func(f *fixture) { f.host.trace.Peers[0].Sent = false }
	for name, tt := range map[string]struct {
		change func(*fixture)
		cause  string // It is empty for an address that is announced.
		step   string
	}{
		"one of two peers is enough": {
			change: func(f *fixture) {
				f.host.trace.Peers = append(f.host.trace.Peers, state.PeerTrace{Name: "spare", State: "idle"})
			},
			step: "no peer spare: the session is idle",
		},
		"an aggregate is sent in its place": {
			change: func(f *fixture) { f.host.trace.Peers[0].Aggregate = netip.MustParsePrefix("192.0.2.0/24") },
			step:   "yes peer leaf: it was sent the aggregate 192.0.2.0/24, which covers 192.0.2.10/32",
		},
		"the node forwards nothing": {
			change: func(f *fixture) {
				f.host.health.Prerequisites.Findings = []state.Finding{
					{Subject: "forwarding", Level: state.Failure, Cause: state.CauseForwardingOff, Detail: "it is off"},
				}
			},
			step: "no the whole node: forwarding: it is off",
		},
		"held back": {
			change: func(f *fixture) {
				unsent(f)
				f.out.Applied.Held = map[state.VPNPrefix]string{vmPrefix: "its route failed"}
			},
			cause: "its route failed",
			step:  "no " + vmAnnouncement.Address().String() + ": it is held back",
		},
		"drained": {
			change: func(f *fixture) {
				unsent(f)
				f.out.Wired.State.Drained = true
			},
			cause: drainedReason,
			step:  "no peer leaf: it was not sent 192.0.2.10/32",
		},
		"filtered": {
			change: func(f *fixture) {
				unsent(f)
				f.host.trace.Stage = state.Filtered
			},
			cause: "it is in FRR's RIB, but no peer is sent it; check the export filter",
			step:  "no peer leaf: it was not sent 192.0.2.10/32",
		},
		"on its way": {
			change: unsent,
			cause:  "no peer has been sent it yet",
			step:   "no peer leaf: it was not sent 192.0.2.10/32",
		},
		"the host cannot be asked": {
			change: func(f *fixture) { f.host.traceErr = errAway },
			cause:  "it is away",
			step:   "no FRR: it is away",
		},
		"a fault of one object": {
			change: func(f *fixture) { f.out.Faults = []state.Fault{{Object: vmRule.String(), Cause: "refused"}} },
			step:   "no " + vmRule.String() + ": refused",
		},
		"a fault of all flows": {
			change: func(f *fixture) { f.out.Faults = []state.Fault{{Object: "flows of br-ex", Cause: "no switch"}} },
			step:   "no " + vmFlow.String() + ": no switch",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture()
			wireVM(f)
			tt.change(f)

			x := f.node().Explain(t.Context(), f.out, vmIP)
			expectEqual(t, "cause", tt.cause, x.Cause)
			expectEqual(t, "announced", tt.cause == "", x.Announced)
			if !slices.Contains(stepsOf(x), tt.step) {
				t.Errorf("the steps %q lack %q", stepsOf(x), tt.step)
			}
		})
	}
}

func TestVerdictOnAnAddressThatIsNotExposed(t *testing.T) {
	const unknown = "no row of OVN_Northbound that the agent reads holds this address"
	withRow := func(f *fixture, why string) { f.driver.rows = []intent.Origin{{Table: "Port", Row: "vm", Why: why}} }
	for name, tt := range map[string]struct {
		change func(*fixture)
		cause  string
		steps  []string
	}{
		"unknown": {change: func(*fixture) {}, cause: unknown},
		"a default route does not count": {
			change: func(f *fixture) {
				f.expose("0.0.0.0/0", 0, "default")
				f.driver.rows = nil
			},
			cause: unknown,
		},
		"on another chassis": {
			change: func(f *fixture) { withRow(f, "not exposed: it is bound elsewhere") },
			cause:  "it is bound elsewhere",
			steps:  []string{"no Port vm: not exposed: it is bound elsewhere"},
		},
		"old rows are not trusted": {
			change: func(f *fixture) {
				withRow(f, "not exposed: it is bound elsewhere")
				f.out.View.Incomplete = errAway
			},
			cause: "it is away",
			steps: []string{"no Port vm: not exposed: it is bound elsewhere"},
		},
		"the database cannot be asked": {
			change: func(f *fixture) { f.sources.inquiryErr = errAway },
			cause:  "it is in none of this node's rows, and OVN_Northbound cannot be asked about the others: it is away",
		},
		"refused": {
			change: func(f *fixture) {
				withRow(f, "exposed as port: its network is exposed")
				f.refuse("192.0.2.0/24", intent.Denied, "it is denied")
				f.refuse("192.0.2.10/32", intent.OwnPath, "it is the node's")
				f.refuse("203.0.113.0/24", intent.Denied, "it is denied")
			},
			cause: "192.0.2.10/32 is refused: it is the node's",
			steps: []string{
				"no Port vm: wanted as port: its network is exposed",
				"no port 192.0.2.0/24 of vm: it is denied",
				"no port 192.0.2.10/32 of vm: it is the node's",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture()
			tt.change(f)

			x := f.node().Explain(t.Context(), f.out, vmIP)
			expectEqual(t, "announced", false, x.Announced)
			expectEqual(t, "cause", tt.cause, x.Cause)
			expectEqual(t, "steps", tt.steps, stepsOf(x))
		})
	}
}

func TestExplainTheFastPath(t *testing.T) {
	entry := state.FastEntry{Prefix: vmPrefix.Prefix, Device: "br-ex", MAC: state.MAC{2}}
	for want, tt := range map[string]struct {
		active bool
		match  *state.FastMatch
	}{
		"no programs: the kernel forwards: a firewall":                        {false, nil},
		"no entry: there is none, so the kernel forwards":                     {true, nil},
		"no entry 192.0.2.10/32: it leaves packets to the kernel, as overlap": {true, &state.FastMatch{FastEntry: entry, PassReason: "overlap"}},
		"yes entry 192.0.2.10/32 dev br-ex lladdr 02:00:00:00:00:00":          {true, &state.FastMatch{FastEntry: entry}},
	} {
		f := newFixture()
		wireVM(f)
		f.out.Config.Dataplane.Mode = state.ModeAuto
		f.host.health.FastPath = state.FastPathStatus{Active: tt.active, Reason: "a firewall"}
		f.host.trace.FastPath = tt.match

		x := f.node().Explain(t.Context(), f.out, vmIP)
		expectEqual(t, "steps", []string{want}, stepsOf(x, status.LayerFastPath))
		expectEqual(t, "announced", true, x.Announced)
	}
}

func TestExplainTheFlowCache(t *testing.T) {
	ownTapAndBadUplink := []string{"yes tap tap1", "no uplink eth2: it has a filter"}
	for name, tt := range map[string]struct {
		change func(*fixture)
		want   []string
	}{
		"a port": {func(*fixture) {}, ownTapAndBadUplink},
		"a floating IP": {func(f *fixture) {
			f.out.Wired.Exposed[0].Kind = intent.KindFloatingIP
			f.out.Wired.Exposed[0].Origin.Row = "nat"
			f.driver.resource = intent.Resource{Kind: "port", ID: "vm"}
			f.driver.addresses = []netip.Addr{vmIP}
		}, ownTapAndBadUplink},
		"no tap": {
			func(f *fixture) { f.host.trace.Taps = nil },
			[]string{"yes programs: the address has no tap of its own here; status lists those that are left out"},
		},
		"a path is left out": {
			func(f *fixture) {
				f.host.health.FlowCache.Paths = []state.CachedPath{{Kind: state.PathLocal}, {Kind: state.PathRouted, LeftOut: "a shaper"}}
			},
			append([]string{"no flows that the host routes: a shaper"}, ownTapAndBadUplink...),
		},
		"down": {
			func(f *fixture) { f.host.health.FlowCache = &state.FlowCacheStatus{Reason: "an old kernel"} },
			[]string{"no programs: an old kernel"},
		},
	} {
		f := newFixture()
		wireVM(f)
		f.host.trace.Taps = map[string]state.Device{"vm": "tap1", "other": "tap2"}
		f.host.health.FlowCache = &state.FlowCacheStatus{Active: true, Devices: []state.CachedDevice{
			{Device: "tap1", Role: state.RoleTap},
			{Device: "tap2", Role: state.RoleTap, LeftOut: "it has a filter"},
			{Device: "eth1", Role: state.RoleUplink},
			{Device: "eth2", Role: state.RoleUplink, LeftOut: "it has a filter"},
		}}
		tt.change(f)
		expectEqual(t, name, tt.want, stepsOf(f.node().Explain(t.Context(), f.out, vmIP), status.LayerFlowCache))
	}
}

func TestExplainRateLimits(t *testing.T) {
	const minimum = "no minimum of 500 kbit/s: it cannot be kept: OVN reserves it in a queue on a NIC of the " +
		"provider bridge, and routed traffic does not leave by one"
	for limit, faults := range map[string][]state.Fault{
		"yes limit of 2000 kbit/s: a meter on the provider bridge keeps it": nil,
		"no limit of 2000 kbit/s: not supported":                            {{Object: "meters of br-ex", Cause: "not supported"}},
	} {
		f := newFixture()
		f.expose("192.0.2.10/32", 0, "vm")
		f.out.Faults = faults
		f.out.View.Intent.RateLimits = []intent.RateLimit{
			{Rates: intent.Rates{Max: 1000}},
			{IPs: []netip.Addr{vmIP}, Rates: intent.Rates{Max: 2_000_000, Min: 500_000}},
		}
		x := f.node().Explain(t.Context(), f.out, vmIP)
		expectEqual(t, "steps", []string{limit, minimum}, stepsOf(x, status.LayerOVS))
	}
}

func TestAnAddressInSeveralVNIs(t *testing.T) {
	f := newFixture()
	f.expose("192.0.2.0/24", 8, "blue")
	f.expose("192.0.2.10/32", 7, "red")
	f.expose("192.0.2.0/24", 7, "red-subnet")
	f.driver.resource = intent.Resource{Kind: "port", ID: "blue"}
	f.driver.addresses = []netip.Addr{vmIP}
	summarise := func(x status.Explanation) (lines []string) {
		for _, inVNI := range x.InEachVNI() {
			line := fmt.Sprint(inVNI.VNI, " ", inVNI.Prefix)
			for _, step := range inVNI.Steps {
				if step.Layer == status.LayerOVN {
					line += " " + step.Neutron.ID
				}
			}
			lines = append(lines, line)
		}
		return lines
	}

	address := f.node().Explain(t.Context(), f.out, vmIP)
	expectEqual(t, "the address", []string{"7 192.0.2.10/32 red red-subnet", "8 192.0.2.0/24 blue"}, summarise(address))
	port := f.node().ExplainResource(t.Context(), f.out, "blue")
	expectEqual(t, "one tenant's port", []string{"8 192.0.2.0/24 blue"}, summarise(port.Addresses[0]))
}

func TestExplainResource(t *testing.T) {
	const (
		id      = "0b8f3c52-6f0e-4d1a-9d35-7c1e2a4b9f60"
		compact = "0b8f3c526f0e4d1a9d357c1e2a4b9f60"
		unknown = "no row of OVN_Northbound that the agent reads has this ID"
	)
	withPort := func(f *fixture, id string, addresses ...netip.Addr) {
		f.driver.resource = intent.Resource{Kind: "port", ID: id}
		f.driver.addresses = addresses
	}
	for name, tt := range map[string]struct {
		change    func(*fixture)
		id, cause string
		addresses int
	}{
		"found":                {func(f *fixture) { withPort(f, id, vmIP, vmIP.Next()) }, id, "", 2},
		"spelt without dashes": {func(f *fixture) { withPort(f, compact, vmIP) }, compact, "", 1},
		"without an address":   {func(f *fixture) { withPort(f, id) }, id, "it has no address in use", 0},
		"unknown":              {func(*fixture) {}, id, unknown, 0},
		"unknown to a Southbound driver": {
			func(f *fixture) { f.out.Config.Driver = config.DriverSB },
			id, unknown + "; it holds no ID of a floating IP, so ask for the address", 0,
		},
		"the database is away": {
			func(f *fixture) { f.sources.inquiryErr = errAway },
			id, "it is in none of this node's rows, and OVN_Northbound cannot be asked about the others: it is away", 0,
		},
		"found although the database is away": {func(f *fixture) {
			withPort(f, id, vmIP)
			f.sources.inquiryErr = errAway
		}, id, "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture()
			tt.change(f)
			x := f.node().ExplainResource(t.Context(), f.out, id)
			expectEqual(t, "ID", tt.id, x.ID)
			expectEqual(t, "cause", tt.cause, x.Cause)
			expectEqual(t, "addresses", tt.addresses, len(x.Addresses))
		})
	}
}
