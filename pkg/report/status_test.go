package report

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/status"
)

func TestStagesAndReadiness(t *testing.T) {
	for name, tt := range map[string]struct {
		change       func(*fixture)
		stage        status.Stage
		notReady     []string
		notConverged bool
		stale        bool
		cause        state.Cause
	}{
		"all is well": {change: func(*fixture) {}, stage: status.Announced},
		"held back by the wiring": {
			change:   func(f *fixture) { f.out.Wired.Exposed[0].Held = "no bridge" },
			stage:    status.Held,
			notReady: []string{"192.0.2.10/32 is held: no bridge"}, notConverged: true,
		},
		"held back by the dataplane": {
			change:   func(f *fixture) { f.out.Applied.Held = map[state.VPNPrefix]string{vmPrefix: "no route"} },
			stage:    status.Held,
			notReady: []string{"192.0.2.10/32 is held: no route"}, notConverged: true,
		},
		"the lowest held prefix stands for all": {
			change: func(f *fixture) {
				f.expose("192.0.2.30/32", 0, "c").Held = "third"
				f.expose("192.0.2.20/32", 0, "b").Held = "second"
			},
			stage:    status.Announced,
			notReady: []string{"192.0.2.20/32 is held: second (and 1 more)"}, notConverged: true,
		},
		"FRR sends it to no peer": {
			change:   func(f *fixture) { f.host.health.FRR.Stages[vmPrefix] = state.NoPeer },
			stage:    status.NotAdvertised,
			notReady: []string{"192.0.2.10/32 is not advertised: FRR has no established session for its family"},
		},
		"drained": {
			change: func(f *fixture) { f.out.Wired.State.Drained = true },
			stage:  status.Drained, notReady: []string{drainedReason},
		},
		"draining": {
			change: func(f *fixture) { f.out.Draining = true },
			stage:  status.Announced, notReady: []string{drainedReason},
		},
		"a lost database": {
			change: func(f *fixture) { f.sources.databases[0].Connected = false },
			stage:  status.Announced, notReady: []string{"OVN_Northbound is not connected: connecting"}, stale: true, cause: state.CauseDatabaseLost,
		},
		"lost bindings": {
			change: func(f *fixture) {
				f.sources.bindings = &status.Bindings{Used: true, Database: status.Database{Name: "OVN_Southbound", Remote: "unix:sb", Error: "refused"}}
			},
			stage: status.Announced, stale: true, cause: state.CauseDatabaseLost,
			notReady: []string{"OVN_Southbound is not connected: refused; " + bindingsRemedy},
		},
		"bindings that were never read": {
			change: func(f *fixture) {
				f.sources.bindings = &status.Bindings{Database: status.Database{Name: "OVN_Southbound", Remote: "unix:sb"}}
			},
			stage: status.Announced,
		},
		"a short wait for rows": {
			change: func(f *fixture) { f.sources.databases[0].BehindSince = time.Now() },
			stage:  status.Announced,
		},
		"a long wait for rows": {
			change: func(f *fixture) { f.sources.databases[0].BehindSince = time.Now().Add(-6 * time.Second) },
			stage:  status.Announced, stale: true, cause: state.CauseDatabaseBehind,
			notReady: []string{"OVN_Northbound: a change has been waiting for its rows for more than 5s; " +
				"check the load of tcp:198.51.100.1:6641, and the way there"},
		},
		"a silent server": {
			change: func(f *fixture) { f.sources.databases[0].SilentSince = time.Now().Add(-6 * time.Second) },
			stage:  status.Announced, stale: true, cause: state.CauseDatabaseBehind,
			notReady: []string{"OVN_Northbound: the server has not answered for more than 5s; " +
				"check the load of tcp:198.51.100.1:6641, and the way there"},
		},
		"checks that have not run": {
			change: func(f *fixture) { f.host.health.Prerequisites.Pending = true },
			stage:  status.Announced, cause: state.CauseStarting,
			notReady: []string{"the routes, the sysctls and the daemons have not all been checked yet"},
		},
		"a failed check and a warning": {
			change: func(f *fixture) {
				f.host.health.Prerequisites.Findings = []state.Finding{
					{Subject: "ovn-controller", Level: state.Warning, Cause: state.CauseController},
					{Subject: "forwarding", Level: state.Failure, Cause: state.CauseForwardingOff, Detail: "off", Remedy: "turn it on"},
				}
			},
			stage: status.Announced, notReady: []string{"forwarding: off; turn it on"}, cause: state.CauseForwardingOff,
		},
		"an unmapped physical network that the operator has denied": {
			change: func(f *fixture) {
				f.out.View.Intent.Unmapped = []intent.UnmappedPort{{Name: "vm", Physnet: "storage"}}
				f.out.Config.Admission.Deny.Physnets = []intent.Physnet{"storage"}
			},
			stage: status.Announced,
		},
		"a database that was never dialled": {
			change: func(f *fixture) {
				f.sources.databases[0] = status.Database{Name: "OVN_Northbound"}
				f.out.View.Incomplete = errAway
			},
			stage: status.Announced, notReady: []string{"it is away"}, notConverged: true,
		},
		"major faults": {
			change: func(f *fixture) {
				f.out.Faults = []state.Fault{{Object: "row", Minor: true}, {Object: "br-ex", Cause: "gone"}, {Object: "br-2"}}
			},
			stage: status.Announced, notReady: []string{"br-ex: gone (and 1 more)"}, notConverged: true,
		},
		"a tenant's bad row and refused prefix": {
			change: func(f *fixture) {
				f.out.Faults = []state.Fault{{Object: "row", Minor: true}}
				f.refuse("198.51.100.1/32", intent.OwnPath, "it is the node's")
			},
			stage: status.Announced,
		},
		"FRR is down": {
			change: func(f *fixture) { f.host.health.FRR.Error = "bgpd is down" },
			stage:  status.Announced, notReady: []string{"FRR: bgpd is down"},
		},
		"the mode auto does without eBPF": {
			change: func(f *fixture) {
				f.out.Config.Dataplane.Mode = state.ModeAuto
				f.host.health.FlowCache = &state.FlowCacheStatus{}
			},
			stage: status.Announced,
		},
		"a flow cache that was not asked for need not run": {
			change: func(f *fixture) {
				f.out.Config.Dataplane.Mode = state.ModeEBPF
				f.out.Config.Dataplane.FlowCache.Mode = state.FlowCacheAuto
				f.host.health.FastPath.Active = true
				f.host.health.FlowCache = &state.FlowCacheStatus{Reason: "an old kernel"}
			},
			stage: status.Announced,
		},
		"the mode ebpf does not": {
			change: func(f *fixture) {
				f.out.Config.Dataplane.Mode = state.ModeEBPF
				f.out.Config.Dataplane.FlowCache.Mode = state.FlowCacheOn
				f.host.health.FastPath.Reason = "a firewall"
				f.host.health.FlowCache = &state.FlowCacheStatus{Reason: "an old kernel"}
			},
			stage: status.Announced,
			notReady: []string{
				"the dataplane is set to ebpf, but the fast path is down: a firewall",
				"the dataplane is set to ebpf, but the flow cache is down: an old kernel",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture()
			f.expose("192.0.2.10/32", 0, "vm")
			tt.change(f)

			s := f.node().Status(f.out)
			expectEqual(t, "stage", tt.stage, s.Exposed[0].Stage)
			expectEqual(t, "reasons in the status", tt.notReady, s.NotReady)
			expectEqual(t, "reasons alone", tt.notReady, f.node().NotReady(f.out))
			expectEqual(t, "ready", len(tt.notReady) == 0, s.Ready)
			expectEqual(t, "converged", !tt.notConverged, s.Converged)
			expectEqual(t, "current", f.out.View.Incomplete == nil && !tt.stale, s.Current)
			var causes []state.Cause
			for _, problem := range s.Problems {
				causes = append(causes, problem.Cause)
				if !slices.Contains(state.Causes(), problem.Cause) {
					t.Errorf("the metrics lack the cause %q", problem.Cause)
				}
			}
			if tt.cause != "" {
				expectEqual(t, "causes", []state.Cause{tt.cause}, causes)
			}
		})
	}
}

