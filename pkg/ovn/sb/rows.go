package sb

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Neutron's port X gives three rows if it is a router's gateway: X on the
// switch, lrp-X on the router, and cr-lrp-X for the chassis that hosts it. A
// router that is pinned to a chassis has no cr- port: that chassis claims the
// other two, whose type is l3gateway.
const (
	routerPortPrefix = "lrp-"
	redirectPrefix   = "cr-"
	typePinned       = "l3gateway"
)

type bindingKind uint8

const (
	kindOther bindingKind = iota
	kindWorkload
	kindLocalnet
	// kindGateway is the row that a gateway's chassis claims.
	kindGateway
	// kindInterface is the router's side of a link to a tenant network.
	kindInterface
	// kindPatch is any other side of a link between a router and a switch.
	kindPatch
)

// binding is a Port_Binding, without its nat_addresses.
type binding struct {
	driver.Port
	kind bindingKind
	// external is set for the router's own side of a gateway.
	external bool
	// These are UUIDs. The group has the chassis that may host a gateway.
	datapath, chassis, group string
	// localnet is set for a localnet port, and patch for a side of a link.
	localnet *driver.Localnet
	patch    *patch
	// migration is set for a workload with two chassis.
	migration *driver.Migration
}

// hosted describes a gateway to its chassis.
func (t topology) hosted(gateway *binding) intent.Router {
	name, scheduled := strings.CutPrefix(gateway.Name, redirectPrefix)
	return intent.Router{Neutron: t.routerResource(gateway.datapath), Row: name, Pinned: !scheduled}
}

type patch struct {
	peer   string
	scopes driver.Scopes
}

// unplaced reports that the port only reserves its addresses, as a VIP's does.
func (b *binding) unplaced() bool {
	return b.Workload && b.chassis == "" && b.Requested == "" && b.Parent == ""
}

func classify(r *bindingRow) bindingKind {
	ofRouter := strings.HasPrefix(r.LogicalPort, routerPortPrefix)
	switch r.Type {
	case "", "virtual":
		return kindWorkload
	case "localnet":
		return kindLocalnet
	case "chassisredirect":
		if strings.HasPrefix(r.LogicalPort, redirectPrefix+routerPortPrefix) {
			return kindGateway
		}
	case typePinned:
		switch {
		case !ofRouter:
			return kindPatch
		case r.ExternalIDs["neutron:is_ext_gw"] == "True":
			return kindGateway
		}
		return kindInterface
	case "patch":
		if ofRouter && r.Chassis == nil && r.Options["chassis-redirect-port"] == "" {
			return kindInterface
		}
		return kindPatch
	}
	return kindOther
}

// parseBinding also returns the row's translations, by the port that they follow.
func parseBinding(r *bindingRow) (*binding, map[string]*translation) {
	var p driver.Parser
	b := &binding{kind: classify(r), datapath: r.Datapath, chassis: ovsdb.Value(r.Chassis), group: ovsdb.Value(r.Group)}
	b.Port = p.Port("mac", driver.PortColumns{
		Type: r.Type, Parent: ovsdb.Value(r.ParentPort), Addresses: r.MAC, PortSecurity: r.PortSecurity,
		Options: r.Options, ExternalIDs: r.ExternalIDs,
	})
	b.external = strings.HasPrefix(r.LogicalPort, routerPortPrefix) && r.ExternalIDs["neutron:is_ext_gw"] == "True"
	var entries map[string]natEntry
	switch b.kind {
	case kindWorkload:
		b.Up = b.chassis != "" && (ovsdb.Value(r.Up) || b.Virtual != nil)
		b.migration = driver.ParseMigration(r.Additional, ovsdb.Value(r.Requested), r.Options)
		if b.Virtual != nil {
			b.Virtual.Master = p.Name("virtual_parent", ovsdb.Value(r.VirtualParent))
		}
	case kindLocalnet:
		b.localnet = p.Localnet(r.Options, ovsdb.Value(r.Tag))
	case kindPatch, kindInterface:
		b.patch = &patch{peer: p.Key(r.Options, "peer"), scopes: p.Scopes(r.ExternalIDs)}
		// A pinned router's entries name no port, and follow its gateway.
		gateway := ""
		if r.Type == typePinned {
			gateway = b.patch.peer
		}
		entries = parseNAT(&p, r.NATAddresses, gateway)
	case kindOther, kindGateway:
	}
	b.Row = p.PortRow(tableBinding, r.UUID, r.LogicalPort, r.ExternalIDs)
	return b, b.translations(entries)
}

