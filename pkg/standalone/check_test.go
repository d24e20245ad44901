package standalone

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/barrier"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/wiring"
)

func (f *fixture) check(t *testing.T) checklist {
	var list checklist
	f.command().checkNode(t.Context(), &list, f.sources)
	return list
}

func TestCheckOfAHealthyNode(t *testing.T) {
	f := newFixture()
	f.sources.bindings = &status.Bindings{Used: true, Database: status.Database{Name: "OVN_Southbound", Remote: "unix:sb.sock"}}
	var subjects []string
	for _, finding := range f.check(t) {
		subjects = append(subjects, finding.Subject)
		expectEqual(t, "level of "+finding.Subject, state.OK, finding.Level)
	}
	want := []string{"Open_vSwitch", "OVN_Northbound", "OVN_Southbound", "privileges", "closed to VMs", "fast path"}
	expectEqual(t, "subjects", want, subjects)
	expectEqual(t, "calls to the host", []string{"open", "observe", "check", "close"}, f.host.calls)
}

func TestCheckFindsProblems(t *testing.T) {
	for name, tt := range map[string]struct {
		change func(*fixture)
		// want has the beginning of each finding that is not OK, as "level subject: detail; remedy".
		want []string
	}{
		"a dead switch hides its consequences": {func(f *fixture) {
			f.sources.databases = []status.Database{{Name: "Open_vSwitch", Error: "refused"}, {Name: "OVN_Northbound", Error: "refused"}}
			f.sources.view.Incomplete = errBroken
		}, []string{"failure Open_vSwitch: refused; check ovsdb_connection,"}},
		"a dead OVN": {
			func(f *fixture) { f.sources.databases[1] = status.Database{Name: "OVN_Northbound", Error: "refused"} },
			[]string{"failure OVN_Northbound: refused; check the remote and the TLS files"},
		},
		"an old schema": {
			func(f *fixture) { f.sources.databases[1].Disabled = []string{"gateways"} },
			[]string{"warning OVN_Northbound: disabled: gateways; upgrade OVN"},
		},
		"no bindings": {func(f *fixture) {
			f.sources.bindings = &status.Bindings{Reason: "no remote", Database: status.Database{Name: "OVN_Southbound"}}
		}, []string{"warning OVN_Southbound: ports are placed by the Northbound rows alone: no remote; set [ovn]"}},
		"no view": {
			func(f *fixture) { f.sources.view.Incomplete = errBroken },
			[]string{"failure databases: broken; check the external_ids"},
		},
		"no privileges":      {func(f *fixture) { f.host.failAt = "open" }, []string{"failure privileges: broken"}},
		"an unreadable host": {func(f *fixture) { f.host.failAt = "observe" }, []string{"failure kernel: broken"}},
		"a failed check":     {func(f *fixture) { f.host.failAt = "check" }, []string{"failure kernel: broken"}},
		"a missing bridge":   {func(f *fixture) { f.host.observed.Devices = nil }, []string{"failure bridge br-ex"}},
		"a bad row": {func(f *fixture) {
			f.sources.view.Intent.Faults = []intent.Fault{{Origin: intent.Origin{Table: "NAT", Row: "bad", Why: "no address"}}}
		}, []string{"warning NAT bad: no address; correct the row"}},
		"VLANs that would be withdrawn": {
			func(f *fixture) { f.host.observed.Inherited.Segments = []state.Segment{{Bridge: "br-ex", VLAN: 100}} },
			[]string{"failure configuration: provider_vlans is not set"},
		},
		"a physical network that is not mapped": {
			func(f *fixture) { f.config.Admission.Deny.Physnets = []intent.Physnet{"storage"} },
			[]string{"warning configuration: deny_physnets"},
		},
		"IDs that cannot be looked up": {func(f *fixture) {
			f.config.Admission.Deny.Networks = []string{"0b8f3c52-6f0e-4d1a-9d35-7c1e2a4b9f60"}
			f.sources.searchErr = errBroken
		}, []string{"warning configuration: configured IDs: "}},
		"many rules": {func(f *fixture) {
			in := &f.sources.view.Intent
			for ip := netip.MustParseAddr("198.18.0.1"); len(in.Addresses) <= 500; ip = ip.Next() {
				in.Addresses = append(in.Addresses, intent.Address{IP: ip, Kind: intent.KindPort, Network: "net"})
			}
		}, []string{"warning rules: the classic path"}},
		"a drain": {func(f *fixture) {
			f.sources.view.Local.GatewaysDrained = true
			f.host.observed.Drained = true
		}, []string{"warning drain: a drain has taken the chassis", "warning drain: the node is drained"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture()
			tt.change(f)

			var got []string
			for _, finding := range f.check(t) {
				if finding.Level == state.OK {
					continue
				}
				if finding.Remedy == "" {
					t.Errorf("%s has no remedy", finding.Subject)
				}
				got = append(got, fmt.Sprintf("%s %s: %s; %s", finding.Level, finding.Subject, finding.Detail, finding.Remedy))
			}
			if !slices.EqualFunc(got, tt.want, strings.HasPrefix) {
				t.Errorf("problems = %q\nwant them to begin with %q", got, tt.want)
			}
		})
	}
}

func TestCheckWarnsOfUnfilteredTenants(t *testing.T) {
	all := config.Tenants{ExposeAll: true}
	var allowList config.Admission
	allowList.Allow.Projects = []string{"trusted"}

	for name, tt := range map[string]struct {
		cfg   config.Config
		warns bool
	}{
		"no tenants":           {config.Config{}, false},
		"all tenants":          {config.Config{Tenants: all}, true},
		"global IPv6":          {config.Config{Tenants: config.Tenants{ExposeGUA: true}}, true},
		"the stretched driver": {config.Config{Driver: config.DriverStretchedL2}, true},
		"an allow list":        {config.Config{Tenants: all, Admission: allowList}, false},
		"the EVPN driver":      {config.Config{Tenants: all, Driver: config.DriverEVPN}, false},
	} {
		var list checklist
		list.checkTenantFilters(tt.cfg)
		expectEqual(t, name, tt.warns, len(list) == 1 && list[0].Level == state.Warning)
	}
}

func TestCheckGroupsTheBarrierByReason(t *testing.T) {
	var wired wiring.Wired
	add := func(prefix, why string, open bool) {
		wired.BarrierRules = append(wired.BarrierRules, barrier.Rule{Prefix: netip.MustParsePrefix(prefix), Why: why, Open: open})
	}
	add("203.0.113.0/24", "own subnet", false)
	add("203.0.113.53/32", "name server", true)
	for i := range 10 {
		add(fmt.Sprintf("192.0.2.%d/32", i), "tunnel", false)
	}
	add("198.51.100.0/24", "own subnet", false)

	var list checklist
	list.addBarrier(&wired)
	expectEqual(t, "findings", checklist{
		{Subject: "closed to VMs", Level: state.OK, Detail: "own subnet: 203.0.113.0/24, 198.51.100.0/24\n" +
			"tunnel: 192.0.2.0/32, 192.0.2.1/32, 192.0.2.2/32, 192.0.2.3/32, 192.0.2.4/32, 192.0.2.5/32, " +
			`192.0.2.6/32, 192.0.2.7/32 and 2 more, which "plan --all" lists`},
		{Subject: "open to VMs", Level: state.OK, Detail: "name server: 203.0.113.53/32"},
	}, list)
}
