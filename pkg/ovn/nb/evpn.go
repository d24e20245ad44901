package nb

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/bgpvpn"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
)

// NewEVPN returns nb_ovn_bgp_driver for exposing_method = vrf, with no rows loaded yet. It follows the rules
// of New, except that a provider network is a mapped network whose switch is annotated with a VNI.
func NewEVPN() driver.Driver {
	db := database()
	for i := range db.Tables {
		db.Tables[i].Omit = nil
	}
	db.Tables = append(db.Tables, ovsdb.Table{Name: tableDHCP, Model: &dhcpRow{}, Rows: ovsdb.ByPattern})
	return driver.New(db, newEVPNTables)
}

// evpnSwitch is a Logical_Switch with its EVPN annotations.
type evpnSwitch struct {
	driver.Row
	// vni is zero if the switch is in no EVPN.
	vni     state.VNI
	targets intent.Targets
	// mtu is zero if the switch gives no usable MTU.
	mtu int
}

func parseEVPNSwitch(r *switchRow) *evpnSwitch {
	vni, targets, err := bgpvpn.Switch(r.ExternalIDs)
	sw := &evpnSwitch{Row: *parseSwitch(r), vni: vni, targets: targets}
	if err != nil {
		sw.Fault = err.Error()
	}
	if mtu, err := strconv.ParseUint(r.ExternalIDs["neutron:mtu"], 10, 16); err == nil {
		sw.mtu = int(mtu)
	}
	return sw
}

// evpnTables adds the rows that only the EVPN driver reads, and implements driver.Tables.
type evpnTables struct {
	*tables
	evpnSwitches *driver.Table[*evpnSwitch]
	dhcp         *dhcpTable
}

func newEVPNTables(tracker *driver.Tracker) driver.Tables {
	return &evpnTables{
		tables:       newTables(tracker),
		evpnSwitches: driver.NewTable[*evpnSwitch](tracker),
		dhcp:         newDHCPTable(tracker),
	}
}

// Add implements driver.Tables.
func (t *evpnTables) Add(c ovsdb.Change) {
	t.tables.Add(c)
	switch r := c.Row.(type) {
	case *switchRow:
		t.evpnSwitches.Put(parseEVPNSwitch(r), c.Deleted)
	case *dhcpRow:
		t.dhcp.Put(parseDHCP(r), c.Deleted)
	case *portRow:
		t.dhcp.putPort(r, c.Deleted)
	}
}

// Inherit implements driver.Heir.
func (t *evpnTables) Inherit(replaced driver.Tables) { t.tables.Inherit(replaced.(*evpnTables).tables) }

// evpnSwitchOf returns the switch of a localnet port, or nil.
func (t *evpnTables) evpnSwitchOf(localnet *port) *evpnSwitch {
	return t.evpnSwitches.Get(t.switchUUIDOf(localnet))
}

// Decide implements driver.Tables.
func (t *evpnTables) Decide(b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	d := t.newEVPNDecider(t.newDecider(b, chassis, policy))
	d.addEVPNNetworks()
	routers := d.exposeAll()
	if policy.Tenants != intent.TenantsNone && !policy.AdvertiseSubnets {
		for _, r := range routers {
			d.exposeInterfaceAddresses(r)
		}
	}
	b.AddProviderSubnets(t.subnets, d.segmentsOfSharedVNIs())
	b.AddUnmapped(d.unmappedPorts(t.annotatedSegments()))
}

// Needs implements driver.Tables. It requests all ports of the networks with a VNI, since only the ports lead
// to a network's subnets.
func (t *evpnTables) Needs(n driver.Needs, b *driver.Builder, chassis intent.Chassis, policy intent.Policy) {
	r := t.newRequester(b, chassis, policy)
	// Only its switch tells whether a network has a VNI.
	r.needLocalnets(n, func(*driver.Localnet) bool { return true })

	d := t.newEVPNDecider(r.decider)
	d.addEVPNNetworks()
	ports := n.For(driver.Networks, driver.StepNetwork).Next().Next() // The switches have taken two steps.
	for _, segment := range d.segmentsOfSharedVNIs() {
		ports.Require(portsOfSwitch(segment.SwitchKey))
	}
	for switchName := range d.providers {
		ports.Require(portsOfSwitch(switchName))
		t.dhcp.requireSubnetsOf(ports.Next(), switchName)
	}

	r.needPlacedHere(n)
	r.needWhatMayMoveHere(n.Prefetch())
}

// evpnDecider is a decider that finds its provider networks by their annotations.
type evpnDecider struct {
	*decider
	evpn *evpnTables
	// firstSwitchOf holds the first switch with each VNI. Its route targets are used for the whole VNI.
	firstSwitchOf map[state.VNI]*evpnSwitch
	// switchAt holds the name of the switch that has taken each VLAN of each bridge.
	switchAt map[bridgeVLAN]string
}

