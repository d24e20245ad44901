package sb

import (
	"cmp"
	"net/netip"

	"ovn-bgp-agent/pkg/ovn/driver"
)

// The Southbound database has no NAT table. A router's floating IPs show only in the nat_addresses column of its
// gateway's port on the switch, from which OVN sends gratuitous ARPs. Each entry names a resident port, and OVN
// serves the entry's addresses on that port's chassis. The resident port is the VM's port for a distributed
// floating IP, and the gateway for all centralised ones.

// natAddresses is what the nat_addresses column of one binding lists for one resident port.
type natAddresses struct {
	endpoints []driver.Endpoint
	// entryFault is separate from the fault of the row. The column lists a whole router's floating IPs, and one
	// bad entry must not withdraw the others.
	entryFault string
}

// parseNATAddresses reads the nat_addresses of a binding, by resident port. peer is the binding's options:peer.
func parseNATAddresses(rowParser *driver.Parser, r *bindingRow, peer string) map[string]natAddresses {
	entries := r.NATAddresses
	if len(entries) == 0 || !rowParser.CheckCount("nat_addresses", len(entries), driver.MaxNATItems) {
		return nil
	}

	byPort := make(map[string]natAddresses, len(entries))
	for _, entry := range driver.SortedSet(entries) {
		var p driver.Parser
		port, endpoints := p.NATEntry(entry)
		if port == "" && r.Type == typePinned {
			port = peer // The entries of a pinned router name no port. They are served at its gateway.
		}
		if port == "" {
			continue
		}

		addresses := byPort[port]
		if p.Fault() == "" {
			addresses.endpoints = append(addresses.endpoints, endpoints...)
		}
		addresses.entryFault = cmp.Or(addresses.entryFault, p.Fault())
		byPort[port] = addresses
	}
	return byPort
}

// natEntry holds the NAT addresses of one resident port. It is stored as a row of its own, so that a change to a
// floating IP causes a pass only on the chassis of its port. Its Name and Fault are those of the binding that
// lists it, which is the gateway's port on the switch.
type natEntry struct {
	driver.Row
	natAddresses
	residentPort string
	// routerSide is the name of the gateway's port on the router.
	routerSide string
	// datapath is the UUID of the external network's switch.
	datapath string
}

func (e *natEntry) hasAddress(ip netip.Addr) bool {
	return driver.HasAddress(driver.CIDRsOf(e.endpoints), ip)
}

// newNATEntries makes a natEntry for each resident port of a binding.
func newNATEntries(b *binding, byPort map[string]natAddresses) map[string]*natEntry {
	if len(byPort) == 0 {
		return nil
	}

	entries := make(map[string]*natEntry, len(byPort))
	for port, addresses := range byPort {
		entries[port] = &natEntry{
			Row:          driver.Row{Table: b.Table, ID: b.ID + " " + port, Name: b.Name, Fault: b.Fault},
			natAddresses: addresses,
			residentPort: port,
			routerSide:   b.patch.peer,
			datapath:     b.datapath,
		}
	}
	return entries
}

// natTable holds the natEntry rows of all bindings.
type natTable struct {
	*driver.Table[*natEntry]
	byResidentPort *driver.Index[*natEntry]
	// ofBinding holds the entries by the UUID of their binding, and then by resident port.
	ofBinding map[string]map[string]*natEntry
}

func newNATTable(tracker *driver.Tracker) *natTable {
	t := &natTable{Table: driver.NewTable[*natEntry](tracker), ofBinding: map[string]map[string]*natEntry{}}
	t.byResidentPort = t.Index(func(e *natEntry) string { return e.residentPort })
	return t
}

// replace sets the entries of the binding with a UUID, and deletes those that it no longer has.
func (t *natTable) replace(bindingID string, entries map[string]*natEntry) {
	for port, old := range t.ofBinding[bindingID] {
		if entries[port] == nil {
			t.Put(old, true)
		}
	}
	for _, entry := range entries {
		t.Put(entry, false)
	}

	delete(t.ofBinding, bindingID)
	if len(entries) > 0 {
		t.ofBinding[bindingID] = entries
	}
}

// portFIP is the neutron:port_fip of a workload: the floating IP that Neutron last gave it. Its ID and Name are
// those of the workload's binding. It is stored apart, so that a change causes no pass on a chassis that reads only
// the rest of the binding.
type portFIP struct {
	driver.Row
	ip netip.Addr
}

// parsePortFIP reads the neutron:port_fip of a binding, and reports whether it has a valid one.
func parsePortFIP(b *binding, r *bindingRow) (_ *portFIP, valid bool) {
	fip := &portFIP{Row: driver.Row{ID: b.ID, Name: b.Name}}
	text := r.ExternalIDs["neutron:port_fip"]
	if text != "" && b.kind == kindWorkload {
		// The key only refines a decision, so a bad value is treated as no value, and not as a fault.
		fip.ip, _ = netip.ParseAddr(text)
	}
	return fip, fip.ip.IsValid()
}
