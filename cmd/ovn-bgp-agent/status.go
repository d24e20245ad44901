package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
)

// shortList is how many healthy prefixes are shown unless all are asked for.
const shortList = 20

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether the running agent is ready, and what it exposes",
		Long: `Show whether the running agent is ready, and what it exposes.

The exit status is 0 if it is ready, 1 if it is not, and 3 if none is running.`,
		Args: cobra.NoArgs,
	}
	all := cmd.Flags().Bool("all", false, "list every exposed prefix, with its ID and name in Neutron")
	return question[status.Status]{
		ask:  func(ctx context.Context, c status.Client) (status.Status, error) { return c.Status(ctx) },
		text: func(w io.Writer, s status.Status) error { return printStatus(w, s, *all) },
		good: func(s status.Status) bool { return s.Ready },
	}.attach(cmd)
}

func printStatus(w io.Writer, s status.Status, all bool) error {
	t := newTable(w)
	if s.Ready {
		t.row("State\tready")
	} else {
		t.row("State\tNOT READY")
	}
	for _, reason := range s.NotReady {
		t.row("\t- %s", reason)
	}
	t.row("Agent\t%s, %s, %s", s.Version, s.Driver, s.Method)
	if s.Chassis != "" {
		t.row("Chassis\t%s on %s", s.Chassis, s.Hostname)
	}
	if s.GatewaysDrained {
		t.row("\tout of gateway duty until \"undrain\"")
	}
	for _, db := range s.Databases {
		printDatabase(t, db)
	}
	if b := s.Bindings; b != nil {
		printDatabase(t, b.Database)
		switch {
		case b.Reason != "":
			t.row("\t- deciding from the Northbound database alone: %s", b.Reason)
		case b.Used && !b.Database.Connected:
			t.row("\t- keeping the last view of this chassis's bindings")
		}
	}
	t.row("Speaker\t%s", withNote(s.Speaker.Kind, s.Speaker.Error))
	for _, p := range s.Speaker.Peers {
		peer := fmt.Sprintf("%s %s, %d sent", p.Name, p.State, p.Sent)
		if p.Learned > 0 {
			peer += fmt.Sprintf(", %d learned", p.Learned)
		}
		if p.BFD != "" {
			peer += ", BFD " + p.BFD
		}
		t.row("\t- %s", withNote(peer, p.Problem))
	}
	printDataplane(t, s.Dataplane)
	t.row("Work\t%s, %s", count(int(s.Passes), "pass", "passes"), count(int(s.Writes), "write", "writes"))
	if s.HelperRestarts > 0 {
		t.row("Helper\treplaced %s, last because %s", count(int(s.HelperRestarts), "time", "times"), s.HelperFailure)
	}
	if s.DroppedLogLines > 0 {
		t.row("Log\t%s dropped, not read in time", count(int(s.DroppedLogLines), "line", "lines"))
	}
	t.row("Prefixes\t%s", stages(s.Exposed))
	printExposed(t, s.Exposed, all)
	t.refused(s.Refused, all)
	t.unserved(s.UnservedNetworks, all)
	t.faults(s.Faults)
	return t.Flush()
}

func printDatabase(t table, db status.Database) {
	if db.Connected {
		t.row("%s\tconnected to %s, schema %s", db.Name, db.Remote, db.Schema)
	} else {
		t.row("%s\t%s", db.Name, withNote("not connected", db.Error))
	}
	if !db.SilentSince.IsZero() {
		t.row("\t- the server has not answered for %s", time.Since(db.SilentSince).Truncate(time.Second))
	}
	for _, feature := range db.Disabled {
		t.row("\t- disabled: %s", feature)
	}
}

func printDataplane(t table, d status.Dataplane) {
	t.row("Dataplane\t%s", withNote(string(d.Mode), d.Reason))
	for _, blocker := range d.Blockers {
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
		t.row("Forwarded\t%s", counters(d.Forwarded))
		t.row("To the kernel\t%s", counters(d.Passed))
	}
	if c := d.FlowCache; c != nil && !c.Active {
		t.row("Flow cache\t%s", withNote("down", c.Reason))
	} else if c != nil {
		t.row("Flow cache\t%s", withNote("active", counters(c.Packets)))
		for _, device := range c.Devices {
			if device.LeftOut != "" {
				t.row("\t- %s %s is left out: %s", device.Role, device.Device, device.LeftOut)
			}
		}
	}
	if d.Advice != "" {
		t.row("Advice\t%s", d.Advice)
	}
}

func counters(counts map[string]uint64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] > 0 {
			parts = append(parts, fmt.Sprintf("%s %d", name, counts[name]))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func stages(exposed []status.Exposed) string {
	counts := map[string]uint64{}
	for _, e := range exposed {
		counts[string(e.Stage)]++
	}
	return counters(counts)
}

func printExposed(t table, exposed []status.Exposed, all bool) {
	if len(exposed) == 0 {
		return
	}
	if all {
		t.row("\nPREFIX\tKIND\tDEVICE\tROW\tSTAGE\tNEUTRON")
	} else {
		t.row("\nPREFIX\tKIND\tDEVICE\tROW\tSTAGE")
	}
	healthy := 0
	for _, e := range exposed {
		if e.Stage == status.Announced || e.Stage == status.Drained {
			if healthy++; healthy > shortList && !all {
				continue
			}
		}
		format, cells := "%s\t%s\t%s\t%s\t%s", []any{
			state.VPNPrefix{VNI: e.VNI, Prefix: e.Prefix}, e.Kind, cmp.Or(e.Device, "-"), e.Row, withNote(string(e.Stage), e.Reason),
		}
		if all {
			format, cells = format+"\t%s", append(cells, cmp.Or(describe(e.Neutron), "-"))
		}
		t.row(format, cells...)
	}
	if healthy > shortList && !all {
		t.row("%d more are alike; --all lists them.", healthy-shortList)
	}
}
