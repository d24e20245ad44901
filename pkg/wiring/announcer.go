package wiring

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// Announcer says how prefixes get to the BGP speaker, in the wirings without EVPN.
//
// For FRR, a prefix becomes an address or a route on a dummy device in a VRF. FRR redistributes
// what that VRF holds, and leaks it into its default BGP instance. The embedded speaker is given
// the prefixes directly.
type Announcer struct {
	// Embedded is set if the agent speaks BGP itself. The agent then creates neither NIC nor VRF,
	// and only clears NIC of what an earlier agent has put there for FRR.
	Embedded bool
	// NIC is the dummy device, bgp_nic, and VRF is bgp_vrf.
	NIC, VRF state.Device
	// Table is the routing table that the VRF is created with.
	Table state.Table
	AS    uint32
	// RouterID is unset if FRR's own should be used.
	RouterID netip.Addr
	// ClearVRFRoutes removes the routes of others from the VRF's table too.
	ClearVRFRoutes bool
}

// query asks for what wireVRF needs, and for FRR's peers.
func (a Announcer) query() state.Query {
	return state.Query{
		Devices:       []state.Device{a.VRF, a.NIC},
		ReservedTable: a.Table,
		BGPNIC:        a.NIC,
		Peers:         !a.Embedded,
	}
}

// wireVRF adds the VRF, its dummy device and FRR's leak out of the VRF. A device that exists
// already is used as it is, even if it has another table or is of another kind.
func (a Announcer) wireVRF(w *Wired, observed state.Observed, leak state.Leak) {
	table := a.Table
	if vrf, exists := observed.Devices[a.VRF]; exists && vrf.Kind == state.KindVRF {
		table = vrf.Table
	}
	w.State.Claims.BGPNIC = a.NIC
	w.State.Claims.Table = table
	if a.Embedded {
		return
	}

	w.State.Claims.WholeTable = a.ClearVRFRoutes
	if table != a.Table {
		object := "link " + string(a.VRF)
		w.addMinorFault(object, "it has table %d, not bgp_vrf_table_id %d, and is used as it is", table, a.Table)
	}

	leak.VRF = a.VRF
	w.State.FRR = state.FRR{AS: a.AS, RouterID: a.RouterID, Leak: leak}

	links := []state.Link{
		{Name: a.VRF, Kind: state.KindVRF, Table: a.Table, AnyKind: true},
		{Name: a.NIC, Kind: state.KindDummy, Master: a.VRF, AnyKind: true},
	}
	for _, link := range links {
		w.State.Links = append(w.State.Links, link)
		if device, exists := observed.Devices[link.Name]; exists && device.Kind != link.Kind {
			const cause = "it is a %s device, not a %s device, and is used as it is"
			w.addMinorFault(link.String(), cause, device.Kind, link.Kind)
		}
	}
}

// announce lists a prefix as exposed and, unless it is held back, adds its announcement. The
// caller says in the announcement whether FRR should get an address or a route.
func (a Announcer) announce(w *Wired, exposed Exposed, announcement state.Announcement) {
	w.Exposed = append(w.Exposed, exposed)
	if exposed.Held != "" {
		return
	}

	announcement.Prefix = exposed.Prefix
	switch {
	case a.Embedded:
		announcement.By = state.BySpeaker
	case announcement.By == state.ByRoute:
		announcement.Device = a.NIC
		announcement.Table = w.State.Claims.Table
	default:
		announcement.Device = a.NIC
	}
	w.State.Announcements = append(w.State.Announcements, announcement)
}
