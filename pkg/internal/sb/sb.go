// Package sb holds the drivers that read the OVN Southbound database:
// ovn_bgp_driver and ovn_stretched_l2_bgp_driver.
package sb

import (
	"slices"
	"strings"

	"ovn-bgp-agent/pkg/internal/driver"
	"ovn-bgp-agent/pkg/internal/ovsdb"
)

// New returns ovn_bgp_driver, with nothing loaded.
func New() driver.Driver { return driver.New(database(), newView) }

// topology is what both drivers know: how routers are linked to switches.
type topology struct {
	datapaths *driver.Table[*driver.Row]
	bindings  *driver.Table[*binding]

	byName             *driver.Index[*binding]
	interfacesByRouter *driver.Index[*binding]
}

func newTopology(w *driver.Watch) topology {
	t := topology{datapaths: driver.NewTable[*driver.Row](w), bindings: driver.NewTable[*binding](w)}
	t.byName = t.bindings.Index(func(b *binding) string { return b.Name })
	t.interfacesByRouter = t.byDatapath(kindInterface)
	return t
}

func (t topology) byDatapath(kinds ...bindingKind) *driver.Index[*binding] {
	return t.index(kinds, func(b *binding) string { return b.datapath })
}

func (t topology) byChassis(kinds ...bindingKind) *driver.Index[*binding] {
	return t.index(kinds, func(b *binding) string { return b.chassis })
}

func (t topology) index(kinds []bindingKind, key func(*binding) string) *driver.Index[*binding] {
	return t.bindings.Index(func(b *binding) string {
		if !slices.Contains(kinds, b.kind) {
			return ""
		}
		return key(b)
	})
}

func (t topology) Empty() bool { return t.datapaths.Empty() }

// switchSide returns the port of a gateway on its provider network, or nil.
func (t topology) switchSide(gateway *binding) *binding {
	return t.byName.First(strings.TrimPrefix(gateway.Name, gatewayPrefix))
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

	chassisByName          *driver.Index[*chassis]
	balancersByName        *driver.Index[*balancer]
	workloadsByChassis     *driver.Index[*binding]
	gatewaysByChassis      *driver.Index[*binding]
	workloadsByDatapath    *driver.Index[*binding]
	vipsByDatapath         *driver.Index[*binding]
	localnetsByPhysnet     *driver.Index[*binding]
	translationsByResident *driver.Index[*translation]
}

func newView(w *driver.Watch) driver.View {
	v := &view{
		topology:     newTopology(w),
		chassis:      driver.NewTable[*chassis](w),
		balancers:    driver.NewTable[*balancer](w),
		groups:       driver.NewTable[*group](w),
		translations: driver.NewTable[*translation](w),
	}
	v.chassisByName = v.chassis.Index(func(c *chassis) string { return c.Name })
	v.balancersByName = v.balancers.Index(func(b *balancer) string { return b.Name })
	v.workloadsByChassis = v.byChassis(kindVM, kindVirtual)
	v.gatewaysByChassis = v.byChassis(kindGateway)
	v.workloadsByDatapath = v.byDatapath(kindVM, kindVirtual, kindVIP)
	v.vipsByDatapath = v.bindings.Index(func(b *binding) string {
		if b.balancer == "" {
			return ""
		}
		return b.datapath
	})
	v.localnetsByPhysnet = v.bindings.Index(func(b *binding) string { return b.physnet })
	v.translationsByResident = v.translations.Index(func(t *translation) string { return t.resident })
	return v
}

func (v *view) Add(c ovsdb.Change) {
	switch r := c.Row.(type) {
	case *bindingRow:
		v.putBinding(parseBinding(r), c.Deleted)
	case *datapathRow:
		v.datapaths.Put(parseDatapath(r), c.Deleted)
	case *chassisRow:
		v.chassis.Put(parseChassis(r), c.Deleted)
	case *balancerRow:
		v.balancers.Put(parseBalancer(r), c.Deleted)
	case *groupRow:
		v.groups.Put(parseGroup(r), c.Deleted)
	}
}

func (v *view) putBinding(b *binding, deleted bool) {
	if old := v.bindings.Get(b.ID); old != nil {
		for resident := range old.nat() {
			if _, stays := b.nat()[resident]; deleted || !stays {
				v.translations.Put(old.translation(resident), true)
			}
		}
	}
	for resident := range b.nat() {
		v.translations.Put(b.translation(resident), deleted)
	}
	v.bindings.Put(b, deleted)
}
