package fastpath

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
)

// report is the status as of the last refresh. Reading it never waits for one.
type report struct {
	state.FastPathStatus
	leaseEnd time.Time
}

const reasonLeaseExpired = "the lease has expired"

// Status tells whether the programs forward, and what they have counted since [Load].
func (f *FastPath) Status() state.FastPathStatus {
	last := f.report.Load()
	status := last.FastPathStatus
	status.Blockers, status.Hooks = slices.Clone(status.Blockers), slices.Clone(status.Hooks)
	if status.Active && time.Now().After(last.leaseEnd) {
		status.Active, status.Reason = false, reasonLeaseExpired
	}
	var err error
	if status.Forwarded, status.Passed, err = f.programs.Counters(); err != nil {
		status.Reason += fmt.Sprintf(" (%v)", err)
	}
	return status
}

var passedKinds = map[loader.TargetKind]string{
	loader.Host: "host_address", loader.Overlap: "overlap", loader.Unmanaged: "unmanaged",
}

// Lookup reads back what the maps hold for an address, or returns nil if nothing.
func (f *FastPath) Lookup(addr netip.Addr) (*state.FastMatch, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	prefix, target, err := f.programs.Target(addr.Unmap())
	if err != nil || !prefix.IsValid() {
		return nil, err
	}
	return &state.FastMatch{
		FastEntry: state.FastEntry{
			Prefix: prefix, VLAN: state.VLAN(target.VLAN), MAC: target.MAC,
			Bridge: f.mirror.links[target.Bridge].Name, Device: f.mirror.links[target.Device].Name,
		},
		Passed: passedKinds[target.Kind],
	}, nil
}

func (f *FastPath) publish() {
	status := state.FastPathStatus{Blockers: f.blockers()}
	var unattached []string
	for _, h := range f.plan.hooks {
		if err := f.attached[h.ifindex]; err != nil {
			h.Reason = err.Error()
		}
		if h.Attached = h.Reason == ""; !h.Attached {
			unattached = append(unattached, fmt.Sprintf("%s (%s)", h.Device, h.Reason))
		}
		status.Hooks = append(status.Hooks, h.Hook)
	}
	switch {
	case len(status.Blockers) > 0:
		status.Reason = "standing down: " + status.Blockers[0]
	case len(unattached) > 0 && len(unattached) == len(status.Hooks):
		status.Reason = "not attached to " + strings.Join(unattached, ", ")
	case f.leaseEnd.IsZero():
		status.Reason = reasonLeaseExpired
	case len(unattached) > 0:
		status.Active, status.Reason = true, "forwarding, except on "+strings.Join(unattached, ", ")
	case !slices.ContainsFunc(status.Hooks, func(h state.Hook) bool { return h.Role == state.RoleUplink }):
		status.Active, status.Reason = true, "forwarding between provider networks only: no route has a gateway on an uplink"
	default:
		status.Active, status.Reason = true, "forwarding: nothing on the host stands in the way"
	}
	if status.Active && f.limitation != "" {
		status.Reason += "; " + f.limitation
	}

	before := f.report.Swap(&report{status, f.leaseEnd})
	if reflect.DeepEqual(before.FastPathStatus, status) {
		return
	}
	switch {
	case before.Reason == status.Reason:
	case status.Active:
		f.opts.Log.Info("The fast path is up", "reason", status.Reason)
	default:
		f.opts.Log.Warn("The fast path is down and the kernel forwards", "reason", status.Reason)
	}
	if f.opts.Changed != nil {
		f.opts.Changed()
	}
}
