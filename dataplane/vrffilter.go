package dataplane

import (
	"fmt"
	"reflect"
	"slices"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vrffilter"
)

// This file holds the phases that keep packets from a VNI out of the host.

const vrfFilterObject = "VRF filter"

func (w hostWriter) syncVRFFilter(vrfs []kernel.VRF) ([]state.Change, error) {
	return w.vrfFilter.Sync(vrfs)
}

func (dryRun) syncVRFFilter(vrfs []kernel.VRF) ([]state.Change, error) { return vrffilter.Plan(vrfs) }

// closeVRFs runs before any device is made, so that a new VRF is never open. It also
// covers the VRFs that the State does not name, because they still carry packets.
func (p *pass) closeVRFs() {
	if p.want.VRFFilter {
		p.closedVRFs, p.err = p.reader.VRFs(p.want)
	}
	if p.err == nil {
		p.writeVRFFilter(p.closedVRFs)
	}
}

// trimVRFFilter runs after the release of devices, and forgets the VNIs that went with it.
// It reads the VRFs again, since their addresses may have changed during the pass.
func (p *pass) trimVRFFilter() {
	if !p.want.VRFFilter || p.paths.vrfFilter != nil {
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
	// A dry run would list the same changes twice.
	unchanged := slices.EqualFunc(vrfs, p.closedVRFs, func(a, b kernel.VRF) bool { return reflect.DeepEqual(a, b) })
	if !unchanged {
		p.writeVRFFilter(vrfs)
	}
}

// retireVRFFilter keeps the filter if a cleanup may have left a VNI behind.
func (p *pass) retireVRFFilter() {
	if p.hasReleasedAll() {
		p.removeVRFFilter()
	}
}

func (p *pass) removeVRFFilter() { p.record(vrfFilterObject)(p.writer.syncVRFFilter(nil)) }

func (p *pass) hasReleasedAll() bool {
	failing := slices.ContainsFunc(p.result.Faults, func(f state.Fault) bool { return !f.Minor })
	return p.mayPrune() && !p.leftovers && !failing
}

func (p *pass) writeVRFFilter(vrfs []kernel.VRF) {
	needed := len(vrfs) > 0
	if !needed && p.want.Partial {
		return
	}
	changes, err := p.writer.syncVRFFilter(vrfs)
	p.result.Changes = append(p.result.Changes, changes...)
	if err == nil {
		return
	}
	// A table that could not be removed stops no traffic.
	p.fail(state.Fault{Object: vrfFilterObject, Cause: err.Error(), Minor: !needed})
	if needed {
		p.paths.vrfFilter = fmt.Errorf("%s: %w", vrfFilterObject, err)
	}
}

// checkVRFFilter asks for nftables even if the node has no VNI yet.
func (c *checker) checkVRFFilter() {
	if !c.want.VRFFilter {
		return
	}
	_, err := vrffilter.Plan([]kernel.VRF{{}})
	if err != nil {
		c.add(vrfFilterObject, state.Failure, err.Error(), "install the kernel modules nf_tables and nft_socket")
		return
	}
	c.add(vrfFilterObject, state.OK, "the kernel has nftables, which keeps VNIs out of the host", "")
}
