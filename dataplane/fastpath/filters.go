package fastpath

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/state"
	loader "ovn-bgp-agent/loader/fastpath"
)

// This file attaches and detaches the agent's tc filters, and looks for the filters of others.

// placeFilters attaches the programs where the plan wants them, and then detaches them
// from every other device.
func (f *FastPath) placeFilters() {
	// The first time, a previous agent's filter may be on any device.
	if f.toDetach == nil && f.snapshot.isComplete(partLinks) {
		f.toDetach = map[int]bool{}
		for ifindex := range f.snapshot.links {
			f.toDetach[ifindex] = true
		}
	}
	for ifindex := range f.attached {
		f.toDetach[ifindex] = true
	}

	f.attached = map[int]error{}
	for _, h := range f.plan.hooks {
		if !h.isUsable() {
			continue
		}
		err := f.programs.Attach(h.ifindex, programFor(h.Role))
		f.attached[h.ifindex] = err
		// A filter that could not be replaced is detached, or it would go on with its old maps.
		if err == nil {
			delete(f.toDetach, h.ifindex)
		}
	}

	for ifindex := range f.toDetach {
		_, err := loader.Detach(ifindex)
		if err != nil {
			f.opts.Log.Warn("Cannot remove a fast-path filter", "device", f.snapshot.links[ifindex].Name, "error", err)
			continue
		}
		delete(f.toDetach, ifindex)
	}
}

func programFor(role state.HookRole) loader.Hook {
	if role == state.RoleUplink {
		return loader.UplinkHook
	}
	return loader.BridgeHook
}

// Detach removes each of the agent's filters from every device, and nothing else. It returns the
// devices that had one, sorted. It needs only CAP_NET_ADMIN.
func Detach() (detached []state.Device, err error) {
	var s snapshot
	s.read(partLinks, Options{}, nil)
	errs := []error{s.failures[partLinks]}
	for _, device := range s.links {
		removed, err := loader.Detach(device.Index)
		if err != nil {
			errs = append(errs, fmt.Errorf("detach the fast path from %s: %w", device.Name, err))
		} else if removed {
			detached = append(detached, device.Name)
		}
	}
	slices.Sort(detached)
	return detached, errors.Join(errs...)
}

// findFilterBlockers names the tc filters and eBPF programs that a redirect would skip: those
// that come after the agent's on a hooked device, and all on the ingress of a bridge's VLAN device.
func findFilterBlockers(p plan) []string {
	var blockers blockerList
	var afterOurs, onVLANDevice []string

	for _, h := range p.hooks {
		if !h.isUsable() {
			continue
		}
		priorities, err := loader.OtherFilters(h.ifindex)
		blockers.addUnchecked(h.Device, err)
		for _, priority := range priorities {
			if priority >= loader.Priority {
				afterOurs = append(afterOurs, describeFilter(priority, h.Device))
			}
		}
	}

	for _, vlan := range p.vlans {
		priorities, err := loader.OtherFilters(vlan.Index)
		blockers.addUnchecked(vlan.Name, err)
		for _, priority := range priorities {
			onVLANDevice = append(onVLANDevice, describeFilter(priority, vlan.Name))
		}
		hasTCX, err := hasTCXIngressProgram(vlan)
		blockers.addUnchecked(vlan.Name, err)
		if hasTCX || vlan.XDP {
			onVLANDevice = append(onVLANDevice, fmt.Sprintf("the eBPF program on the ingress of %s", vlan.Name))
		}
	}

	blockers.add(afterOurs, "would be skipped", fmt.Sprintf("give it a priority below %d", loader.Priority))
	blockers.add(onVLANDevice, "would be skipped", "move it to the bridge, or set dataplane = ovs")
	return blockers
}

func describeFilter(priority uint16, device state.Device) string {
	return fmt.Sprintf("the tc ingress filter with priority %d on %s", priority, device)
}

func hasTCXIngressProgram(device host.Link) (bool, error) {
	found, err := link.QueryPrograms(link.QueryOptions{Target: device.Index, Attach: ebpf.AttachTCXIngress})
	kernelLacksTCX := errors.Is(err, ebpf.ErrNotSupported) || errors.Is(err, unix.EINVAL) // Before Linux 6.6.
	deviceIsGone := errors.Is(err, unix.ENODEV)
	if kernelLacksTCX || deviceIsGone {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return len(found.Programs) > 0, nil
}
