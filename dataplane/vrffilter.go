package dataplane

import (
	"fmt"
	"reflect"
	"slices"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
)

// This file holds the phases of the VRF filter: an nftables table that keeps the packets of a VNI
// away from the host's own services.

const vrfFilterObject = "VRF filter"

// filterVRFs writes the filter before any device is made, so that a new VRF is never unfiltered. It
// also covers the VRFs that the State no longer lists, because they carry packets until they are
// deleted.
func (p *pass) filterVRFs() {
	if p.want.VRFFilter {
		p.filteredVRFs, p.err = p.reader.VRFs(p.want)
	}
	if p.err == nil {
		p.writeVRFFilter(p.filteredVRFs)
	}
}

// trimVRFFilter takes the VNIs whose devices have just been deleted out of the filter. It reads the
// VRFs again, since their addresses may have changed during the pass.
func (p *pass) trimVRFFilter() {
	if !p.want.VRFFilter || p.wiring.vrfFilter != nil {
		return
	}
	vrfs, err := p.reader.VRFs(p.want)
	if err != nil {
		p.err = err
		return
	}
	if p.hasReleasedAll() {
		vrfs = slices.DeleteFunc(vrfs, func(v kernel.VRF) bool { return !v.Wanted })
	}
	// Without this test, a dry run would list the changes of filterVRFs a second time.
	unchanged := slices.EqualFunc(vrfs, p.filteredVRFs, func(a, b kernel.VRF) bool {
		return reflect.DeepEqual(a, b)
	})
	if !unchanged {
		p.writeVRFFilter(vrfs)
	}
}

// cleanUpVRFFilter removes the filter, unless the cleanup may have left a VNI behind.
func (p *pass) cleanUpVRFFilter() {
	if p.hasReleasedAll() {
		p.removeVRFFilter()
	}
}

func (p *pass) removeVRFFilter() {
	changes, err := p.writer.syncVRFFilter(nil)
	p.record(vrfFilterObject, changes, err)
}

// hasReleasedAll reports whether it is certain that the devices of all former VNIs are gone.
func (p *pass) hasReleasedAll() bool {
	hasMajorFault := slices.ContainsFunc(p.result.Faults, func(f state.Fault) bool { return !f.Minor })
	return p.mayPrune() && !p.unwiringIncomplete && !hasMajorFault
}

// writeVRFFilter makes the filter cover these VRFs. If there are none, it removes the filter, unless
// the State is partial.
func (p *pass) writeVRFFilter(vrfs []kernel.VRF) {
	needed := len(vrfs) > 0
	if !needed && p.want.Partial {
		return
	}
	changes, err := p.writer.syncVRFFilter(vrfs)
	p.addChanges(changes...)
	if err == nil {
		return
	}
	// The fault is minor if the filter could not be removed, since a filter for no VRF stops no
	// traffic.
	p.addFault(state.Fault{Object: vrfFilterObject, Cause: err.Error(), Minor: !needed})
	if needed {
		p.wiring.vrfFilter = fmt.Errorf("%s: %w", vrfFilterObject, err)
	}
}
