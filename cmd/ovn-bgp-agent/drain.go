package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/internal/task"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/status"
)

// drain holds the flags of that command.
type drain struct {
	gateways      bool
	wait, timeout time.Duration
	// progress is the standard error, so that it does not mix with JSON.
	progress io.Writer
}

func newDrainCommand() *cobra.Command {
	var d drain
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Withdraw this node's announcements, and keep its wiring",
		Long: `Withdraw this node's announcements, and keep its wiring.

The routes first get a low preference (RFC 8326), so that peers can turn to another
path before this one goes. Packets that still arrive are forwarded. The node stays
drained until "undrain" or a reboot; a restart of the agent does not end it.

With --gateways, the chassis first leaves gateway duty, until "undrain". The command
waits until Neutron has moved its routers. If one stays, nothing is withdrawn.

The exit status is 0 once that is done, 1 if a withdrawal failed or a router stayed,
and 3 if no agent is running. Other faults are listed, and do not count.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if d.wait < 0 || d.wait > status.MaxDrainWait || d.timeout < 0 {
				return fmt.Errorf("--wait must be between 0 and %v, and --timeout must not be negative", status.MaxDrainWait)
			}
			d.progress = cmd.ErrOrStderr()
			return cobra.NoArgs(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&d.gateways, "gateways", false, "first have Neutron move the routers' gateways to other chassis")
	cmd.Flags().DurationVar(&d.wait, "wait", status.DefaultDrainWait, "`time` between lowering the routes' preference and withdrawing them")
	cmd.Flags().DurationVar(&d.timeout, "timeout", 5*time.Minute, "longest `time` to wait for the gateways")
	return question[status.Status]{
		ask: d.run, text: d.print, extra: func() time.Duration { return d.wait + d.timeout },
		good: func(s status.Status) bool { return s.Drained && !d.routersStay(s) && carriedOut(s) },
	}.attach(cmd)
}

func newUndrainCommand() *cobra.Command {
	return question[status.Status]{
		ask:  func(ctx context.Context, c status.Client) (status.Status, error) { return c.SetDrained(ctx, false) },
		text: printService, good: carriedOut,
	}.attach(&cobra.Command{
		Use:   "undrain",
		Short: "Announce this node's addresses again",
		Long: `Announce this node's addresses again, and give back the gateway duty that
"drain --gateways" took. Neutron does not move the routers back.

The exit status is 0 once that is done, 1 if an announcement failed, and 3 if no
agent is running. Other faults are listed, and do not count.`,
		Args: cobra.NoArgs,
	})
}

func (d *drain) run(ctx context.Context, c status.Client) (status.Status, error) {
	if d.gateways {
		if s, err := d.moveGateways(ctx, c); err != nil || d.routersStay(s) {
			return s, err
		}
	}
	return c.Drain(ctx, d.wait)
}

// routersStay is also true while the agent cannot tell.
func (d *drain) routersStay(s status.Status) bool {
	return d.gateways && (len(s.Routers) > 0 || !seesOVN(s))
}

func seesOVN(s status.Status) bool {
	if s.Bindings != nil && s.Bindings.Used && !s.Bindings.Database.Connected {
		return false
	}
	return s.Current && !slices.ContainsFunc(s.Databases, func(db status.Database) bool { return !db.Connected })
}

// moveGateways returns the status once no router is left that may yet move.
func (d *drain) moveGateways(ctx context.Context, c status.Client) (status.Status, error) {
	const pause = 200 * time.Millisecond
	s, err := c.DrainGateways(ctx)
	for deadline, shown := time.Now().Add(d.timeout), ""; err == nil && time.Now().Before(deadline); s, err = c.Status(ctx) {
		waiting := "OVN's databases"
		if seesOVN(s) {
			movable := slices.DeleteFunc(slices.Clone(s.Routers), func(r status.Router) bool { return r.Pinned })
			if len(movable) == 0 {
				break
			}
			waiting = "Neutron to move " + count(len(movable), "gateway", "gateways")
		}
		if waiting != shown {
			fmt.Fprintf(d.progress, "Waiting for %s.\n", waiting)
		}
		if shown = waiting; !task.Sleep(ctx, pause) {
			return s, ctx.Err()
		}
	}
	return s, err
}

// carriedOut counts FRR's faults only where it is FRR that takes back some addresses.
func carriedOut(s status.Status) bool {
	if s.Drained && s.Method == string(config.MethodVRF) && s.Speaker.Error != "" {
		return false
	}
	return !slices.ContainsFunc(s.Faults, func(f state.Fault) bool { return f.Announcement })
}

func majorFaults(faults []state.Fault) []state.Fault {
	return slices.DeleteFunc(slices.Clone(faults), func(f state.Fault) bool { return f.Minor })
}

func printService(w io.Writer, s status.Status) error {
	t := newTable(w)
	if s.Drained {
		t.row("The node is drained. Prefixes: %s.", stages(s.Exposed))
	} else {
		t.row("The node is in service. Prefixes: %s.", stages(s.Exposed))
	}
	if s.GatewaysDrained {
		t.row("It is out of gateway duty.")
	}
	if s.Speaker.Error != "" {
		t.row("FRR: %s", s.Speaker.Error)
	}
	t.faults(majorFaults(s.Faults))
	return t.Flush()
}

func (d *drain) print(w io.Writer, s status.Status) error {
	if err := printService(w, s); err != nil {
		return err
	}
	t := newTable(w)
	kinds := map[string]uint64{}
	for _, e := range s.Exposed {
		kinds[e.Kind]++
	}
	switch {
	case d.gateways && !seesOVN(s):
		t.row("OVN cannot be read, so what is left on it is not known.")
	case len(kinds) > 0:
		t.row("Addresses left on it: %s. \"status --all\" lists them.", counters(kinds))
	case len(s.Routers) == 0:
		t.row("No address or router is left on it.")
	}
	if len(s.Routers) > 0 {
		t.row("\nROUTER LEFT\tWHY")
	}
	for _, r := range s.Routers {
		name, why := r.Port, "Neutron has not moved it; is another chassis on gateway duty?"
		if r.Neutron.ID != "" {
			name = describe(r.Neutron)
		}
		if r.Pinned {
			why = "it is pinned to this chassis"
		} else if !d.gateways {
			why = "only --gateways moves it"
		}
		t.row("%s\t%s", name, why)
	}
	return t.Flush()
}
