package controlplane

import (
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/bench/report"
)

// The targets.
var (
	startSpeedUp    = target{atLeast: true, limit: 50, unit: times}
	startOverhead   = target{limit: 2, unit: times}
	portSpeedUp     = target{atLeast: true, limit: 10, unit: times}
	portSpread      = target{limit: 3, unit: times}
	failoverSpeedUp = target{atLeast: true, limit: 50, unit: times}
	memoryLimit     = target{limit: 64, unit: mebibytes}
	churnLimit      = target{limit: 5, unit: percent}
	nothing         = target{unit: count}
	growthLimit     = target{limit: 10, unit: times}
	// A latency is level if it grows by less than this in a tenfold cloud.
	levelLimit  = target{limit: 2, unit: times}
	sameLimit   = target{limit: 115, unit: percent}
	resumeLimit = target{limit: 1, unit: percent}
	// These are over the last release.
	releaseStart = target{atLeast: true, limit: 5, unit: times}
	releaseLevel = target{atLeast: true, limit: 1, unit: times}
	releaseFleet = target{atLeast: true, limit: 10, unit: times}
	repairLimit  = target{limit: 1, unit: seconds}
)

type unit func(float64) string

func times(v float64) string     { return report.Figure(v) + "×" }
func mebibytes(v float64) string { return report.Figure(v) + " MiB" }
func percent(v float64) string   { return report.Figure(v) + "%" }
func megabytes(v float64) string { return report.Figure(v/1e6) + " MB" }
func count(v float64) string     { return report.Count(int(v)) }

func seconds(v float64) string {
	if v < 1 {
		return report.Figure(v*1000) + " ms"
	}
	return report.Figure(v) + " s"
}

func (u unit) show(f *Figure) string {
	switch {
	case f == nil:
		return ""
	case f.AtLeast:
		return "> " + u(f.Value)
	}
	return u(f.Value)
}

type target struct {
	atLeast bool
	limit   float64
	unit    unit
}

// judge returns the target and the verdict. A lower bound settles only one way.
func (t target) judge(f *Figure) []string {
	if f == nil {
		return []string{"", ""}
	}
	sign, met := "≤ ", f.Value <= t.limit
	if t.atLeast {
		sign, met = "≥ ", f.Value >= t.limit
	}
	verdict := "missed"
	switch {
	case f.AtLeast && met != t.atLeast:
		verdict = "open"
	case met:
		verdict = "met"
	}
	// The limits are whole numbers.
	return []string{sign + strings.NewReplacer(".00", "", ".0", "").Replace(t.unit(t.limit)), verdict}
}

// ratio takes a denominator that was not cut off.
func ratio(a, b *Figure) *Figure {
	if a == nil || b == nil || b.Value == 0 {
		return nil
	}
	return &Figure{Value: a.Value / b.Value, AtLeast: a.AtLeast}
}

func (r *Results) tables() []report.Table {
	var tables []report.Table
	for _, c := range allCases {
		tables = append(tables, r.comparison(c), r.overRelease(c))
	}
	tables = append(tables, r.growth(), r.sameNode(), r.repairs())
	return slices.DeleteFunc(tables, func(t report.Table) bool { return len(t.Rows) == 0 })
}

func (r *Results) comparison(c Case) report.Table {
	us, them := r.find(ours, c, r.Size), r.find(original, c, r.Size)
	t := report.Table{
		Title: fmt.Sprintf("%s, %s ports, %s on this node, %s addresses announced",
			c, report.Count(r.Size.Ports), report.Count(r.Size.Local), report.Count(max(us.Announced, them.Announced))),
		Header: []string{"", "Ours", "Original", "Ratio", "Target", ""},
		Labels: 1,
	}
	add := func(label string, u unit, a, b, quotient *Figure, verdict []string) {
		if a != nil || b != nil {
			t.Add(append([]string{label, u.show(a), u.show(b), unit(times).show(quotient)}, verdict...)...)
		}
	}
	speedUp := func(label string, a, b *Figure, goal target) {
		add(label, seconds, a, b, ratio(b, a), goal.judge(ratio(b, a)))
	}
	amount := func(label string, a, b *Figure, goal target) { add(label, goal.unit, a, b, nil, goal.judge(a)) }

	speedUp("Cold start", us.ColdStart, them.ColdStart, startSpeedUp)
	overhead, spread := ratio(us.ColdStart, us.ServerSend), ratio(us.PortP99, us.PortMedian)
	add("The server alone (start ÷ this)", seconds, us.ServerSend, nil, overhead, startOverhead.judge(overhead))
	add("Cold start, CPU time", seconds, us.StartCPU, them.StartCPU, ratio(them.StartCPU, us.StartCPU), target{}.judge(nil))
	add("The same, outside the kernel", seconds, us.StartUserCPU, them.StartUserCPU, ratio(them.StartUserCPU, us.StartUserCPU), target{}.judge(nil))
	speedUp("One port, median", us.PortMedian, them.PortMedian, portSpeedUp)
	add("One port, p99 (÷ median)", seconds, us.PortP99, them.PortP99, spread, portSpread.judge(spread))
	speedUp(fmt.Sprintf("Failover, %d floating IPs", failoverFIPs), us.Failover, them.Failover, failoverSpeedUp)
	amount("Peak memory", us.Memory, them.Memory, memoryLimit)
	amount("Peak memory after a reconnect", us.ReconnectMemory, nil, memoryLimit)
	amount(fmt.Sprintf("%d updates/s elsewhere: CPU", churnRate), us.ChurnCPU, them.ChurnCPU, churnLimit)
	amount(fmt.Sprintf("%d updates/s elsewhere: kernel writes", churnRate), us.ChurnWrites, them.ChurnWrites, nothing)
	amount(fmt.Sprintf("%d updates/s elsewhere: passes", churnRate), us.ChurnPasses, nil, nothing)
	amount(fmt.Sprintf("%d updates/s elsewhere: updates received", churnRate), us.ChurnUpdates, nil, nothing)
	amount(fmt.Sprintf("%d updates/s of imported routes: CPU", importRate), us.ImportCPU, nil, churnLimit)
	amount("Received after a leader change, of the first download", us.ResumeShare, nil, resumeLimit)
	add(fmt.Sprintf("%d resume after a leader change: all served", fleetSize), seconds, us.FleetResume, nil, nil, target{}.judge(nil))
	amount(fmt.Sprintf("%d changes of a distributed floating IP elsewhere: passes", bystanderChanges), us.FIPPasses, nil, nothing)
	amount(fmt.Sprintf("%d changes of a tap on br-int: passes", bystanderChanges), us.TapPasses, nil, nothing)
	return t
}

