package kernel

import (
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file finds the bridges whose routing table is shared: it holds a route of someone else's. A rule
// for the whole bridge would put that route in force, for the host's own traffic too.

// tableUse sums up the routes of a table, including those that the snapshot leaves out.
type tableUse struct {
	// hasOddRoutes is set if a route has a shape that the agent never gives one in a bridge's table.
	hasOddRoutes bool
	// devices has the devices of the other routes.
	devices set[state.Device]
}

// noteTableUse takes a route of a dump. got is what routeFrom has made of it.
func (s *snapshot) noteTableUse(r nlsock.Route, got route) {
	if r.Table == unix.RT_TABLE_MAIN || r.Table == unix.RT_TABLE_LOCAL {
		return
	}
	use := s.tableUses[r.Table]
	if use == nil {
		use = &tableUse{devices: set[state.Device]{}}
		s.tableUses[r.Table] = use
	}
	if s.hasBridgeRouteShape(got) {
		use.devices[got.Device] = true
	} else {
		use.hasOddRoutes = true
	}
}

// hasBridgeRouteShape reports whether r looks like one of the agent's routes in a provider bridge's table.
// Those are a default route onto the bridge, host routes, and routes to subnets through a gateway.
func (s *snapshot) hasBridgeRouteShape(r route) bool {
	if !r.plain || r.Class != 0 {
		return false
	}
	if r.To.Bits() == 0 {
		return !r.Via.IsValid() && s.links[r.Device].Kind != state.KindVLAN
	}
	return r.To.IsSingleIP() || r.Via.IsValid()
}

// isShared reports whether a bridge's table had a route of someone else's when the kernel was read.
func (s *snapshot) isShared(table state.Table, bridge state.Device) bool {
	use := s.tableUses[table]
	if use == nil {
		return false
	}
	for device := range use.devices {
		l, exists := s.links[device]
		if !exists || device == bridge {
			continue
		}
		isOnBridge := l.Parent == bridge
		hasOurAddress := slices.ContainsFunc(s.firstAddresses[device], isARPOrNDPAddress)
		if !isOnBridge || !s.isAgentsVLAN(l, hasOurAddress, isOnBridge) {
			return true
		}
	}
	return use.hasOddRoutes
}

// sharingDiffers reports whether the event of a route may change whether a bridge's table is shared. It
// need only see to the routes that the watcher otherwise ignores: the kernel's and BGP's. Those of BGP may be
// many, so it is left to the periodic check to find that the last has gone.
func (w watcher) sharingDiffers(r nlsock.Route, deleted bool) bool {
	bridge, isBridgeTable := w.bridgeOfTable[r.Table]
	if !isBridgeTable {
		return false
	}
	switch r.Protocol {
	case unix.RTPROT_KERNEL:
		return true
	case unix.RTPROT_BGP:
		return !deleted && !w.have.isShared(r.Table, bridge)
	}
	return false
}
