package report

import (
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/status"
)

const drainedReason = `the node is drained; "ovn-bgp-agent undrain" ends that`

// NotReady gives each reason why the agent is not ready. It equals that field of the status,
// but costs less, because it does not build the list of prefixes.
func (n Node) NotReady(out *reconcile.Outcome) []string { return n.snapshot(out).whyNotReady() }

func (s snapshot) whyNotReady() []string {
	var reasons []string
	if s.Wired.State.Drained || s.Draining {
		reasons = append(reasons, drainedReason)
	}
	for _, db := range s.databases {
		// A database without a remote has not been dialled yet. The incomplete view says why.
		if !db.Connected && db.Remote != "" {
			reasons = append(reasons, db.NotConnectedReason())
		}
	}
	reasons = append(reasons, s.whyNotConverged()...)
	if s.speaker.Error != "" {
		reasons = append(reasons, "FRR: "+s.speaker.Error)
	}
	reasons = append(reasons, s.whyEBPFIsDown()...)
	return append(reasons, s.summariseStage(status.NotAdvertised)...)
}

// whyNotConverged gives each reason why the host may not match the databases. Minor faults do
// not count.
func (s snapshot) whyNotConverged() []string {
	var reasons []string
	if s.View.Incomplete != nil {
		reasons = append(reasons, s.View.Incomplete.Error())
	}
	major := slices.DeleteFunc(slices.Clone(s.Faults), func(f state.Fault) bool { return f.Minor })
	if len(major) > 0 {
		first := major[0].Object + ": " + major[0].Cause
		reasons = append(reasons, firstOfMany(first, len(major)))
	}
	return append(reasons, s.summariseStage(status.Held)...)
}

// whyEBPFIsDown gives reasons only if the operator has demanded the mode ebpf. In any other
// mode, forwarding by the classic path is good enough to be ready.
func (s snapshot) whyEBPFIsDown() []string {
	if s.Config.Dataplane.Mode != state.ModeEBPF {
		return nil
	}
	var reasons []string
	if fastPath := s.health.FastPath; !fastPath.Active {
		reasons = append(reasons, "the dataplane is set to ebpf, but the fast path is down: "+fastPath.Reason)
	}
	if cache := s.health.FlowCache; cache != nil && !cache.Active {
		reasons = append(reasons, "the dataplane is set to ebpf, but the flow cache is down: "+cache.Reason)
	}
	return reasons
}

// summariseStage returns one line about the prefixes at a stage, or nothing if there are none.
// The line names the lowest prefix, so that it does not change from one pass to the next.
func (s snapshot) summariseStage(want status.Stage) []string {
	var lowest state.VPNPrefix
	var lowestReason string
	count := 0
	for i := range s.Wired.Exposed {
		e := &s.Wired.Exposed[i]
		stage, reason := s.stage(e)
		if stage != want {
			continue
		}
		count++
		if count == 1 || e.VPNPrefix().Compare(lowest) < 0 {
			lowest = e.VPNPrefix()
			lowestReason = reason
		}
	}
	if count == 0 {
		return nil
	}

	stageInWords := strings.ReplaceAll(string(want), "-", " ")
	first := fmt.Sprintf("%s is %s: %s", lowest, stageInWords, lowestReason)
	return []string{firstOfMany(first, count)}
}

// firstOfMany lets the first of count problems stand for them all.
func firstOfMany(first string, count int) string {
	if count == 1 {
		return first
	}
	return fmt.Sprintf("%s (and %d more)", first, count-1)
}
