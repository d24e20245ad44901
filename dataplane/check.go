package dataplane

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/fastpath"
	"ovn-bgp-agent/dataplane/flowcache"
	"ovn-bgp-agent/dataplane/frr"
	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/ovs"
	"ovn-bgp-agent/dataplane/prereq"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vrffilter"
)

// Check says what would keep the host from carrying out a State. It changes nothing. It is given the
// Settings along with the State, and so needs no Configure.
func (d *Dataplane) Check(ctx context.Context, query state.CheckQuery) ([]state.Finding, error) {
	c := checker{Dataplane: d, want: &query.State}
	if !query.FastPathOnly {
		err := c.checkDeviceKinds()
		if err != nil {
			return nil, err
		}
		needs := d.needsOf(c.want, query.Settings, query.Controllers)
		c.findings = append(c.findings, prereq.Check(ctx, needs, query.Networks)...)
		c.checkVRFFilter()
		c.checkSwitchDatabase(ctx, query.Settings.SwitchDatabase)
		// The tools of Open vSwitch would only wait for a daemon that is known not to answer.
		if !c.hasFailed(state.CauseVSwitchd) {
			c.checkFlows(ctx)
			c.checkAppctl(ctx)
		}
		c.checkFRR(ctx)
		c.checkFlowCache(query.Settings)
	}
	c.checkFastPath(query.Settings)
	return c.findings, nil
}

// checker collects the findings of one Check.
type checker struct {
	*Dataplane
	want     *state.State
	findings []state.Finding
}

func (c *checker) add(subject string, level state.Level, detail, remedy string) {
	c.findings = append(c.findings, state.Finding{Subject: subject, Level: level, Detail: detail, Remedy: remedy})
}

func (c *checker) hasFailed(cause state.Cause) bool {
	return slices.ContainsFunc(c.findings, func(f state.Finding) bool {
		return f.Cause == cause && f.Level == state.Failure
	})
}

// addResult adds a failure with its remedy if err is set, and otherwise the detail of a success.
func (c *checker) addResult(subject string, err error, success, remedy string) {
	if err != nil {
		c.add(subject, state.Failure, err.Error(), remedy)
	} else {
		c.add(subject, state.OK, success, "")
	}
}

// checkDeviceKinds checks that the kernel supports each kind of device that a pass would create.
func (c *checker) checkDeviceKinds() error {
	plan, err := c.kernel.Plan(c.want)
	if err != nil {
		return err
	}

	probed := map[state.LinkKind]bool{}
	allSupported := true
	for _, step := range plan.Links {
		link, isLink := step.Object.(state.Link)
		createdByAgent := isLink && step.Op == state.Add && link.Kind != state.KindOVS
		if !createdByAgent || probed[link.Kind] {
			continue
		}
		probed[link.Kind] = true
		if !c.kernel.Supports(link.Kind) {
			allSupported = false
			c.addUnsupportedKind(link)
		}
	}
	if allSupported {
		c.add("kernel", state.OK, "it has every kind of device that is needed", "")
	}
	return nil
}

func (c *checker) addUnsupportedKind(link state.Link) {
	detail := fmt.Sprintf("it has no %s devices, and %s must be one", link.Kind, link.Name)
	remedy := "install the kernel's extra modules"
	onlyForFRR := link.Name == c.want.FRR.Leak.VRF || link.Name == c.want.Claims.BGPNIC
	if onlyForFRR {
		remedy += ", or set bgp_speaker = gobgp, which needs no such device"
	}
	c.add("kernel", state.Failure, detail, remedy)
}

// checkVRFFilter checks that the kernel has nftables.
func (c *checker) checkVRFFilter() {
	const remedy = "install the kernel modules nf_tables and nft_socket"
	if !c.want.VRFFilter {
		return
	}
	// The node may have no VNI yet, so the filter is planned for a made-up one.
	_, err := vrffilter.Plan([]kernel.VRF{{}})
	c.addResult(vrfFilterObject, err, "the kernel has nftables, which keeps VNIs out of the host", remedy)
}

// checkFlows plans the flows of each provider bridge, which needs ovs-ofctl.
func (c *checker) checkFlows(ctx context.Context) {
	const remedy = "install ovs-ofctl, start ovs-vswitchd, and give the agent /run/openvswitch"
	prune := !c.want.Partial
	for _, bridge := range c.want.Bridges {
		_, err := ovs.Plan(ctx, flowsOf(c.want, bridge.Name, prune))
		c.addResult("bridge "+string(bridge.Name), err, "ovs-ofctl reads its flows", remedy)
	}
}

// checkSwitchDatabase checks that ports can be added, if the mode will ever add or remove one.
func (c *checker) checkSwitchDatabase(ctx context.Context, db state.SwitchDatabase) {
	const remedy = "start Open vSwitch, and let ovsdb_connection name a remote that is not read-only"
	if usesSwitchDatabase(c.want) {
		c.addResult("switch ports", ovs.TryDatabase(ctx, db), "the switch's database takes writes", remedy)
	}
}