// bridgeVLAN is all that the host can tell the frames of two provider networks apart by.
type bridgeVLAN struct {
	bridge state.Device
	vlan   state.VLAN
}

func (t *evpnTables) newEVPNDecider(d *decider) evpnDecider {
	return evpnDecider{
		decider:       d,
		evpn:          t,
		firstSwitchOf: map[state.VNI]*evpnSwitch{},
		switchAt:      map[bridgeVLAN]string{},
	}
}

// addEVPNNetworks takes the place of decider.addNetworks.
func (d *evpnDecider) addEVPNNetworks() {
	for _, m := range d.chassis.Mappings {
		for _, localnet := range d.localnetsByPhysnet.All(string(m.Physnet)) {
			d.addEVPNNetwork(m, localnet)
		}
	}
}

// addEVPNNetwork adds the network of one localnet port, if its switch has a VNI. Of a switch with several
// mapped segments, only the first is added.
func (d *evpnDecider) addEVPNNetwork(m intent.Mapping, localnet *port) {
	sw := d.evpn.evpnSwitchOf(localnet)
	if sw == nil {
		return
	}
	d.bridged[sw.Name] = true

	usable := d.out.CheckRow(&sw.Row) && sw.vni != 0 && d.out.CheckRow(&localnet.Row)
	alreadyAdded := d.providers[sw.Name] != ""
	if !usable || alreadyAdded {
		return
	}

	at := bridgeVLAN{m.Bridge, localnet.localnet.VLAN}
	if other, taken := d.switchAt[at]; taken {
		d.out.AddFault(sw.Origin(fmt.Sprintf("%s already has tag %d on %s", other, at.vlan, at.bridge)))
		return
	}
	d.switchAt[at] = sw.Name

	network := driver.MappedNetwork(&localnet.Row, localnet.localnet, m, intent.NetworkOfSwitch(sw.Name))
	network.EVPN = &intent.EVPN{
		VNI:     sw.vni,
		Targets: d.targetsFor(sw),
		UUID:    localnet.ID,
		MTU:     sw.mtu,
		Subnets: d.evpn.dhcp.subnetsOf(d.out, sw.Name),
	}
	d.out.AddProviderNetwork(network)
	d.providers[sw.Name] = network.ID
}

// targetsFor returns the route targets for a switch's VNI. The networks of a VNI share one VRF, so the first
// switch decides them. A later switch with other targets is reported, but is still exposed.
func (d *evpnDecider) targetsFor(sw *evpnSwitch) intent.Targets {
	first := d.firstSwitchOf[sw.vni]
	if first == nil {
		d.firstSwitchOf[sw.vni] = sw
		return sw.targets
	}
	if !reflect.DeepEqual(first.targets, sw.targets) {
		const format = "%s has another distinguisher or other route targets for VNI %d, and those are used"
		d.out.AddFault(sw.Origin(fmt.Sprintf(format, first.Name, sw.vni)))
	}
	return first.targets
}

// segmentsOfSharedVNIs lists the segments, in the whole cloud, of each VNI that this chassis uses and that
// several networks share. Each VNI has its own address space, so only those networks can overlap.
func (d *evpnDecider) segmentsOfSharedVNIs() (segments []driver.Segment) {
	shared := map[state.VNI]bool{}
	for _, localnet := range d.localnets.All(driver.AllRows) {
		sw := d.evpn.evpnSwitchOf(localnet)
		if sw == nil || sw.Fault != "" {
			continue
		}
		first, usedHere := d.firstSwitchOf[sw.vni]
		if !usedHere {
			continue
		}

		if sw != first {
			shared[sw.vni] = true
		}
		segments = append(segments, driver.Segment{
			Localnet:  localnet.localnet,
			SwitchKey: sw.Name,
			Network:   intent.NetworkOfSwitch(sw.Name),
			VNI:       sw.vni,
		})
	}
	return slices.DeleteFunc(segments, func(s driver.Segment) bool { return !shared[s.VNI] })
}

// exposeInterfaceAddresses exposes a router's own addresses in its tenant subnets.
func (d *evpnDecider) exposeInterfaceAddresses(r *localRouter) {
	for _, iface := range d.interfacesOf(r.router) {
		if iface.Fault != "" || iface.Disabled {
			continue
		}
		for _, cidr := range iface.CIDRs {
			d.out.ExposeTenantAddress(iface.SwitchKey, intent.Address{
				IP:     cidr.Addr(),
				Kind:   intent.KindTenantPort,
				Origin: iface.Origin(""),
			})
		}
	}
}
