package flowcache

import (
	"errors"
	"fmt"
)

// Role says what a device is to the flows that meet it. A flow is cached only if each device that
// receives its packets has a role.
type Role uint32

// The roles.
const (
	// Tap and Uplink are the ends of a flow.
	Tap    = Role(bpfRoleROLE_TAP)
	Uplink = Role(bpfRoleROLE_UPLINK)
	// Tunnel is OVS's Geneve device. It is the end for GSO packets, and the others skip it.
	Tunnel = Role(bpfRoleROLE_TUNNEL)
	// Bridge is a device across which the host routes, and which cached packets skip.
	Bridge = Role(bpfRoleROLE_BRIDGE)
)

// Policy says what else cached packets may skip.
type Policy struct {
	// Tunnel is the ifindex of OVS's Geneve device, or zero.
	Tunnel int
	// Wrap allows flows into a tunnel, which skip the host's output path.
	Wrap bool
	// Unwrap lets frames from a tunnel skip the host's input path. Without it, they are looked
	// up only at the Geneve device.
	Unwrap bool
	// CheckWindows is set if the host's firewall acts on the connection state of forwarded
	// packets. The programs then drop the TCP segments that strict conntrack would find invalid.
	CheckWindows bool
}

// SetPolicy replaces the policy. If that differs from the last, it invalidates all entries.
func (p *Programs) SetPolicy(policy Policy) error {
	if policy == p.policy {
		return nil
	}
	err := p.objects.Variables[bpfVarPolicy].Set(bpfPolicy{
		Tunnel:       uint32(policy.Tunnel),
		Wrap:         policy.Wrap,
		Unwrap:       policy.Unwrap,
		CheckWindows: policy.CheckWindows,
	})
	if err != nil {
		return err
	}
	p.policy = policy
	return p.Invalidate()
}

// StartCaching lets the programs learn a device's flows. It fails if the device's place in the
// map of roles is taken; see role_of in bpf/flowcache/host.h.
func (p *Programs) StartCaching(ifindex int, role Role) error {
	roles := p.objects.Maps[bpfMapRoles]
	index := p.roleIndex(ifindex)

	var current bpfRole
	if err := roles.Lookup(index, &current); err != nil {
		return err
	}
	if current != bpfRoleROLE_NONE {
		return fmt.Errorf("another device's ifindex is also %d, modulo %d", index, roles.MaxEntries())
	}

	highBits := uint32(ifindex) - index
	return roles.Put(index, highBits|uint32(role))
}

// StopCaching stops caching a device's flows, and invalidates the entries of all devices. Call
// it only after [Programs.StartCaching] has succeeded for the device, since it would otherwise
// take the role of another device with the same place in the map.
func (p *Programs) StopCaching(ifindex int) error {
	// The role must go first, or a flow could still be learned in the new epoch.
	removeErr := p.objects.Maps[bpfMapRoles].Put(p.roleIndex(ifindex), bpfRoleROLE_NONE)
	invalidateErr := p.Invalidate()
	return errors.Join(removeErr, invalidateErr)
}

// roleIndex returns a device's place in the map of roles, which is the low bits of its ifindex.
func (p *Programs) roleIndex(ifindex int) uint32 {
	return uint32(ifindex) % p.objects.Maps[bpfMapRoles].MaxEntries()
}
