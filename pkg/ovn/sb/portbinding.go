package sb

import (
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovsdb"
)

// A router's Neutron port with the ID X has these Port_Binding rows:
//
//	X         on the switch's datapath, of type patch. It has Neutron's device owner and project.
//	lrp-X     on the router's datapath, of type patch. It has the router's MAC and addresses.
//	cr-lrp-X  only for a gateway, of type chassisredirect. The gateway's active chassis claims it.
//
// A router that is pinned to a chassis has no cr- port. That chassis claims the other two rows instead, and
// their type is l3gateway.
const (
	routerPortPrefix = "lrp-"
	redirectPrefix   = "cr-"

	typePatch    = "patch"
	typeRedirect = "chassisredirect"
	typePinned   = "l3gateway"
	typeLocalnet = "localnet"
)

// bindingKind is the role that a Port_Binding has for the drivers.
type bindingKind uint8

const (
	// kindOther is a port that is never exposed, such as a localport.
	kindOther bindingKind = iota
	kindWorkload
	kindLocalnet
	// kindGateway is the row that tells where a gateway is active: cr-lrp-X, or lrp-X of a pinned router.
	kindGateway
	// kindInterface is lrp-X of a router's interface.
	kindInterface
	// kindPatch is any other end of a link between a router and a switch: X, or lrp-X of a distributed
	// router's gateway.
	kindPatch
)

func classify(r *bindingRow) bindingKind {
	isRouterSide := strings.HasPrefix(r.LogicalPort, routerPortPrefix)
	switch r.Type {
	case "", "virtual":
		return kindWorkload
	case typeLocalnet:
		return kindLocalnet
	case typeRedirect:
		if strings.HasPrefix(r.LogicalPort, redirectPrefix+routerPortPrefix) {
			return kindGateway
		}
	case typePinned:
		switch {
		case isGatewayLRP(r):
			return kindGateway
		case isRouterSide:
			return kindInterface
		}
		return kindPatch
	case typePatch:
		hasRedirectPort := r.Options["chassis-redirect-port"] != ""
		if isRouterSide && r.Chassis == nil && !hasRedirectPort {
			return kindInterface
		}
		return kindPatch
	}
	return kindOther
}

// isGatewayLRP reports whether a row is lrp-X of a port that Neutron marks as an external gateway.
func isGatewayLRP(r *bindingRow) bool {
	return strings.HasPrefix(r.LogicalPort, routerPortPrefix) && r.ExternalIDs["neutron:is_ext_gw"] == "True"
}

// binding is a Port_Binding. Its nat_addresses are stored apart, as natEntry rows.
type binding struct {
	driver.Port
	kind bindingKind
	// isGatewayLRP is set for the router's side of a gateway, whether or not the router is pinned.
	isGatewayLRP bool

	// datapath is the UUID of the port's switch or router.
	datapath string
	// chassis is the UUID of the chassis that has claimed the port, or "".
	chassis string
	// haGroup is the UUID of the HA_Chassis_Group whose chassis may host a gateway.
	haGroup string

	// localnet is set for kindLocalnet.
	localnet *driver.Localnet
	// patch is set for kindPatch and kindInterface.
	patch *patch
	// migration is set for a workload that has an additional chassis.
	migration *driver.Migration
}

// patch describes one end of a link between a router and a switch.
type patch struct {
	// peer is the name of the port at the other end.
	peer   string
	scopes driver.Scopes
}

// shared returns the part of a binding that package driver works with, or nil for nil.
func (b *binding) shared() *driver.Port {
	if b == nil {
		return nil
	}
	return &b.Port
}

// scopes returns the address scopes of one end of a link. The binding may be nil.
func (b *binding) scopes() driver.Scopes {
	if b == nil {
		return driver.Scopes{}
	}
	return ovsdb.Value(b.patch).scopes
}

// routerSideName returns lrp-X for the binding cr-lrp-X or lrp-X.
func (b *binding) routerSideName() string { return strings.TrimPrefix(b.Name, redirectPrefix) }

// switchSideName returns X for the binding cr-lrp-X or lrp-X.
func (b *binding) switchSideName() string {
	return strings.TrimPrefix(b.routerSideName(), routerPortPrefix)
}

// reservedAddresses returns the addresses of a port that only reserves them, as the port of a VIP does. Such a
// port is neither bound to a chassis nor meant to be. For any other port the result is nil.
func (b *binding) reservedAddresses() (addresses []string) {
	placed := b.chassis != "" || b.RequestedChassis != "" || b.Parent != ""
	if !b.Workload || placed {
		return nil
	}
	for _, cidr := range b.CIDRs {
		addresses = append(addresses, cidr.Addr().String())
	}
	return driver.SortedSet(addresses)
}

// parseBinding reads a Port_Binding. It returns the entries of nat_addresses separately, by resident port.
func parseBinding(r *bindingRow) (*binding, map[string]*natEntry) {
	var p driver.Parser
	b := &binding{
		kind:         classify(r),
		isGatewayLRP: isGatewayLRP(r),
		datapath:     r.Datapath,
		chassis:      ovsdb.Value(r.Chassis),
		haGroup:      ovsdb.Value(r.Group),
	}
	b.Port = p.Port("mac", driver.PortColumns{
		Type:         r.Type,
		Parent:       ovsdb.Value(r.ParentPort),
		Addresses:    r.MAC,
		PortSecurity: r.PortSecurity,
		Options:      r.Options,
		ExternalIDs:  r.ExternalIDs,
	})

	var nat map[string]natAddresses
	switch b.kind {
	case kindWorkload:
		b.parseWorkload(&p, r)
	case kindLocalnet:
		b.localnet = p.Localnet(r.Options, ovsdb.Value(r.Tag))
	case kindPatch, kindInterface:
		b.patch = &patch{peer: p.Key(r.Options, "peer"), scopes: p.Scopes(r.ExternalIDs)}
		nat = parseNATAddresses(&p, r, b.patch.peer)
	case kindOther, kindGateway:
	}

	b.Row = p.PortRow(tableBinding, r.UUID, r.LogicalPort, r.ExternalIDs)
	return b, newNATEntries(b, nat)
}

func (b *binding) parseWorkload(p *driver.Parser, r *bindingRow) {
	// A virtual port is bound only once its master has announced the address, so its up column is ignored.
	isBound := b.chassis != ""
	b.Up = isBound && (ovsdb.Value(r.Up) || b.Virtual != nil)

	b.migration = driver.ParseMigration(r.Additional, ovsdb.Value(r.Requested), r.Options)
	if b.Virtual != nil {
		b.Virtual.Master = p.Name("virtual_parent", ovsdb.Value(r.VirtualParent))
	}
}
