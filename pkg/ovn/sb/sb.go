// Package sb holds the drivers that read the OVN Southbound database:
// ovn_bgp_driver and ovn_stretched_l2_bgp_driver.
package sb

import (
	"cmp"
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// New returns ovn_bgp_driver, with nothing loaded.
func New() driver.Driver { return driver.New(database(), newView) }

// topology is what both drivers know: how routers are linked to switches.
type topology struct {
	datapaths *driver.Table[*driver.Row]
	bindings  *driver.Table[*binding]
	drops     *driver.Table[*driver.Row]

	byName             *driver.Index[*binding]
	interfacesByRouter *driver.Index[*binding]
	dropsByPort        *driver.Index[*driver.Row]
}

func newTopology(w *driver.Watch) topology {
	t := topology{datapaths: driver.NewTable[*driver.Row](w), bindings: driver.NewTable[*binding](w), drops: driver.NewTable[*driver.Row](w)}
	t.dropsByPort = t.drops.Index(func(r *driver.Row) string { return r.Name })
	t.byName = t.bindings.Index(func(b *binding) string { return b.Name })
	t.interfacesByRouter = t.byDatapath(kindInterface)
	return t
}

func (t topology) byDatapath(kind bindingKind) *driver.Index[*binding] {
	return t.index(kind, func(b *binding) string { return b.datapath })
}

func (t topology) byChassis(kind bindingKind) *driver.Index[*binding] {
	return t.index(kind, func(b *binding) string { return b.chassis })
}

func (t topology) index(kind bindingKind, key func(*binding) string) *driver.Index[*binding] {
	return t.bindings.Index(func(b *binding) string {
		if b.kind != kind {
			return ""
		}
		return key(b)
	})
}

// add stores a row of the tables that every driver reads alike.
func (t topology) add(c ovsdb.Change) {
	switch r := c.Row.(type) {
	case *datapathRow:
		t.datapaths.Put(parseDatapath(r), c.Deleted)
	case *flowRow:
		drop, ok := parseDrop(r)
		t.drops.Put(drop, c.Deleted || !ok)
	}
}

func (t topology) disabled(port string) bool { return t.dropsByPort.First(port) != nil }

// routerResource is zero for a datapath that is not one of Neutron's routers.
func (t topology) routerResource(datapath string) intent.Resource {
	return ovsdb.Value(t.datapaths.Get(datapath)).Neutron
}

func (t topology) networkOf(datapath string) intent.NeutronNetwork {
	return intent.NetworkOfSwitch(cmp.Or(ovsdb.Value(t.datapaths.Get(datapath)).Name, datapath))
}

// workloads lets the rules that both drivers share find their way between ports.
func (t topology) workloads() driver.Ports {
	return driver.Ports{Disabled: func(p *driver.Port) bool { return t.disabled(p.Name) }, Named: func(name string) *driver.Port {
		if b := t.byName.First(name); b != nil {
			return &b.Port
		}
		return nil
	}}
}

func (t topology) Empty() bool { return t.datapaths.Empty() }

// switchSide returns the port of a gateway on its provider network, or nil.
func (t topology) switchSide(gateway *binding) *binding { return t.byName.First(switchSideOf(gateway)) }

func switchSideOf(gateway *binding) string {
	return strings.TrimPrefix(strings.TrimPrefix(gateway.Name, redirectPrefix), routerPortPrefix)
}

// link joins a router to a tenant network.
type link struct {
	router *binding
	// peer is on the switch. It is nil if the database lacks it.
	peer *binding
}

func (t topology) links(router string) []link {
	var links []link
	for _, port := range t.interfacesByRouter.All(router) {
		// An older northd does not mark a gateway's own port with an option.
		if port.patch.peer != "" && t.byName.First(redirectPrefix+port.Name) == nil {
			links = append(links, link{port, t.byName.First(port.patch.peer)})
		}
	}
	return links
}

func scopesOf(b *binding) driver.Scopes {
	if b == nil {
		return driver.Scopes{}
	}
	return ovsdb.Value(b.patch).scopes
}

type view struct {
	topology
	chassis      *driver.Table[*chassis]
	balancers    *driver.Table[*balancer]
	groups       *driver.Table[*group]
	translations *driver.Table[*translation]
	portFIPs     *driver.Table[*portFIP]
	standby      *driver.Standby
	// translationsOf holds the translations of each binding that has some.
	translationsOf map[string]map[string]*translation

	chassisByName          *driver.Index[*chassis]
	balancersByGroup       *driver.Index[*balancer]
	balancersByDatapath    *driver.Index[*balancer]
	workloadsByChassis     *driver.Index[*binding]
	gatewaysByChassis      *driver.Index[*binding]
	externalsByRouter      *driver.Index[*binding]
	workloadsByDatapath    *driver.Index[*binding]
	workloadsByAdditional  *driver.Index[*binding]
	workloadsByDestination *driver.Index[*binding]
	patchesByDatapath      *driver.Index[*binding]
	gatewaysByGroup        *driver.Index[*binding]
	portFIPsByAddress      *driver.Index[*portFIP]
	unplacedByAddress      *driver.Index[*binding]
	localnetsByPhysnet     *driver.Index[*binding]
	translationsByResident *driver.Index[*translation]
	// localnets has them all, under the key tableBinding.
	localnets *driver.Index[*binding]
	subnets   *driver.Census
}

func newView(w *driver.Watch) driver.View {
	v := &view{
		topology:       newTopology(w),
		chassis:        driver.NewTable[*chassis](w),
		balancers:      driver.NewTable[*balancer](w),
		groups:         driver.NewTable[*group](w),
		translations:   driver.NewTable[*translation](w),
		portFIPs:       driver.NewTable[*portFIP](w),
		standby:        driver.NewStandby(w),
		translationsOf: map[string]map[string]*translation{},
	}
	v.chassisByName = v.chassis.Index(func(c *chassis) string { return c.Name })
	v.balancersByGroup = v.balancers.Index(func(b *balancer) string { return b.group })
	v.balancersByDatapath = v.balancers.MultiIndex(func(b *balancer) []string { return b.datapaths })
	v.workloadsByChassis = v.byChassis(kindWorkload)
	v.gatewaysByChassis = v.byChassis(kindGateway)
	v.externalsByRouter = v.bindings.Index(func(b *binding) string {
		if !b.external {
			return ""
		}
		return b.datapath
	})
	v.workloadsByDatapath = v.byDatapath(kindWorkload)
	v.workloadsByDestination = v.index(kindWorkload, func(b *binding) string { return b.Destination })
	v.workloadsByAdditional = v.bindings.MultiIndex(func(b *binding) []string { return ovsdb.Value(b.migration).Additional })
	v.patchesByDatapath = v.byDatapath(kindPatch)
	v.gatewaysByGroup = v.index(kindGateway, func(b *binding) string { return b.group })
	v.portFIPsByAddress = v.portFIPs.Index(func(f *portFIP) string { return f.ip.String() })
	v.unplacedByAddress = v.bindings.MultiIndex(func(b *binding) (addresses []string) {
		if b.unplaced() {
			for _, cidr := range b.CIDRs {
				addresses = append(addresses, cidr.Addr().String())
			}
		}
		return driver.Sorted(addresses)
	})
	v.localnetsByPhysnet = v.bindings.Index(func(b *binding) string { return string(ovsdb.Value(b.localnet).Physnet) })
	v.localnets = v.index(kindLocalnet, func(*binding) string { return tableBinding })
	v.subnets = v.bindings.Census(func(b *binding) (string, *driver.Port) { return b.datapath, &b.Port })
	v.translationsByResident = v.translations.Index(func(t *translation) string { return t.resident })
	return v
}

func (v *view) Add(c ovsdb.Change) {
	switch r := c.Row.(type) {
	case *bindingRow:
		v.putBinding(r, c.Deleted)
	case *chassisRow:
		v.chassis.Put(parseChassis(r), c.Deleted)
	case *memberRow:
		v.standby.PutMember(driver.TableMember, r.UUID, ovsdb.Value(r.Chassis), c.Deleted)
	case *driver.GroupRow:
		v.standby.PutGroup(r, c.Deleted)
	case *balancerRow:
		v.putBalancer(*parseBalancer(r), c.Deleted)
	case *groupRow:
		v.groups.Put(parseGroup(r), c.Deleted)
		for _, lb := range slices.Clone(v.balancersByGroup.All(r.UUID)) {
			v.putBalancer(*lb, false)
		}
	default:
		v.add(c)
	}
}

// putBalancer gives a load balancer the members of its group. Most groups serve
// logical flows, and are large, so the groups themselves are not indexed.
func (v *view) putBalancer(lb balancer, deleted bool) {
	if lb.group != "" {
		lb.datapaths = ovsdb.Value(v.groups.Get(lb.group)).datapaths
	}
	v.balancers.Put(&lb, deleted)
}

func (v *view) putBinding(r *bindingRow, deleted bool) {
	b, translations := parseBinding(r)
	v.bindings.Put(b, deleted)
	fip, hasFIP := parsePortFIP(b, r)
	v.portFIPs.Put(fip, deleted || !hasFIP)
	for resident, old := range v.translationsOf[b.ID] {
		if deleted || translations[resident] == nil {
			v.translations.Put(old, true)
		}
	}
	if delete(v.translationsOf, b.ID); deleted || len(translations) == 0 {
		return
	}
	v.translationsOf[b.ID] = translations
	for _, t := range translations {
		v.translations.Put(t, false)
	}
}
