package dataplane

import (
	"context"

	"ovn-bgp-agent/dataplane/state"
)

// Trace reads what the fast path's maps and FRR hold for an address, for "explain".
// It is safe for any goroutine.
func (d *Dataplane) Trace(ctx context.Context, q state.TraceQuery) (state.Trace, error) {
	trace := state.Trace{Taps: d.tapsForFlowCache(ctx)}

	var err error
	trace.FastPath, err = d.fast.lookup(q.IP)
	if err != nil || !q.FRR {
		return trace, err
	}

	trace.Stage, trace.Peers, err = d.frr.Trace(ctx, state.VPNPrefix{VNI: q.VNI, Prefix: q.Prefix})
	if err != nil {
		trace.FRRError = err.Error() // The rest of the trace is still of use.
	}
	return trace, nil
}

// tapsForFlowCache returns the device of each logical port, by which "explain" tells whether the
// flow cache serves the port. It returns nil if the cache is not active, or the switch cannot be read.
func (d *Dataplane) tapsForFlowCache(ctx context.Context) map[string]state.Device {
	cache := d.cache.status()
	if cache == nil || !cache.Active {
		return nil
	}
	layout, err := d.ovs.ReadLayout(ctx)
	if err != nil {
		return nil
	}
	return layout.Taps
}
