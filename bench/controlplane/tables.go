package controlplane

import (
	"cmp"
	"fmt"
	"slices"

	"ovn-bgp-agent/bench/report"
)

// A unit formats a value.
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

// show formats a figure, which may be missing or a lower bound.
func (u unit) show(f *Figure) string {
	switch {
	case f == nil:
		return ""
	case f.AtLeast:
		return "> " + u(f.Value)
	}
	return u(f.Value)
}

// ratio returns a ÷ b, or nil if either was not measured. The result is a lower bound
// if a is one. b must not be a lower bound.
func ratio(a, b *Figure) *Figure {
	if a == nil || b == nil || b.Value == 0 {
		return nil
	}
	return &Figure{Value: a.Value / b.Value, AtLeast: a.AtLeast}
}

func (r *Results) tables() []report.Table {
	var tables []report.Table
	for _, c := range allCases {
		tables = append(tables, r.besideOriginal(c), r.besideRelease(c), r.imports(c))
	}
	tables = append(tables, r.growth(), r.sameNode(), r.repairs())
	return slices.DeleteFunc(tables, func(t report.Table) bool { return len(t.Rows) == 0 })
}

// besideOriginal compares this tree with the Python agent, and holds the figures that
// only this tree has too.
func (r *Results) besideOriginal(c Case) report.Table {
	us := r.find(ours, c, r.Size)
	them := r.find(original, c, r.Size)
	announced := max(us.Announced, them.Announced)
	t := report.Table{
		Title: fmt.Sprintf("%s, %s ports, %s on this node, %s addresses announced",
			c, report.Count(r.Size.Ports), report.Count(r.Size.Local), report.Count(announced)),
		Header: []string{"", "Ours", "Original", "Ratio"},
		Labels: 1,
	}
	add := func(label string, u unit, a, b, quotient *Figure) {
		if a != nil || b != nil {
			t.Add(label, u.show(a), u.show(b), unit(times).show(quotient))
		}
	}
	addTime := func(label string, a, b *Figure) { add(label, seconds, a, b, ratio(b, a)) }
	addAmount := func(label string, u unit, a, b *Figure) { add(label, u, a, b, nil) }

	addTime("Cold start", us.ColdStart, them.ColdStart)
	add("The server alone (start ÷ this)", seconds, us.ServerSend, nil, ratio(us.ColdStart, us.ServerSend))
	addTime("Cold start, CPU time", us.StartCPU, them.StartCPU)
	addTime("The same, outside the kernel", us.StartUserCPU, them.StartUserCPU)
	addTime("Cold start, the server's CPU time", us.StartServerCPU, them.StartServerCPU)
	addTime("Cold start, embedded speaker to peer", us.SpeakerStart, nil)
	addTime("The same, CPU time", us.SpeakerStartCPU, nil)
	addTime("One port, median", us.PortMedian, them.PortMedian)
	add("One port, p99 (÷ median)", seconds, us.PortP99, them.PortP99, ratio(us.PortP99, us.PortMedian))
	addTime(fmt.Sprintf("Failover, %d floating IPs", failoverFIPs), us.Failover, them.Failover)
	addAmount("Peak memory", mebibytes, us.Memory, them.Memory)
	addAmount("Peak memory after a reconnect", mebibytes, us.ReconnectMemory, nil)

	elsewhere := fmt.Sprintf("%d updates/s elsewhere: ", churnRate)
	addAmount(elsewhere+"CPU", percent, us.ChurnCPU, them.ChurnCPU)
	addAmount(elsewhere+"kernel writes", count, us.ChurnWrites, them.ChurnWrites)
	addAmount(elsewhere+"passes", count, us.ChurnPasses, nil)
	addAmount(elsewhere+"updates received", count, us.ChurnUpdates, nil)
	addAmount(fmt.Sprintf("%d updates/s of imported routes: CPU", importRate), percent, us.ImportCPU, nil)
	addAmount("Received after a leader change, of the first download", percent, us.ResumeShare, nil)
	addTime(fmt.Sprintf("%d resume after a leader change: all served", fleetSize), us.FleetResume, nil)

	changes := fmt.Sprintf("%d changes of ", bystanderChanges)
	addAmount(changes+"a distributed floating IP elsewhere: passes", count, us.FIPPasses, nil)
	addAmount(changes+"a tap on br-int: passes", count, us.TapPasses, nil)
	return t
}

// besideRelease compares this tree with the released agent. A ratio above 1 is in this tree's favour.
func (r *Results) besideRelease(c Case) report.Table {
	us := r.find(ours, c, r.Size)
	them := r.find(released, c, r.Size)
	t := report.Table{
		Title:  fmt.Sprintf("%s, beside the released agent", c),
		Header: []string{"", "Ours", "Released", "Released ÷ ours"},
		Labels: 1,
	}
	add := func(label string, u unit, a, b *Figure) {
		gain := ratio(b, a)
		if gain != nil {
			t.Add(label, u.show(a), u.show(b), times(gain.Value))
		}
	}
	add("Cold start", seconds, us.ColdStart, them.ColdStart)
	add("Cold start, embedded speaker to peer", seconds, us.SpeakerStart, them.SpeakerStart)
	add("Cold start, the server's CPU time", seconds, us.StartServerCPU, them.StartServerCPU)
	add("Received", megabytes, us.Received, them.Received)
	add("Peak memory", mebibytes, us.Memory, them.Memory)
	add("Peak memory after a reconnect", mebibytes, us.ReconnectMemory, them.ReconnectMemory)
	add("One port, median", seconds, us.PortMedian, them.PortMedian)
	add("One port, p99", seconds, us.PortP99, them.PortP99)
	add("Failover", seconds, us.Failover, them.Failover)
	add("The same, rescheduled to a node that was no candidate", seconds, us.Reschedule, them.Reschedule)
	add(fmt.Sprintf("%d updates/s of imported routes: CPU", importRate), percent, us.ImportCPU, them.ImportCPU)
	add(fmt.Sprintf("%d reconnect: all served", fleetSize), seconds, us.FleetTime, them.FleetTime)
	add(fmt.Sprintf("%d reconnect: the server's peak", fleetSize), mebibytes, us.FleetMemory, them.FleetMemory)
	return t
}

