package nb

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/drivertest"
	"ovn-bgp-agent/pkg/ovn/intent"
)

func TestTheRequestedRowsGiveTheWholeDatabasesIntent(t *testing.T) {
	drivertest.CheckConditions(t, New, slices.Concat(portCases, floatingIPCases, routerCases, balancerCases, bindingCases, faultCases), churns...)
}

// node is a driver whose conditions have settled, and which has given an Intent.
type node struct {
	*drivertest.Server
	t      *testing.T
	driver driver.Driver
	policy intent.Policy
}

func settled(t *testing.T, rows drivertest.Rows, policy intent.Policy, bindings *intent.Bindings, want ...string) node {
	t.Helper()
	d := New()
	n := node{drivertest.Serve(d, rows), t, d, policy}
	if _, err := n.intent(bindings); !errors.Is(err, intent.ErrNotLoaded) {
		t.Fatalf("before the conditions have settled: error = %v", err)
	}
	n.Settle()
	n.expect(bindings, want...)
	return n
}

func (n node) intent(bindings *intent.Bindings) (intent.Intent, error) {
	chassis := drivertest.Here
	chassis.Bound = bindings
	return n.driver.Intent(chassis, n.policy)
}

func (n node) expect(bindings *intent.Bindings, want ...string) {
	n.t.Helper()
	in, err := n.intent(bindings)
	if diff := drivertest.Diff(want, in); err != nil || diff != "" {
		n.t.Fatal(err, diff)
	}
}

// metadataPort is the metadata port of the flat network.
var metadataPort = drivertest.Edit(vm("metadata", "ext", "192.0.2.2/24"), ofType("localport"))

func TestRowsOfOtherNodesAreNotHeld(t *testing.T) {
	other := drivertest.Edit(vm("other", "ext", "192.0.2.99/24"), requested(there), key("host_id", there))
	n := settled(t, elsewhere.With(metadataPort, providerVM, other, remoteTenantVM, distributedFIP, octavia, vipPort), hosts, bound("vm"), bothVM...)
	for _, id := range []string{"other", "tenant-vm", "fip", "r", "lrp-gw", "if", "net", "lb", "lb-port"} {
		if n.Holds(id) {
			t.Errorf("%s is held", id)
		}
	}
}

func TestTheSwitchOfAnUnmappedVLANIsHeldOnlyIfItMayBeTheOperators(t *testing.T) {
	rows := cloud.With(metadataPort, providerVM, network("theirs"), on("theirs", "trunked"), localnet("trunked", "trunk", 7))
	for name, tt := range map[string]struct {
		operator intent.OperatorNetworks
		held     bool
	}{
		"a project's":       {intent.OperatorNetworks{VLANs: intent.VLANRanges{{Physnet: "trunk", First: 8, Last: 9}}}, false},
		"in provider_vlans": {intent.OperatorNetworks{VLANs: intent.VLANRanges{{Physnet: "trunk", First: 7, Last: 7}}}, true},
		"in allow_networks": {intent.OperatorNetworks{Networks: []intent.NeutronNetwork{"theirs"}}, true},
	} {
		n := settled(t, rows, intent.Policy{Operator: tt.operator}, bound("vm"), bothVM...)
		if held := n.Holds("theirs"); held != tt.held {
			t.Errorf("%s: held = %v, want %v", name, held, tt.held)
		}
	}
}

func TestANewPortNeedsNoChangeOfConditions(t *testing.T) {
	n := settled(t, cloud.With(metadataPort), intent.Policy{}, bound())
	n.Replace(cloud.With(metadataPort, providerVM))
	n.expect(bound("vm"), bothVM...)
}