func (r *Results) overRelease(c Case) report.Table {
	us, them := r.find(ours, c, r.Size), r.find(released, c, r.Size)
	t := report.Table{Title: fmt.Sprintf("%s, beside the last release", c), Header: []string{"", "Ours", "Released", "Ratio", "Target", ""}, Labels: 1}
	add := func(label string, u unit, a, b *Figure, goal *target) {
		if gain := ratio(b, a); gain != nil {
			verdict := target{}.judge(nil)
			if goal != nil {
				verdict = goal.judge(gain)
			}
			t.Add(append([]string{label, u.show(a), u.show(b), times(gain.Value)}, verdict...)...)
		}
	}
	add("Cold start", seconds, us.ColdStart, them.ColdStart, &releaseStart)
	add("Received", megabytes, us.Received, them.Received, nil)
	add("Peak memory after a reconnect", mebibytes, us.ReconnectMemory, them.ReconnectMemory, nil)
	add("One port, median", seconds, us.PortMedian, them.PortMedian, nil)
	add("Failover", seconds, us.Failover, them.Failover, &releaseLevel)
	add("The same, rescheduled to a node that was no candidate", seconds, us.Reschedule, them.Reschedule, &releaseLevel)
	add(fmt.Sprintf("%d updates/s of imported routes: CPU", importRate), percent, us.ImportCPU, them.ImportCPU, nil)
	add(fmt.Sprintf("%d reconnect: all served", fleetSize), seconds, us.FleetTime, them.FleetTime, &releaseFleet)
	add(fmt.Sprintf("%d reconnect: the server's peak", fleetSize), mebibytes, us.FleetMemory, them.FleetMemory, &releaseFleet)
	return t
}

func (r *Results) sameNode() report.Table {
	smaller := r.Size.smaller()
	t := report.Table{
		Title:  "The same node, by ports in the cloud",
		Header: []string{"Case", "", report.Count(smaller.Ports), report.Count(r.Size.Ports), "Ratio", "Target", ""},
		Labels: 2,
	}
	for _, c := range allCases {
		small, large := r.find(ours, c, smaller), r.find(ours, c, r.Size)
		add := func(label string, u unit, a, b *Figure) {
			if share := ratio(b, a); share != nil && small != large {
				share.Value *= 100
				t.Add(append([]string{string(c), label, u.show(a), u.show(b), percent(share.Value)}, sameLimit.judge(share)...)...)
			}
		}
		add("Peak memory at the start", mebibytes, small.StartMemory, large.StartMemory)
		add("Received", megabytes, small.Received, large.Received)
	}
	return t
}

func (r *Results) growth() report.Table {
	tenth := r.Size.tenth()
	size := func(s Size) string { return report.Count(s.Ports) + " / " + report.Count(s.Local) }
	t := report.Table{
		Title:  "Growth of ours, by ports in the cloud / on this node",
		Header: []string{"Case", "", size(tenth), size(r.Size), "Ratio", "Target", ""},
		Labels: 2,
	}
	for _, c := range allCases {
		small, large := r.find(ours, c, tenth), r.find(ours, c, r.Size)
		add := func(label string, u unit, a, b *Figure, goal target) {
			if grown := ratio(b, a); grown != nil {
				t.Add(append([]string{string(c), label, u.show(a), u.show(b), times(grown.Value)}, goal.judge(grown)...)...)
			}
		}
		add("Cold start", seconds, small.ColdStart, large.ColdStart, growthLimit)
		add("Peak memory", mebibytes, small.Memory, large.Memory, growthLimit)
		add("One port, median", seconds, small.PortMedian, large.PortMedian, levelLimit)
		add("The same, "+report.Count(tenth.Local)+" local in both", seconds, small.PortMedian, large.LightPortMedian, levelLimit)
	}
	return t
}

func (r *Results) repairs() report.Table {
	t := report.Table{Title: fmt.Sprintf("Repair of drift, %s", r.RepairCase), Header: []string{"", "Ours", "Target", ""}, Labels: 1}
	for _, repair := range r.Repairs {
		t.Add(append([]string{repair.Drift, unit(seconds).show(&repair.Time)}, repairLimit.judge(&repair.Time)...)...)
	}
	return t
}
