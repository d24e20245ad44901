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

// publishedStatus is the status as of the last refresh. It never changes, so that
// [FastPath.Status] can read it without waiting for a refresh in progress.
type publishedStatus struct {
	status   state.FastPathStatus
	leaseEnd time.Time
}

const reasonLeaseExpired = "the lease has expired"

// Status tells whether the programs forward, and what they have counted since [Load].
func (f *FastPath) Status() state.FastPathStatus {
	published := f.published.Load()
	status := published.status
	status.Blockers = slices.Clone(status.Blockers)
	status.Hooks = slices.Clone(status.Hooks)
	if status.Active && time.Now().After(published.leaseEnd) {
		status.Active = false
		status.Reason = reasonLeaseExpired
	}

	var err error
	status.Forwarded, status.Passed, err = f.programs.Counters()
	if err != nil {
		status.Reason += fmt.Sprintf(" (%v)", err)
	}
	return status
}

// passReasons names, for each kind of target that the programs leave to the kernel, the
// reason under which they count its packets.
var passReasons = map[loader.TargetKind]string{
	loader.Host:      "host_address",
	loader.Overlap:   "overlap",
	loader.Unmanaged: "unmanaged",
}

// Lookup reads back what the maps hold for an address. It returns nil if they hold nothing.
func (f *FastPath) Lookup(addr netip.Addr) (*state.FastMatch, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	prefix, target, err := f.programs.Target(addr.Unmap())
	if err != nil || !prefix.IsValid() {
		return nil, err
	}
	entry := state.FastEntry{
		Prefix: prefix,
		Bridge: f.snapshot.links[target.Bridge].Name,
		VLAN:   state.VLAN(target.VLAN),
		Device: f.snapshot.links[target.Device].Name,
		MAC:    target.MAC,
	}
	return &state.FastMatch{FastEntry: entry, PassReason: passReasons[target.Kind]}, nil
}

// publish stores the status for [FastPath.Status], and reports it if it has changed.
func (f *FastPath) publish() {
	status := state.FastPathStatus{Blockers: f.blockers(), Hooks: f.hookStatuses()}
	status.Active, status.Reason = f.summarise(status.Blockers, status.Hooks)
	if status.Active && f.limitation != "" {
		status.Reason += "; " + f.limitation
	}

	before := f.published.Swap(&publishedStatus{status: status, leaseEnd: f.leaseEnd})
	if reflect.DeepEqual(before.status, status) {
		return
	}
	if status.Reason != before.status.Reason {
		f.logStatus(status)
	}
	if f.opts.Changed != nil {
		f.opts.Changed()
	}
}

func (f *FastPath) hookStatuses() []state.Hook {
	var statuses []state.Hook
	for _, h := range f.plan.hooks {
		status := h.Hook
		attachErr := f.attached[h.ifindex]
		if attachErr != nil {
			status.Reason = attachErr.Error()
		}
		status.Attached = status.Reason == ""
		statuses = append(statuses, status)
	}
	return statuses
}

// summarise says whether the programs forward, and why, in a sentence for the operator.
func (f *FastPath) summarise(blockers []string, hooks []state.Hook) (active bool, reason string) {
	var unattached []string
	hasUplink := false
	for _, h := range hooks {
		if !h.Attached {
			unattached = append(unattached, fmt.Sprintf("%s (%s)", h.Device, h.Reason))
		}
		hasUplink = hasUplink || h.Role == state.RoleUplink
	}

	switch {
	case len(blockers) > 0:
		return false, "standing down: " + blockers[0]
	case len(unattached) > 0 && len(unattached) == len(hooks):
		return false, "not attached to " + strings.Join(unattached, ", ")
	case f.leaseEnd.IsZero():
		return false, reasonLeaseExpired
	case len(unattached) > 0:
		return true, "forwarding, except on " + strings.Join(unattached, ", ")
	case !hasUplink:
		return true, "forwarding between provider networks only: no route has a gateway on an uplink"
	}
	return true, "forwarding: nothing on the host stands in the way"
}

func (f *FastPath) logStatus(status state.FastPathStatus) {
	if status.Active {
		f.opts.Log.Info("The fast path is up", "reason", status.Reason)
	} else {
		f.opts.Log.Warn("The fast path is down and the kernel forwards", "reason", status.Reason)
	}
}