func TestExposedIsSortedAndIgnoresTheSpeaker(t *testing.T) {
	f := newFixture()
	f.expose("192.0.2.1/32", 7, "a")
	f.expose("192.0.2.10/32", 0, "b").Held = "no bridge"
	f.expose("192.0.2.9/32", 0, "c")
	f.host.health.FRR.Stages = nil

	var got []string
	for _, e := range Exposed(f.out) {
		got = append(got, fmt.Sprint(e.Row, " ", e.Stage))
	}
	expectEqual(t, "prefixes", []string{"c announced", "b held", "a announced"}, got)
}

func TestStatusListsWhatIsLeftOut(t *testing.T) {
	f := newFixture()
	f.refuse("203.0.113.0/24", intent.Denied, "it is on the deny list")
	f.out.Wired.Unserved = []intent.Unserved{
		{Network: intent.Network{Neutron: "flat", Physnet: "public"}, Reason: intent.NotAllowed, Detail: "it is not listed"},
	}
	private := intent.Network{Neutron: "own", Physnet: "public", VLAN: 100}
	f.out.View.Intent.PrivateNetworks = []intent.Network{private}

	s := f.node().Status(f.out)
	expectEqual(t, "refused", []status.Refused{{
		Prefix: netip.MustParsePrefix("203.0.113.0/24"), Kind: "port", Table: "Port", Row: "vm",
		Project: "tenant", Reason: "denied", Detail: "it is on the deny list",
	}}, s.Refused)
	expectEqual(t, "unserved", []status.UnservedNetwork{
		{ID: "flat", Physnet: "public", Reason: "not-allowed", Detail: "it is not listed"},
		{ID: "own", Physnet: "public", VLAN: 100, Reason: "not-in-provider-vlans", Detail: private.WhyPrivate()},
	}, s.UnservedNetworks)
}