// natEntry has a fault of its own, since one row lists a whole router's entries.
type natEntry struct {
	ips   []driver.Endpoint
	fault string
}

func parseNAT(row *driver.Parser, entries []string, defaultPort string) map[string]natEntry {
	if len(entries) == 0 || !row.Within("nat_addresses", len(entries), driver.MaxNATItems) {
		return nil
	}
	nat := make(map[string]natEntry, len(entries))
	for _, text := range driver.Sorted(entries) {
		var p driver.Parser
		port, ips := p.NATEntry(text)
		if port = cmp.Or(port, defaultPort); port == "" {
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

// translation is an entry of nat_addresses with what it needs of its row. It is
// stored apart, so that a floating IP concerns only the chassis of its own port.
type translation struct {
	driver.Row
	natEntry
	// resident is the port that the addresses follow, and peer the router's side of the row.
	resident, peer, datapath string
}

// translations share no string with the row, which is large and changes often.
func (b *binding) translations(entries map[string]natEntry) map[string]*translation {
	if len(entries) == 0 {
		return nil
	}
	all := make(map[string]*translation, len(entries))
	name, peer, datapath := strings.Clone(b.Name), strings.Clone(b.patch.peer), strings.Clone(b.datapath)
	for resident, entry := range entries {
		all[resident] = &translation{
			Row:      driver.Row{Table: b.Table, ID: b.ID + " " + resident, Name: name, Fault: b.Fault},
			natEntry: entry, resident: strings.Clone(resident), peer: peer, datapath: datapath,
		}
	}
	return all
}

// portFIP is the floating IP that Neutron last gave a port, and has that port's
// name. It is stored apart, since most who read a binding do not care about it.
type portFIP struct {
	driver.Row
	ip netip.Addr
}

func parsePortFIP(b *binding, r *bindingRow) (_ *portFIP, ok bool) {
	fip := &portFIP{Row: driver.Row{ID: b.ID, Name: b.Name}}
	if text := r.ExternalIDs["neutron:port_fip"]; text != "" && b.kind == kindWorkload {
		fip.ip, _ = netip.ParseAddr(text) // It only refines a decision, so a bad one is none.
	}
	return fip, fip.ip.IsValid()
}

// parseDrop reads a flow that drops what a port sends, and names the row after
// that port. It reports whether that is all that the flow matches.
func parseDrop(r *flowRow) (_ *driver.Row, ok bool) {
	port, err := strconv.Unquote(strings.TrimPrefix(r.Match, "inport == "))
	return &driver.Row{Table: tableFlow, ID: r.UUID, Name: port}, err == nil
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
	row := &driver.Row{Table: tableDatapath, ID: r.UUID, Name: cmp.Or(r.ExternalIDs["name"], r.UUID)}
	if id, ok := strings.CutPrefix(r.ExternalIDs["name"], "neutron-"); ok && r.ExternalIDs["logical-router"] != "" {
		row.Neutron = driver.Resource(intent.ResourceRouter, id, r.ExternalIDs["name2"])
	}
	return row
}

// balancer is a Load_Balancer.
type balancer struct {
	driver.Balancer
	// datapaths are the UUIDs of its routers or, where OVN does not list those, of
	// its switches. They are the members of group, if it has one.
	datapaths []string
	group     string
}

func parseBalancer(r *balancerRow) *balancer {
	var p driver.Parser
	common, resource := p.Balancer(r.Name, r.VIPs)
	common.Row = p.NeutronRow(tableLoadBalancer, r.UUID, r.Name, resource)
	return &balancer{
		Balancer: common, datapaths: driver.Sorted(r.Datapaths),
		group: ovsdb.Value(cmp.Or(r.RouterGroup, r.SwitchGroup, r.Group)),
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
