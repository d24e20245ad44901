package wiring

import (
	"net/netip"

	"ovn-bgp-agent/dataplane/state"
)

// Announcer says how prefixes get to the BGP speaker.
type Announcer struct {
	// Embedded is set when the agent speaks BGP itself. NIC is then only kept
	// free of what FRR was given earlier.
	Embedded bool
	NIC, VRF state.Device
	Table    state.Table
	AS       uint32
	// RouterID is unset when FRR's own should be used.
	RouterID netip.Addr
	// ClearTable also removes routes that are not ours from the VRF's table.
	ClearTable bool
}

func (a Announcer) query() state.Query {
	return state.Query{Devices: []state.Device{a.VRF, a.NIC}, Reserved: a.Table, Announcer: a.NIC, Peers: !a.Embedded}
}

// wire adds the VRF, its dummy device and FRR's leak out of it.
func (a Announcer) wire(w *Wired, seen state.Observed, leak state.Leak) {
	claims := &w.State.Claims
	claims.Announcer, claims.Table = a.NIC, a.Table
	vrf, exists := seen.Devices[a.VRF]
	if exists && vrf.Kind == state.KindVRF {
		claims.Table = vrf.Table
	}
	if a.Embedded {
		return
	}
	claims.WholeTable = a.ClearTable
	if claims.Table != a.Table {
		w.warn("link "+string(a.VRF), "it has table %d, not bgp_vrf_table_id %d, and is used as it is", vrf.Table, a.Table)
	}
	leak.VRF = a.VRF
	w.State.FRR = state.FRR{AS: a.AS, RouterID: a.RouterID, Leak: leak}
	for _, l := range []state.Link{
		{Name: a.VRF, Kind: state.KindVRF, Table: a.Table, AnyKind: true},
		{Name: a.NIC, Kind: state.KindDummy, Master: a.VRF, AnyKind: true},
	} {
		w.State.Links = append(w.State.Links, l)
		if got, exists := seen.Devices[l.Name]; exists && got.Kind != l.Kind {
			w.warn(l.String(), "it is a %s device, not a %s device, and is used as it is", got.Kind, l.Kind)
		}
	}
}

// announce adds e to the exposed prefixes and, unless it is held, announces it.
func (a Announcer) announce(w *Wired, e Exposed, ann state.Announcement) {
	w.Exposed = append(w.Exposed, e)
	if e.Held != "" {
		return
	}
	ann.Prefix = e.Prefix
	switch {
	case a.Embedded:
		ann.By = state.BySpeaker
	case ann.By == state.ByRoute:
		ann.Device, ann.Table = a.NIC, w.State.Claims.Table
	default:
		ann.Device = a.NIC
	}
	w.State.Announcements = append(w.State.Announcements, ann)
}
