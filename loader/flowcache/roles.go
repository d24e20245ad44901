package flowcache

import (
	"errors"
	"fmt"
)

// Role says which end of a flow a device is. A flow is cached only between a tap and an uplink.
type Role uint32

// The roles.
const (
	Tap    = Role(bpfRoleROLE_TAP)
	Uplink = Role(bpfRoleROLE_UPLINK)
)

// StartCaching lets the programs learn a device's flows. It fails if the device's place in the
// map of roles is taken; see role_of in bpf/flowcache/flowcache.c.
func (p *Programs) StartCaching(ifindex int, role Role) error {
	roles := p.objects.Roles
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
	removeErr := p.objects.Roles.Put(p.roleIndex(ifindex), bpfRoleROLE_NONE)
	invalidateErr := p.Invalidate()
	return errors.Join(removeErr, invalidateErr)
}

// roleIndex returns a device's place in the map of roles, which is the low bits of its ifindex.
func (p *Programs) roleIndex(ifindex int) uint32 {
	return uint32(ifindex) % p.objects.Roles.MaxEntries()
}