// imports shows what a peer with many routes costs this tree, the released agent and FRR.
func (r *Results) imports(c Case) report.Table {
	us, them := r.find(ours, c, r.Size).Imports, r.find(released, c, r.Size).Imports
	if us == nil && them == nil {
		return report.Table{}
	}
	t := report.Table{
		Title:  fmt.Sprintf("%s, a peer with %s routes", c, report.Count(cmp.Or(us, them).Routes)),
		Header: []string{"", "Ours", "Released", "FRR"},
		Labels: 1,
	}
	add := func(label string, u unit, figure func(*Imports) *Figure) {
		show := func(m *Imports) string { return u.show(figure(cmp.Or(m, &Imports{}))) }
		t.Add(label, show(us), show(them), show(r.FRRImports))
	}
	add("All are in the kernel", seconds, func(m *Imports) *Figure { return m.Time })
	add("The same, CPU time", seconds, func(m *Imports) *Figure { return m.CPU })
	add("All are removed", seconds, func(m *Imports) *Figure { return m.Removal })
	add("One more route is in the kernel, median", seconds, func(m *Imports) *Figure { return m.OneRoute })
	add("A restart, until ready", seconds, func(m *Imports) *Figure { return m.Restart })
	add("Peak memory", mebibytes, func(m *Imports) *Figure { return m.PeakMemory })
	add("Settled memory", mebibytes, func(m *Imports) *Figure { return m.SettledMemory })
	add("Peak memory after a restart", mebibytes, func(m *Imports) *Figure { return m.RestartMemory })
	add("Slowest port: before the import", seconds, func(m *Imports) *Figure { return m.PortBefore })
	add("Slowest port: during the import", seconds, func(m *Imports) *Figure { return m.PortImport })
	add("Slowest port: while the peer goes", seconds, func(m *Imports) *Figure { return m.PortRemoval })
	add("Slowest port: while it returns", seconds, func(m *Imports) *Figure { return m.PortReturn })
	add("Slowest port: after a restart", seconds, func(m *Imports) *Figure { return m.PortRestart })
	add("Slowest port: during periodic checks", seconds, func(m *Imports) *Figure { return m.PortChecked })
	return t
}

// sameNode shows what a larger cloud costs a node whose own ports stay the same.
func (r *Results) sameNode() report.Table {
	smaller := r.Size.smaller()
	t := report.Table{
		Title:  "The same node, by ports in the cloud",
		Header: []string{"Case", "", report.Count(smaller.Ports), report.Count(r.Size.Ports), "Ratio"},
		Labels: 2,
	}
	for _, c := range allCases {
		small := r.find(ours, c, smaller)
		large := r.find(ours, c, r.Size)
		add := func(label string, u unit, a, b *Figure) {
			share := ratio(b, a)
			if share != nil && small != large {
				t.Add(string(c), label, u.show(a), u.show(b), percent(100*share.Value))
			}
		}
		add("Peak memory at the start", mebibytes, small.StartMemory, large.StartMemory)
		add("Received", megabytes, small.Received, large.Received)
	}
	return t
}

// growth shows what changes when both the cloud and the node grow tenfold.
func (r *Results) growth() report.Table {
	tenth := r.Size.tenth()
	size := func(s Size) string { return report.Count(s.Ports) + " / " + report.Count(s.Local) }
	t := report.Table{
		Title:  "Growth of ours, by ports in the cloud / on this node",
		Header: []string{"Case", "", size(tenth), size(r.Size), "Ratio"},
		Labels: 2,
	}
	for _, c := range allCases {
		small := r.find(ours, c, tenth)
		large := r.find(ours, c, r.Size)
		add := func(label string, u unit, a, b *Figure) {
			grown := ratio(b, a)
			if grown != nil {
				t.Add(string(c), label, u.show(a), u.show(b), times(grown.Value))
			}
		}
		add("Cold start", seconds, small.ColdStart, large.ColdStart)
		add("Peak memory", mebibytes, small.Memory, large.Memory)
		add("One port, median", seconds, small.PortMedian, large.PortMedian)
		add("The same, "+report.Count(tenth.Local)+" local in both", seconds, small.PortMedian, large.LightPortMedian)
	}
	return t
}

func (r *Results) repairs() report.Table {
	t := report.Table{
		Title:  fmt.Sprintf("Repair of drift, %s", r.RepairCase),
		Header: []string{"", "Ours"},
		Labels: 1,
	}
	for _, repair := range r.Repairs {
		t.Add(repair.Drift, unit(seconds).show(&repair.Time))
	}
	return t
}
