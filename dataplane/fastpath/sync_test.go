//go:build lab

package fastpath

import (
	"net/netip"
	"testing"

	"ovn-bgp-agent/dataplane/state"
)

// No guard runs here, so only Sync could notice what changes on the host.
func TestSyncReadsTheHostOnlyForNewBridges(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.load(Options{Uplinks: []state.Device{"up0", "late"}}, mapCapacity)
	r.sync()
	r.ip(r.node, "link add late type veth peer name late-peer\nrule add fwmark 1 lookup 1490")
	seesLate := func() bool { return !r.fast.plan.hasUnusableHook() }

	added := entry(netip.MustParseAddr("192.0.2.77"), brEx, brEx.peer)
	r.toggleEntry(added)
	if got, err := r.fast.Lookup(added.Prefix.Addr()); err != nil || got == nil || got.FastEntry != added {
		t.Errorf("the maps hold %+v, %v; want %+v", got, err, added)
	}
	if blockers := r.fast.Status().Blockers; seesLate() || len(blockers) > 0 {
		t.Errorf("a change of one entry has read the host: the hooks are %v, and the blockers %q", r.fast.plan.hooks, blockers)
	}

	r.want.Bridges[1].OnlyPatchPorts = true
	r.sync()
	if !seesLate() {
		t.Errorf("a change of a bridge has not read the devices: the hooks are %v", r.fast.plan.hooks)
	}
}
