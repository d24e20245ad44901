package prereq

import (
	"context"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/firewall"
	"ovn-bgp-agent/dataplane/state"
)

// This file follows packets of announced addresses across the node, to find what others have put in their way.
// It sends none: lookup.go asks the kernel what it would do with them, and trace.go asks Open vSwitch.
//
// Only addresses on provider networks are followed, and only as far as the entrance of the integration bridge.
// So neither a tenant's subnets nor its security groups have a part in the result.

var aboutPath = subject{"path", state.CausePathBlocked}

const (
	// samplesPerWalk bounds the work of one walk. Later walks take the other addresses in turn.
	samplesPerWalk = 16
	// tracesPerWalk bounds the number of those that Open vSwitch is asked about.
	tracesPerWalk = 4
	// walkRetries is the number of ticks for which a failure must last, so that a pass can catch up with a change.
	walkRetries = 2
)

// outside holds an address of each family that stands for the rest of the world.
var outside = map[state.Family]netip.Addr{
	state.IPv4: netip.MustParseAddr("203.0.113.254"),
	state.IPv6: netip.MustParseAddr("2001:db8:ffff:ffff::fffe"),
}

// walker keeps what one walk passes on to the next.
type walker struct {
	// turn chooses the samples. It stands still after a failure, so that the next walk has the same ones.
	turn     int
	firewall firewall.DropWatcher
	tracer   tracer
}

// A sample is an announced address, and the device that its packets are routed to.
type sample struct {
	*state.Announcement
	device link
}

func (s sample) address() netip.Addr { return s.Prefix.Addr() }

func (s sample) family() state.Family { return state.FamilyOf(s.address()) }

// checkWalk is the check that a Monitor repeats. Where another check has failed, that is the better reason.
func (m *Monitor) checkWalk(ctx context.Context, w *walker) []state.Finding {
	isOtherFailure := func(f state.Finding) bool { return isFailure(f) && f.Cause != aboutPath.cause }
	return confirm(ctx, func() (state.Finding, int) {
		if slices.ContainsFunc(m.Report().Findings, isOtherFailure) {
			return aboutPath.ok("it is not followed"), 0
		}
		return w.walk(ctx, m.current()), walkRetries
	})
}

// walk returns the first obstacle that it finds.
func (w *walker) walk(ctx context.Context, needs Needs) state.Finding {
	passable := aboutPath.ok("nothing is in the way of the announced addresses")
	if needs.Path.want == nil || needs.Path.Carrier != Routing {
		return passable
	}
	samples := chooseSamples(needs.Path.want.Announcements, w.turn, readDevice)
	if len(samples) == 0 {
		return passable
	}

	if chain := w.firewall.DropsAll(needs.Path.announces); chain != "" {
		return aboutPath.failure(chain+" drops every forwarded packet", "let it accept the VMs' packets")
	}
	entrances := findEntrances(&needs.Path)
	for _, s := range samples {
		if finding := lookUp(s, entrances[s.family()]); isFailure(finding) && s.isWired() {
			return finding
		}
	}
	for _, s := range onePerDevice(samples) {
		if finding := w.tracer.trace(ctx, s, needs); isFailure(finding) {
			return finding
		}
	}
	w.turn++
	return passable
}

// chooseSamples takes addresses from all over the list, and others at each turn.
func chooseSamples(
	announcements []state.Announcement, turn int, readDevice func(state.Device) link,
) (samples []sample) {
	devices := map[state.Device]link{}
	stride := len(announcements)/samplesPerWalk + 1
	for i := turn % stride; i < len(announcements); i += stride {
		a := &announcements[i]
		route := a.Path.Route
		onProviderNetwork := a.Prefix.IsSingleIP() && route.Device != "" && !route.Via.IsValid()
		if !onProviderNetwork {
			continue
		}
		device, known := devices[route.Device]
		if !known {
			device = readDevice(route.Device)
			devices[route.Device] = device
		}
		if device.Up { // Any other is a fault of the wiring.
			samples = append(samples, sample{a, device})
		}
	}

	// Starting at another sample gives each device its turn among the few that are traced.
	first := turn % max(len(samples), 1)
	return slices.Concat(samples[first:], samples[:first])
}

// onePerDevice returns the first few samples that differ in their device or their family.
func onePerDevice(samples []sample) (distinct []sample) {
	for _, s := range samples {
		isAlike := func(other sample) bool { return other.device == s.device && other.family() == s.family() }
		if len(distinct) < tracesPerWalk && !slices.ContainsFunc(distinct, isAlike) {
			distinct = append(distinct, s)
		}
	}
	return distinct
}
