package recovery

import (
	"fmt"

	"ovn-bgp-agent/test/lab/fabric"
)

// A scenario is a few events that leave the site as they found it.
type scenario struct {
	name  string
	steps []step
}

// A step without a title is not shown. It prepares another step, or undoes it.
type step struct {
	title string
	event fabric.Event
}

// timed is a step on the first uplink.
func timed(title string, kind *fabric.Kind) step {
	return step{title, fabric.Event{Kind: kind, Uplink: 1}}
}

func untimed(kind *fabric.Kind, uplink int) step {
	return step{event: fabric.Event{Kind: kind, Uplink: uplink}}
}

var scenarios = []scenario{
	{"carrier", []step{
		timed("The carrier is lost", fabric.CarrierLost),
		timed("The carrier returns", fabric.CarrierBack),
	}},
	{"preferred", []step{
		untimed(fabric.LongerPath, 2),
		timed("The leaf with the shorter path loses its carrier", fabric.CarrierLost),
		untimed(fabric.CarrierBack, 1),
		untimed(fabric.ShortPath, 2),
	}},
	{"down", []step{
		timed("The device is set down", fabric.SetDown),
		timed("The device is set up", fabric.SetUp),
	}},
	{"device", []step{
		timed("The device is deleted", fabric.Deleted),
		timed("The device is made anew", fabric.Created),
		timed("The device is replaced by one with another MAC", fabric.Replaced),
	}},
	{"silence", []step{
		timed("The link falls silent", fabric.Silenced),
		timed("The silence ends", fabric.Heard),
	}},
	{"address", []step{
		timed("The link's addresses are removed", fabric.AddressesRemoved),
		timed("The link's addresses return", fabric.AddressesBack),
		timed("Further addresses are added", fabric.SpareAddressesAdded),
		timed("The further addresses are removed", fabric.SpareAddressesRemoved),
		timed("An announced address changes", fabric.LoopbackChanged),
		timed("The link's addresses change", fabric.AddressesChanged),
	}},
	{"mac", []step{
		timed("The node's MAC changes", fabric.NodeMACChanged),
		timed("The leaf's MAC changes", fabric.LeafMACChanged),
	}},
	{"restart", []step{
		timed("The leaf restarts gracefully", fabric.LeafRestarted),
		timed("The leaf's bgpd is killed", fabric.LeafKilled),
		timed("The leaf's bgpd starts again", fabric.LeafStarted),
	}},
	{"shutdown", []step{
		timed("The leaf shuts the session down", fabric.ShutDown),
		timed("The leaf enables the session", fabric.Enabled),
		timed("The leaf clears the session", fabric.Cleared),
	}},
	{"routes", []step{
		timed("The default routes are withdrawn", fabric.Withdrawn),
		timed("The default routes are announced", fabric.Announced),
		timed("The AS path grows", fabric.LongerPath),
		timed("The AS path shrinks", fabric.ShortPath),
		timed(fmt.Sprint(2*fabric.ManyRoutes, " routes are announced"), fabric.MoreRoutes),
		timed(fmt.Sprint(2*fabric.ManyRoutes, " routes are withdrawn"), fabric.FewRoutes),
	}},
	{"nexthop", []step{
		timed("The next hop becomes unusable", fabric.BadNextHop),
		timed("The next hop is usable again", fabric.OwnNextHop),
	}},
}
