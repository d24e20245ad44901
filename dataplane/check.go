package dataplane

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/fastpath"
	"ovn-bgp-agent/dataplane/frr"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/state"
)

// Check says what would keep the host from carrying out a State. It changes
// nothing, and needs no Configure.
func (d *Dataplane) Check(ctx context.Context, t state.Trial) ([]state.Finding, error) {
	d.settled = nil // As in Plan.
	c := checker{Dataplane: d, want: &t.State}
	if !t.FastPathOnly {
		if err := c.devices(); err != nil {
			return nil, err
		}
		c.forwarding()
		c.checkVRFFilter()
		c.flows(ctx)
		c.switchTools(ctx)
		c.bgpd(ctx)
		c.flowCache(t.Settings)
	}
	c.fastPath(t.Settings)
	return c.findings, nil
}

type checker struct {
	*Dataplane
	want     *state.State
	findings []state.Finding
}

func (c *checker) add(subject string, level state.Level, detail, remedy string) {
	c.findings = append(c.findings, state.Finding{Subject: subject, Level: level, Detail: detail, Remedy: remedy})
}

// devices probes the kinds of device that a run would have to create.
func (c *checker) devices() error {
	plan, err := c.kernel.Plan(c.want)
	if err != nil {
		return err
	}
	probed, well := map[state.LinkKind]bool{}, true
	for _, step := range plan.Links {
		l, isLink := step.Object.(state.Link)
		if !isLink || step.Op != state.Add || l.Kind == state.KindOVS || probed[l.Kind] {
			continue
		}
		if probed[l.Kind] = true; !c.kernel.Supports(l.Kind) {
			well = false
			remedy := "install the kernel's extra modules"
			if l.Name == c.want.FRR.Leak.VRF || l.Name == c.want.Claims.Announcer {
				remedy += ", or set bgp_speaker = gobgp, which needs no such device"
			}
			c.add("kernel", state.Failure, fmt.Sprintf("it has no %s devices, and %s must be one", l.Kind, l.Name), remedy)
		}
	}
	if well {
		c.add("kernel", state.OK, "it has every kind of device that is needed", "")
	}
	return nil
}

func (c *checker) forwarding() {
	var announced []state.VPNPrefix
	for _, a := range c.want.Announcements {
		announced = append(announced, a.VPNPrefix())
	}
	for _, s := range readForwarding(c.reader, c.want, slices.Values(announced)) {
		switch {
		case s.on:
			c.add("forwarding", state.OK, s.name+" is on", "")
		case s.needed || s.err != nil:
			c.add("forwarding", state.Failure, s.problem(), s.remedy())
		default:
			c.add("forwarding", state.Warning, s.name+" is off, and will be needed for the first such address", s.remedy())
		}
	}
}

func (c *checker) flows(ctx context.Context) {
	for _, b := range c.want.Bridges {
		subject := "bridge " + string(b.Name)
		if _, err := ovs.Plan(ctx, flowsOf(c.want, b.Name, !c.want.Partial)); err != nil {
			c.add(subject, state.Failure, err.Error(), "install ovs-ofctl, start ovs-vswitchd, and give the agent /run/openvswitch")
		} else {
			c.add(subject, state.OK, "ovs-ofctl reads its flows", "")
		}
	}
}

// switchTools runs those that the mode will need, even if there is no work for them yet.
func (c *checker) switchTools(ctx context.Context) {
	try := func(tool string, err error) {
		if err != nil {
			c.add(tool, state.Failure, err.Error(), "install it, start Open vSwitch, and give the agent /run/openvswitch")
		} else {
			c.add(tool, state.OK, "it reaches the switch", "")
		}
	}
	if usesSwitchDatabase(c.want) {
		try("ovs-vsctl", ovs.TryVsctl(ctx))
	}
	if len(c.want.LocalOVN.Uplinks) > 0 {
		try("ovs-appctl", ovs.TryAppctl(ctx))
	}
}

func (c *checker) bgpd(ctx context.Context) {
	well := fmt.Sprintf("bgpd answers, and runs AS %d", c.want.FRR.AS)
	remedy := fmt.Sprintf(`run bgpd with "router bgp %d", as bgp_AS says`, c.want.FRR.AS)
	if c.want.Claims.EVPN {
		well, remedy = "bgpd answers", "run zebra and bgpd with EVPN peers and advertise-all-vni"
	} else if c.want.FRR.AS == 0 {
		return
	}
	_, err := frr.Plan(ctx, frr.Want{Config: c.want.FRR, EVPN: frr.EVPNOf(c.want, nil)})
	if err == nil {
		err = frr.TryConfigure(ctx, c.want.Claims.EVPN)
	}
	if err != nil {
		c.add("FRR", state.Failure, err.Error(), remedy+", and give the agent /run/frr")
	} else {
		c.add("FRR", state.OK, well, "")
	}
}

func (c *checker) fastPath(s state.Settings) {
	if s.Mode == state.ModeOVS {
		c.add(state.SubjectFastPath, state.OK, "it is not used with these settings", "")
		return
	}
	level := state.Warning
	if s.Mode == state.ModeEBPF {
		level = state.Failure
	}
	opts := fastpath.Options{Uplinks: s.Uplinks, BypassFirewall: s.BypassFirewall, Log: c.log, Changed: func() {}}
	loaded, err := fastpath.Load(opts)
	if err == nil {
		err = loaded.Close()
	}
	var blockers []string
	if err == nil {
		blockers, err = fastpath.Blockers(opts, c.want.FastPath)
	}
	if err != nil {
		c.add(state.SubjectFastPath, level, "it does not load: "+err.Error(),
			"use Linux 6.1 or later and grant CAP_BPF and CAP_PERFMON, or set dataplane = ovs")
		return
	}
	if limitation := loaded.Limitation(); limitation != "" {
		c.add(state.SubjectFastPath, state.Warning, limitation, "use a newer kernel if that traffic must be fast")
	}
	for _, blocker := range blockers {
		detail, remedy, found := strings.Cut(blocker, "; ")
		if !found {
			remedy = "mend that, or set dataplane = ovs"
		}
		c.add(state.SubjectFastPath, level, "it would stand down: "+detail, remedy)
	}
	if len(blockers) == 0 {
		c.add(state.SubjectFastPath, state.OK, "it loads, and nothing on the host keeps it down", "")
	}
}
