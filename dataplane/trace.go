package dataplane

import (
	"context"

	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// Trace reads what the fast path's maps and FRR hold for an address.
func (d *Dataplane) Trace(ctx context.Context, q state.TraceQuery) (trace state.Trace, err error) {
	if cache := d.cache.status(); cache != nil && cache.Active {
		if layout, err := ovs.ReadLayout(ctx); err == nil { // Without it, no tap is named.
			trace.Taps = layout.Taps
		}
	}
	if trace.FastPath, err = d.fast.lookup(q.IP); err != nil || !q.FRR {
		return trace, err
	}
	if trace.Stage, trace.Peers, err = d.frr.Follow(ctx, state.VPNPrefix{VNI: q.VNI, Prefix: q.Prefix}); err != nil {
		trace.FRRError = err.Error()
	}
	return trace, nil
}
