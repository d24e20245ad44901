// Package databases owns the agent's connections to the databases that it reads: the
// local Open vSwitch's, the central OVN database of the driver and, for the Northbound
// driver, the Southbound bindings. It combines them into a View.
//
// While a database is lost or empty, the View keeps what was last read completely, so
// that an outage withdraws nothing. Nothing survives a restart.
package databases

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovn/sb"
	"ovn-bgp-agent/pkg/vswitch"
)

// View is what the databases say about this node, and is the input of one pass. What it
// refers to is shared, and must not be modified.
type View struct {
	// Local is the last complete snapshot of the local Open vSwitch database.
	Local vswitch.Snapshot
	// Servers has the addresses that the node must reach to read its databases.
	Servers Servers
	// Intent is the last complete Intent. It is valid only if Loaded is set.
	Intent intent.Intent
	Loaded bool
	// WithoutBindings says why the Northbound driver has no Southbound bindings.
	WithoutBindings string
	// Incomplete, if set, says why the View could not be brought up to date. A lost
	// connection alone does not set it, since the rows are kept: see Sources.Databases.
	Incomplete error

	// firstFlows holds the routers whose flows the driver's first Intent has asked for. It is nil until then.
	firstFlows *[]string
}

// Read runs the driver on the rows received so far, and returns the current View. A part
// that cannot be read at present stays as it was in the last View.
//
// Read also connects to OVN, or moves to other servers, as the configuration and the
// local database say. It does not wait for a download.
func (s *Sources) Read(cfg config.Config) View {
	s.last.Incomplete = s.updateView(cfg, &s.last)
	s.last.Servers = s.resolver.resolve(
		string(cfg.OVSDB),
		string(cfg.OVN.NB.Remote),
		string(cfg.OVN.SB.Remote),
		string(cfg.LocalOVN.NB),
		s.last.Local.NBRemote,
		s.last.Local.SBRemote,
	)
	return s.last
}

// updateView replaces those parts of a View that can be read now. It returns why the
// others cannot.
func (s *Sources) updateView(cfg config.Config, view *View) error {
	local, err := s.vswitch.Snapshot()
	if errors.Is(err, intent.ErrNotLoaded) {
		return fmt.Errorf("Open_vSwitch: %w", err)
	}
	if err != nil {
		return err
	}

	bound, withoutBindings, bindingsErr := s.bindings.read(cfg, local)
	local.Chassis.Bound = bound
	local.Chassis.RouterFlows = s.routerFlows.read()
	view.Local = local
	view.WithoutBindings = withoutBindings

	// The driver's download starts without waiting for the bindings. Meanwhile it is told
	// to expect them, or it would ask for the further rows that it needs without them.
	expected := local.Chassis
	if bindingsErr != nil {
		expected.Bound = &intent.Bindings{}
	}
	policy := mode.Policy(cfg)
	s.Driver.Follow(expected, policy)
	endpointErr := s.connectToOVN(cfg, local)
	if bindingsErr != nil {
		return cmp.Or(endpointErr, bindingsErr)
	}

	// Even without a usable endpoint, the driver may have rows from an earlier one.
	in, err := s.Driver.Intent(local.Chassis, policy)
	// The first Intent must not withdraw what the previous agent announced, for lack of a router's flows.
	flowsPending := err == nil && s.routerFlows.want(cfg, local, in.WantedFlows)
	if flowsPending && !view.Loaded && view.lacksFirstFlows(in.WantedFlows, s.routerFlows.complete) {
		err = intent.ErrAwaitingRows
	}
	if err == nil {
		view.Intent = in
		view.Loaded = true
	}
	// It is no fault that the last Intent stands in while the driver waits for more rows.
	onlyAwaitingRows := view.Loaded && errors.Is(err, intent.ErrAwaitingRows)
	unregistered := in.UnknownChassis || withoutBindings == sb.ErrUnknownChassis.Error()
	switch {
	case endpointErr != nil:
		return endpointErr
	case err != nil && !onlyAwaitingRows:
		return fmt.Errorf("%s: %w", s.ovn.name, err)
	case unregistered && local.ControllerOf(local.Chassis.ID).HasRun:
		return fmt.Errorf("OVN_Southbound has no chassis %q, so no port is bound here; "+
			"check external_ids:system-id of Open vSwitch, and the log of ovn-controller", local.Chassis.ID)
	}
	return nil
}

// lacksFirstFlows reports whether the flows are incomplete of a router that was wanted at the first call, and
// still is. Later routers do not count, since there may always be one more.
func (v *View) lacksFirstFlows(wanted, complete []string) bool {
	if v.firstFlows == nil {
		v.firstFlows = &wanted
	}
	return slices.ContainsFunc(*v.firstFlows, func(router string) bool {
		return slices.Contains(wanted, router) && !slices.Contains(complete, router)
	})
}
