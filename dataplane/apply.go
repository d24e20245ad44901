package dataplane

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"ovn-bgp-agent/dataplane/internal/frr"
	"ovn-bgp-agent/dataplane/internal/kernel"
	"ovn-bgp-agent/dataplane/internal/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// Apply makes the host equal to want, and writes only what differs. A failed
// write costs only its own object and what depends on it, and is listed in the
// result. An error means that the host could not be read, and nothing was removed.
//
// A caller with a speaker of its own withdraws before the call, and afterwards
// announces all but what the result holds back.
func (d *Dataplane) Apply(ctx context.Context, want *state.State) (state.Result, error) {
	d.settled = false
	p := &pass{Dataplane: d, want: want, paths: newPaths(), stuck: map[netip.Prefix]bool{}}
	p.result.Held = map[netip.Prefix]string{}
	p.reannounceMissed()
	ports := p.planPorts(ctx)
	if p.writePorts(ctx, ports.Create); len(ports.Create) > 0 {
		d.kernel.Forget()
	}
	plan, err := d.kernel.Plan(want)
	if err != nil {
		return p.result, err
	}
	if len(plan.Links) > 0 {
		p.wire(plan.Links)
		// The kernel adds and flushes other objects as links change.
		if plan, err = d.kernel.Plan(want); err != nil {
			return p.result, err
		}
	}
	p.withdraw(plan.Withdraw)
	p.writePorts(ctx, ports.Attach)
	p.wire(plan.Wire)
	p.syncFlows(ctx)
	p.announce(plan.Announce)
	p.syncFastPath()
	unwired := p.unwire(plan.Unwire)
	cleared := p.clearFlows(ctx, plan.Former)
	if p.writePorts(ctx, ports.Remove) && cleared && unwired {
		p.stopAdverts(ctx, plan.Release)
		p.unwire(plan.Release)
	}
	d.frr.Set(frr.Want{
		Config:    want.FRR,
		Interval:  d.frrInterval,
		Trace:     d.kernel.IsVRF(want.FRR.Leak.VRF),
		Announced: slices.SortedFunc(maps.Keys(d.announced), netip.Prefix.Compare),
		EVPN:      frr.EVPNOf(want, plan.VRFs),
		Tunnelled: p.tunnelled,
	})
	d.settled = want.Claims.Underlay && !want.Claims.EVPN && !want.Partial && !want.Drained && len(p.result.Held) == 0 &&
		!slices.ContainsFunc(p.result.Faults, func(f state.Fault) bool { return !f.Minor })
	return p.result, nil
}

// pass is one run of Apply or Amend.
type pass struct {
	*Dataplane
	want   *state.State
	result state.Result
	paths  *paths
	// layout is nil unless the State claims OVS and its database has answered.
	layout *ovs.Layout
	// stuck holds the prefixes that could not be withdrawn, and so stay wired.
	stuck map[netip.Prefix]bool
	// tunnelled holds what the pass has announced in VNIs.
	tunnelled []frr.Scoped
}

func (p *pass) fail(f state.Fault) { p.result.Faults = append(p.result.Faults, f) }

func (p *pass) write(step kernel.Step) error {
	if err := p.kernel.Write(step); err != nil {
		p.fail(state.Fault{Object: step.Object.String(), Cause: fmt.Sprintf("%s: %v", step.Op, err), Minor: step.Minor()})
		return err
	}
	p.result.Changes = append(p.result.Changes, state.Change{Op: step.Op, Object: step.Object.String()})
	return nil
}

// reannounceMissed takes away what zebra has failed to notice, as it can while
// a device joins a VRF, so that this pass adds it anew.
func (p *pass) reannounceMissed() {
	missed := p.frr.Missed()
	if len(missed) == 0 {
		return
	}
	for _, a := range p.want.Announcements {
		if step, exists := p.kernel.Withdrawal(a); exists && missed[scope(a)] {
			p.log.Warn("FRR has not picked up an announcement; adding it again", "prefix", a.Prefix)
			_ = p.write(step) // It is recorded as a fault.
		}
	}
}

func (p *pass) withdraw(steps []kernel.Step) {
	for _, step := range steps {
		if p.write(step) != nil {
			p.stuck[step.Prefix()] = true
		}
	}
}