// In each of these only the Southbound database changes, and the other does not answer.
func TestWhatMayMoveHereIsAtHandBefore(t *testing.T) {
	byGroup := drivertest.Edit(remoteGateway, func(r *routerPortRow) { r.GatewayChassis, r.HAChassisGroup = nil, new("group") })
	behind := elsewhere.With(remoteTenantVM, centralFIP)
	incoming := drivertest.Edit(remoteTenantVM, requested(there+","+here), func(r *portRow) { r.Options["activation-strategy"] = "rarp" })
	subport := drivertest.Edit(providerVM, subportOf("tenant-vm"))
	for name, tt := range map[string]struct {
		rows  drivertest.Rows
		after *intent.Bindings
		want  []string
	}{
		"a gateway":         {behind.With(&gatewayChassisRow{"candidate", "id-a"}), bound("cr-lrp-gw"), append([]string{natLine}, allTenant...)},
		"a group's gateway": {behind.With(byGroup, &haChassisRow{"me", "id-a"}, &driver.HAGroupRow{UUID: "group", Members: []string{"me"}}), bound("cr-lrp-gw"), append([]string{natLine}, allTenant...)},
		"a migrating trunk": {elsewhere.With(incoming, subport, distributedFIP), bound("tenant-vm", "vm"), append([]string{fipLine}, bothVM...)},
		"a virtual port": {
			cloud.With(metadataPort, drivertest.Edit(providerVM, pairs("192.0.2.30")), drivertest.Edit(vip, parents("vm"), key("host_id", there))),
			bound("vm", "vip at vm"), append([]string{vipLine}, bothVM...),
		},
	} {
		t.Run(name, func(t *testing.T) { settled(t, tt.rows, hosts, bound()).expect(tt.after, tt.want...) })
	}
}

func TestAPortThatLeavesIsWithdrawnWhileTheDatabaseIsAway(t *testing.T) {
	n := settled(t, cloud.With(providerVM), intent.Policy{}, bound("vm"), bothVM...)
	n.expect(bound("unheard-of"))
}

func TestAFloatingIPThatMovesToANewPortIsNotWithdrawn(t *testing.T) {
	n := settled(t, elsewhere.With(tenantVM, distributedFIP), intent.Policy{}, nil, fipLine)
	n.Replace(elsewhere.With(tenantVM, vm("new", "net", "198.18.0.6/24"), drivertest.Edit(distributedFIP, func(r *natRow) { r.LogicalPort = new("new") })))
	n.expect(nil, fipLine)
	n.Settle()
	n.expect(nil, fipLine)
}

func TestExplainSaysThatAnAddressWaitsForRows(t *testing.T) {
	n := settled(t, cloud.With(metadataPort), intent.Policy{}, nil)
	n.Replace(cloud.With(metadataPort, drivertest.Edit(vip, parents("vm,absent")), providerVM))
	n.expect(nil, bothVM...)
	explanation := func() string {
		return fmt.Sprint(n.driver.Explain(netip.MustParseAddr("192.0.2.30"), drivertest.Here, n.policy))
	}
	if got := explanation(); !strings.Contains(got, "when the database has sent") {
		t.Errorf("while a parent is missing, the explanation is %s", got)
	}

	n.Settle()
	n.expect(nil, append([]string{vipLine}, bothVM...)...)
	if got := explanation(); strings.Contains(got, "when the database has sent") {
		t.Errorf("with all rows, the explanation is %s", got)
	}
}

// A tenant may remove a row before the driver has read it, and add another that says the same.
func TestASubnetStaysHiddenWhileItsSNATRuleIsReplaced(t *testing.T) {
	withRule := func(id string) drivertest.Rows {
		rule := drivertest.Edit(snat("0.0.0.0/0"), func(r *natRow) { r.UUID = id })
		return drivertest.Update(routed, "r", func(r *routerRow) { r.NAT = []string{id} }).With(rule)
	}
	policy := intent.Policy{Tenants: intent.TenantsAll, RequireNoSNAT: true}
	n := settled(t, withRule("first").With(metadataPort), policy, nil, withGateway(subnet6)...)
	for _, id := range []string{"second", "third", "fourth"} {
		n.Replace(withRule(id).With(metadataPort))
		n.expect(nil, withGateway(subnet6)...)
	}
	n.Settle()
	n.expect(nil, withGateway(subnet6)...)
}

func TestProviderSubnetsComeFromMetadataAndGatewayPorts(t *testing.T) {
	far := func(name, network, cidr string, edits ...func(*portRow)) *portRow {
		return drivertest.Edit(vm(name, network, cidr), append(edits, requested(there), key("host_id", there))...)
	}
	rows := cloud.With(far("a", "far", "203.0.113.7/24"), far("b", "vlan", "198.51.100.2/25", ofType("localport")),
		far("c", "vlan", "198.51.100.130/25", ofType("router"), key("device_owner", "network:router_gateway")))
	in, err := settled(t, rows, intent.Policy{Operator: drivertest.AllVLANs}, bound()).intent(bound())
	want := "[{198.51.100.0/25 vlan storage 100 0 false true} {198.51.100.128/25 vlan storage 100 0 false true} {203.0.113.0/24 far elsewhere 0 0 true false}]"
	if got := fmt.Sprint(in.ProviderSubnets); err != nil || got != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}
