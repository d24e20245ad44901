package sb

import (
	"cmp"
	"net/netip"
	"regexp"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/ovsdb"
)

// Neutron's port X gives three rows if it is a router's gateway: X on the
// switch, lrp-X on the router, and cr-lrp-X for the chassis that hosts it.
const (
	routerPortPrefix = "lrp-"
	redirectPrefix   = "cr-"
	gatewayPrefix    = redirectPrefix + routerPortPrefix
)

// vipPortName is how Octavia's OVN provider names the ports of a load balancer.
var vipPortName = regexp.MustCompile(`^ovn-lb-vip-(?:additional-\d+-)?(.+)$`)

type bindingKind uint8

const (
	kindOther bindingKind = iota
	kindVM
	kindVirtual
	// kindVIP is a port that only reserves the address of a load balancer.
	kindVIP
	kindLocalnet
	kindGateway
	kindPatch
	// kindInterface is the router's side of a link to a tenant network.
	kindInterface
)

// binding is a Port_Binding.
type binding struct {
	driver.Row
	kind bindingKind
	up   bool
	vlan state.VLAN
	// datapath and chassis are UUIDs.
	datapath, chassis string
	endpoints         []driver.Endpoint
	cidrs             []netip.Prefix
	// physnet is set for a localnet port, balancer for a VIP, and patch for a patch.
	physnet  string
	balancer string
	patch    *patch
}

type patch struct {
	peer   string
	scopes driver.Scopes
	// nat holds nat_addresses by the port that the addresses follow.
	nat map[string]natEntry
}

// natEntry has a fault of its own, since one row lists a whole router's entries.
type natEntry struct {
	ips   []netip.Prefix
	fault string
}

// translation is an entry of nat_addresses with what it needs of its row. It is
// stored apart, so that a floating IP concerns only the chassis of its own port.
type translation struct {
	driver.Row
	natEntry
	resident, datapath string
}

func (b *binding) nat() map[string]natEntry { return ovsdb.Value(b.patch).nat }

// translation shares no string with the row, which is large and changes often.
func (b *binding) translation(resident string) *translation {
	return &translation{
		Row:      driver.Row{Table: b.Table, ID: b.ID + " " + resident, Name: strings.Clone(b.Name), Fault: b.Fault},
		natEntry: b.nat()[resident], resident: resident, datapath: strings.Clone(b.datapath),
	}
}

// active ignores the up column of anything but a VM: being bound says as much.
func (b *binding) active() bool { return b.up || b.kind != kindVM }

// addresses returns the IPs that the port stands for.
func (b *binding) addresses() []netip.Prefix {
	if b.kind == kindVIP {
		return b.cidrs
	}
	return driver.CIDRsOf(b.endpoints)
}

func classify(r *bindingRow) bindingKind {
	switch r.Type {
	case "":
		if len(r.MAC) == 0 && r.Chassis == nil && !ovsdb.Value(r.Up) {
			return kindVIP
		}
		return kindVM
	case "virtual":
		return kindVirtual
	case "localnet":
		return kindLocalnet
	case "chassisredirect":
		if strings.HasPrefix(r.LogicalPort, gatewayPrefix) {
			return kindGateway
		}
	case "patch":
		if strings.HasPrefix(r.LogicalPort, routerPortPrefix) && r.Chassis == nil && r.Options["chassis-redirect-port"] == "" {
			return kindInterface
		}
		return kindPatch
	}
	return kindOther
}

func parseBinding(r *bindingRow) *binding {
	var p driver.Parser
	b := &binding{kind: classify(r), up: ovsdb.Value(r.Up), datapath: r.Datapath, chassis: ovsdb.Value(r.Chassis)}
	b.cidrs = p.CIDRs("neutron:cidrs", r.ExternalIDs["neutron:cidrs"])
	b.endpoints = p.Endpoints("mac", r.MAC, b.cidrs)
	switch b.kind {
	case kindVIP:
		if name := r.ExternalIDs["neutron:port_name"]; len(name) <= driver.MaxName {
			if match := vipPortName.FindStringSubmatch(name); match != nil {
				b.balancer = match[1]
			}
		}
	case kindLocalnet:
		b.physnet, b.vlan = p.Key(r.Options, "network_name"), p.VLAN(ovsdb.Value(r.Tag))
	case kindPatch, kindInterface:
		b.patch = &patch{peer: p.Key(r.Options, "peer"), scopes: p.Scopes(r.ExternalIDs), nat: parseNAT(&p, r.NATAddresses)}
	case kindOther, kindVM, kindVirtual, kindGateway:
	}
	b.Row = p.Row(tableBinding, r.UUID, r.LogicalPort)
	return b
}

func parseNAT(row *driver.Parser, entries []string) map[string]natEntry {
	if len(entries) == 0 || !row.Within("nat_addresses", len(entries), driver.MaxNATItems) {
		return nil
	}
	nat := make(map[string]natEntry, len(entries))
	for _, text := range driver.Sorted(entries) {
		var p driver.Parser
		port, ips := p.NATEntry(text)
		if port == "" {
			continue
		}
		entry := nat[port]
		if p.Fault() == "" {
			entry.ips = append(entry.ips, ips...)
		}
		entry.fault = cmp.Or(entry.fault, p.Fault())
		nat[port] = entry
	}
	return nat
}

type chassis struct {
	driver.Row
	hostname string
}

func parseChassis(r *chassisRow) *chassis {
	var p driver.Parser
	hostname := p.Name("hostname", r.Hostname)
	return &chassis{Row: p.Row(tableChassis, r.UUID, r.Name), hostname: hostname}
}

func parseDatapath(r *datapathRow) *driver.Row {
	return &driver.Row{Table: tableDatapath, ID: r.UUID, Name: r.UUID}
}

// balancer is a Load_Balancer. All but its name are UUIDs.
type balancer struct {
	driver.Row
	routerGroup, switchGroup string
	switches                 []string
}

func parseBalancer(r *balancerRow) *balancer {
	var p driver.Parser
	return &balancer{
		Row:         p.Row(tableLoadBalancer, r.UUID, r.Name),
		routerGroup: ovsdb.Value(r.RouterGroup),
		switchGroup: cmp.Or(ovsdb.Value(r.SwitchGroup), ovsdb.Value(r.Group)),
		switches:    driver.Sorted(r.Datapaths),
	}
}

// group is a Logical_DP_Group.
type group struct {
	driver.Row
	datapaths []string
}

func parseGroup(r *groupRow) *group {
	return &group{Row: driver.Row{Table: tableGroup, ID: r.UUID, Name: r.UUID}, datapaths: driver.Sorted(r.Datapaths)}
}