func (p *pass) wire(steps []kernel.Step) {
	for _, step := range steps {
		p.paths.note(step, p.write(step))
	}
}

// stopAdverts lets the deletions go ahead if FRR cannot be asked: it is most
// likely not running.
func (p *pass) stopAdverts(ctx context.Context, release []kernel.Step) {
	var veths []state.Device
	for _, step := range release {
		if l, ok := step.Object.(state.Link); ok && step.Op == state.Remove && l.Kind == state.KindVeth {
			veths = append(veths, l.Name, l.Peer)
		}
	}
	if err := p.frr.StopAdverts(ctx, veths); err != nil {
		p.log.Warn("cannot stop FRR's router advertisements before deleting their devices", "error", err)
	}
}

// unwire reports whether every removal went through.
func (p *pass) unwire(steps []kernel.Step) bool {
	all := true
	for _, step := range steps {
		if prefix := step.Prefix(); prefix.IsValid() && p.stuck[prefix] || p.write(step) != nil {
			all = false
		}
	}
	return all
}

func scope(a state.Announcement) frr.Scoped { return frr.Scoped{VNI: a.VNI, Prefix: a.Prefix} }

// announce makes the announcements whose path is whole, and withdraws the rest.
func (p *pass) announce(missing []kernel.Step) {
	if p.want.Partial {
		return
	}
	absent := make(map[frr.Scoped]bool, len(missing))
	for _, step := range missing {
		absent[frr.Scoped{VNI: step.VNI, Prefix: step.Prefix()}] = step.Op == state.Add
	}
	announced := make(map[frr.Scoped]bool, len(p.want.Announcements))
	for _, a := range p.want.Announcements {
		err := p.paths.broken(a.Path.Route)
		// A switch that cannot be asked most likely still has its flows. That is
		// enough to keep an announcement, but not to make one.
		if doubt := p.paths.doubt(a.Path); err == nil && doubt != nil && !p.wasAnnounced(a, absent[scope(a)]) {
			err = doubt
		}
		if err == nil {
			announced[scope(a)] = true
			continue
		}
		p.result.Held[a.Prefix] = err.Error()
		if step, exists := p.kernel.Withdrawal(a); exists {
			_ = p.write(step) // It is recorded as a fault.
		}
	}
	for _, step := range missing {
		if s := (frr.Scoped{VNI: step.VNI, Prefix: step.Prefix()}); announced[s] {
			if err := p.write(step); err != nil {
				p.result.Held[s.Prefix] = fmt.Sprintf("%s: %v", step.Object, err)
				delete(announced, s)
			}
		}
	}
	p.announced = make(map[netip.Prefix]bool, len(announced))
	for _, a := range p.want.Announcements {
		switch {
		case !announced[scope(a)]:
		case a.VNI != 0:
			p.tunnelled = append(p.tunnelled, scope(a))
		default:
			p.announced[a.Prefix] = true
		}
	}
}

// wasAnnounced goes by the kernel where it can. Of a predecessor's embedded
// speaker, the only trace is the route that it had wired.
func (p *pass) wasAnnounced(a state.Announcement, absent bool) bool {
	switch {
	case a.By != state.BySpeaker:
		return !absent
	case p.announced != nil:
		return p.announced[a.Prefix]
	}
	return !p.paths.added[a.Path.Route]
}

// syncFastPath mirrors the classic path, less what could not be wired.
func (p *pass) syncFastPath() {
	want := p.want.FastPath
	if len(p.result.Faults) > 0 {
		tables := map[state.Device]state.Table{}
		for _, b := range want.Bridges {
			tables[b.Name] = b.Table
		}
		want.Entries = slices.DeleteFunc(slices.Clone(want.Entries), func(e state.FastEntry) bool {
			return p.paths.broken(state.Route{Table: tables[e.Bridge], To: e.Prefix, Via: e.Via, Device: e.Device}) != nil
		})
	}
	if err := p.fast.sync(want, p.want.Partial); err != nil {
		p.fail(state.Fault{Object: "fast path", Cause: err.Error(), Minor: true})
	}
}