func TestStatusCountsWorkBetweenPasses(t *testing.T) {
	f := newFixture()
	f.out.Writes = 10
	f.host.health.FRR.Writes = 2
	node := f.node()
	node.DroppedLogLines = func() uint64 { return 3 }

	s := node.Status(f.out)
	expectEqual(t, "writes", 12, s.Writes)
	expectEqual(t, "dropped lines", 3, s.DroppedLogLines)
}

func TestDataplaneInEffect(t *testing.T) {
	for name, tt := range map[string]struct {
		driver     config.Driver
		configured state.Mode
		active     bool
		want       string
	}{
		"active":      {config.DriverNB, state.ModeAuto, true, "ebpf, wanted true: the host's reason"},
		"fallen back": {config.DriverNB, state.ModeAuto, false, "ovs, wanted true: the host's reason"},
		"turned off":  {config.DriverNB, state.ModeOVS, false, "ovs, wanted false: the host's reason"},
		"EVPN":        {config.DriverEVPN, state.ModeAuto, false, "ovs, wanted false: this driver and method have no fast path"},
	} {
		f := newFixture()
		f.out.Config.Driver = tt.driver
		f.out.Config.Dataplane.Mode = tt.configured
		f.host.health.FastPath = state.FastPathStatus{Active: tt.active, Reason: "the host's reason"}

		d := f.node().Status(f.out).Dataplane
		expectEqual(t, name, tt.want, fmt.Sprintf("%s, wanted %v: %s", d.Mode, d.Wanted, d.Reason))
	}
}

func TestDropsCountsEachBridgeOnce(t *testing.T) {
	f := newFixture()
	f.out.Wired.State.Barrier.Gates = []state.Gate{{Bridge: "br-a"}, {Bridge: "br-b"}, {Bridge: "br-a", VLAN: 100}}
	drops, err := f.node().Drops(t.Context(), f.out)
	if err != nil {
		t.Fatal(err)
	}
	expectEqual(t, "drops", state.Drops{state.DroppedClosed: 2}, drops)
}