// checkAppctl checks ovs-appctl, which writes the static MACs for the uplinks of a node-local OVN.
func (c *checker) checkAppctl(ctx context.Context) {
	const remedy = "install it, start Open vSwitch, and give the agent /run/openvswitch"
	if len(c.want.LocalOVN.Uplinks) > 0 {
		c.addResult("ovs-appctl", ovs.TryAppctl(ctx), "it reaches the switch", remedy)
	}
}

// checkFRR checks that FRR's configuration can be read and changed, if the mode uses FRR.
func (c *checker) checkFRR(ctx context.Context) {
	if !usesFRR(c.want) {
		return
	}
	usesEVPN := c.want.Claims.EVPN
	success := fmt.Sprintf("bgpd answers, and runs AS %d", c.want.FRR.AS)
	remedy := fmt.Sprintf(`run bgpd with "router bgp %d", as bgp_AS says`, c.want.FRR.AS)
	if usesEVPN {
		success = "bgpd answers"
		remedy = "run zebra and bgpd with EVPN peers and advertise-all-vni"
	}

	_, err := frr.Plan(ctx, frr.Want{Config: c.want.FRR, EVPN: frr.EVPNOf(c.want, nil)})
	if err == nil {
		err = frr.TryConfigure(ctx, usesEVPN)
	}
	c.addResult("FRR", err, success, remedy+", and give the agent /run/frr")
}

// levelOfEBPFProblem says how much it matters that an eBPF program cannot run. That is a failure only
// if the settings insist on eBPF.
func levelOfEBPFProblem(s state.Settings) state.Level {
	if s.Mode == state.ModeEBPF {
		return state.Failure
	}
	return state.Warning
}

// checkFlowCache checks that the flow cache can run, and says what it would leave out. Neither is a problem
// unless the operator has asked for the cache.
func (c *checker) checkFlowCache(s state.Settings) {
	const subject = "flow cache"
	if c.want.FlowCache.Mode == state.FlowCacheOff {
		return
	}
	report := func(level state.Level, detail, remedy string) {
		if c.want.FlowCache.Mode == state.FlowCacheAuto {
			c.add(subject, state.OK, detail, "")
		} else {
			c.add(subject, level, detail, remedy)
		}
	}

	var survey state.FlowCacheStatus
	err := flowcache.TryLoad(c.want.FlowCache.Flows)
	if err == nil {
		// Nothing is attached here, so the fast path is taken to be up, on the uplinks that the settings name.
		want := cacheWant(c.want, s, state.FastPathStatus{Active: s.Mode != state.ModeOVS})
		want.Uplinks = append(want.Uplinks, s.Uplinks...)
		survey, err = flowcache.Survey(want)
	}
	if err != nil {
		const remedy = "use Linux 6.6 or later with the openvswitch module, or unset fastpath_flow_cache"
		report(levelOfEBPFProblem(s), "it cannot run: "+err.Error(), remedy)
		return
	}

	c.add(subject, state.OK, "it loads", "")
	for _, path := range survey.Paths {
		if path.LeftOut != "" {
			detail := fmt.Sprintf("it would leave out %s: %s", path.Kind.Describe(), path.LeftOut)
			report(state.Warning, detail, "mend that if those flows must be fast")
		}
	}
}

// checkFastPath checks that the fast path loads, and that nothing on the host would keep it from
// forwarding.
func (c *checker) checkFastPath(s state.Settings) {
	const subject = state.SubjectFastPath
	if s.Mode == state.ModeOVS {
		c.add(subject, state.OK, "it is not used with these settings", "")
		return
	}
	level := levelOfEBPFProblem(s)

	limitation, blockers, err := c.tryFastPath(s)
	if err != nil {
		const remedy = "use Linux 6.1 or later and grant CAP_BPF and CAP_PERFMON, or set dataplane = ovs"
		c.add(subject, level, "it does not load: "+err.Error(), remedy)
		return
	}
	if limitation != "" {
		c.add(subject, state.Warning, limitation, "use a newer kernel if that traffic must be fast")
	}
	for _, blocker := range blockers {
		// A blocker that has a remedy of its own gives it after a semicolon.
		detail, remedy, hasRemedy := strings.Cut(blocker, "; ")
		if !hasRemedy {
			remedy = "mend that, or set dataplane = ovs"
		}
		c.add(subject, level, "it would stand down: "+detail, remedy)
	}
	if len(blockers) == 0 {
		c.add(subject, state.OK, "it loads, and nothing on the host keeps it down", "")
	}
}

// tryFastPath loads the programs without attaching them, and unloads them again. It returns which
// traffic this kernel cannot forward fast, and what on the host would keep the fast path off.
func (c *checker) tryFastPath(s state.Settings) (limitation string, blockers []string, err error) {
	opts := fastpath.Options{
		Uplinks:        s.Uplinks,
		BypassFirewall: s.BypassFirewall,
		Log:            c.log,
		Changed:        func() {},
	}
	loaded, err := fastpath.Load(opts)
	if err != nil {
		return "", nil, err
	}
	err = loaded.Close()
	if err != nil {
		return "", nil, err
	}
	blockers, err = fastpath.Blockers(opts, c.want.FastPath)
	return loaded.Limitation(), blockers, err
}
