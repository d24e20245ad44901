package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether the running agent is ready, and what it exposes",
		Long: `Show whether the running agent is ready, and what it exposes.

The exit status is 0 if it is ready, 1 if it is not, and 3 if none is running.`,
		Args: cobra.NoArgs,
	}
	all := cmd.Flags().Bool("all", false, "list every exposed prefix, with its ID and name in Neutron")
	query := agentQuery[status.Status]{
		send:      func(ctx context.Context, c status.Client) (status.Status, error) { return c.Status(ctx) },
		printText: func(w io.Writer, s status.Status) error { return printStatus(w, s, *all) },
		succeeded: func(s status.Status) bool { return s.Ready },
	}
	query.attachTo(cmd)
	return cmd
}

func printStatus(w io.Writer, s status.Status, all bool) error {
	t := newTable(w)
	printReadiness(t, s)
	printIdentity(t, s)
	for _, db := range s.Databases {
		printDatabase(t, db)
	}
	if s.Bindings != nil {
		printBindings(t, *s.Bindings)
	}
	printSpeaker(t, s.Speaker)
	printDataplane(t, s.Dataplane)
	printCounters(t, s)

	t.row("Prefixes\t%s", countByStage(s.Exposed))
	printExposed(t, s.Exposed, all)
	printRefused(t, s.Refused, all)
	printUnserved(t, s.UnservedNetworks, all)
	printFaults(t, s.Faults)
	return t.Flush()
}

func printReadiness(t table, s status.Status) {
	if s.Ready {
		t.row("State\tready")
	} else {
		t.row("State\tNOT READY")
	}
	for _, reason := range s.NotReady {
		t.row("\t- %s", reason)
	}
	for _, warning := range s.Warnings {
		t.row("Warning\t%s", warning.String())
	}
	if reload := s.FailedReload; reload != nil {
		t.row("Reload\tfailed at %s, so the earlier settings are in effect", reload.Time.Format(time.DateTime))
		for line := range strings.SplitSeq(reload.Error, "\n") {
			t.row("\t- %s", line)
		}
	}
}

func printIdentity(t table, s status.Status) {
	t.row("Agent\t%s, %s, %s", s.Version, s.Driver, s.Method)
	if s.Chassis != "" {
		t.row("Chassis\t%s on %s", s.Chassis, s.Hostname)
	}
	if s.GatewaysDrained {
		t.row("\tout of gateway duty until \"undrain\"")
	}
}

func printDatabase(t table, db status.Database) {
	if db.Connected {
		t.row("%s\tconnected to %s, schema %s", db.Name, db.Remote, db.Schema)
	} else {
		t.row("%s\t%s", db.Name, withNote("not connected", db.Error))
	}
	if !db.SilentSince.IsZero() {
		silence := time.Since(db.SilentSince).Truncate(time.Second)
		t.row("\t- the server has not answered for %s", silence)
	}
	if !db.BehindSince.IsZero() {
		wait := time.Since(db.BehindSince).Truncate(100 * time.Millisecond)
		t.row("\t- behind: a change has been waiting for its rows for %s", wait)
	}
	for _, feature := range db.Disabled {
		t.row("\t- disabled: %s", feature)
	}
}

// printBindings shows the Northbound driver's extra connection to the Southbound database.
func printBindings(t table, b status.Bindings) {
	printDatabase(t, b.Database)
	switch {
	case b.Reason != "":
		t.row("\t- deciding from the Northbound database alone: %s", b.Reason)
	case b.Used && !b.Database.Connected:
		t.row("\t- keeping the last view of this chassis's bindings, " +
			"and following what the Northbound database says has moved since")
	}
}

func printSpeaker(t table, s status.Speaker) {
	t.row("Speaker\t%s", withNote(s.Kind, s.Error))
	for _, p := range s.Peers {
		peer := fmt.Sprintf("%s %s, %d sent", p.Name, p.State, p.Sent)
		if p.Learned > 0 {
			peer += fmt.Sprintf(", %d learned", p.Learned)
		}
		if p.Malformed > 0 {
			peer += fmt.Sprintf(", malformed updates: %d", p.Malformed)
		}
		if p.BFD != "" {
			peer += ", BFD " + p.BFD
		}
		t.row("\t- %s", withNote(peer, p.Problem))
	}
}

func printDataplane(t table, d status.Dataplane) {
	t.row("Dataplane\t%s", withNote(string(d.Mode), d.Reason))
	for _, blocker := range d.Blockers {
		// The reason may already quote a blocker.
		if !strings.Contains(d.Reason, blocker) {
			t.row("\t- %s", blocker)
		}
	}
	for _, h := range d.Hooks {
		attached := "attached"
		if !h.Attached {
			attached = "not attached"
		}
		t.row("\t- %s %s %s", h.Role, h.Device, withNote(attached, h.Reason))
	}
	if len(d.Forwarded) > 0 {
		t.row("Forwarded\t%s", formatCounts(d.Forwarded))
		t.row("To the kernel\t%s", formatCounts(d.Passed))
	}
	if d.FlowCache != nil {
		printFlowCache(t, d.FlowCache)
	}
	if d.Advice != "" {
		t.row("Advice\t%s", d.Advice)
	}
}

func printFlowCache(t table, cache *state.FlowCacheStatus) {
	if !cache.Active {
		t.row("Flow cache\t%s", withNote("down", cache.Reason))
		return
	}
	t.row("Flow cache\t%s", withNote("active", formatCounts(cache.Packets)))
	for _, path := range cache.Paths {
		if path.LeftOut != "" {
			t.row("\t- %s are left out: %s", path.Kind.Describe(), path.LeftOut)
		}
	}
	for _, device := range cache.Devices {
		if device.LeftOut != "" {
			t.row("\t- %s %s is left out: %s", device.Role, device.Device, device.LeftOut)
		}
	}
}

// printCounters shows the agent's work so far. The counters of mishaps appear only if they
// are above zero.
func printCounters(t table, s status.Status) {
	passes := countOf(int(s.Passes), "pass", "passes")
	writes := countOf(int(s.Writes), "write", "writes")
	t.row("Work\t%s, %s", passes, writes)

	if s.HelperRestarts > 0 {
		restarts := countOf(int(s.HelperRestarts), "time", "times")
		t.row("Helper\treplaced %s, last because %s", restarts, s.HelperFailure)
	}
	if s.DroppedLogLines > 0 {
		lines := countOf(int(s.DroppedLogLines), "line", "lines")
		t.row("Log\t%s dropped, not read in time", lines)
	}
}
