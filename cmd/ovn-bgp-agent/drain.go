package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/pkg/task"
)

// drain holds the flags of that command.
type drain struct {
	status.DrainOptions
	dryRun  bool
	timeout time.Duration
	// waitedForGateways is set once the command has left gateway duty and waited.
	waitedForGateways bool
	// progress is the standard error, so that it does not mix with JSON.
	progress io.Writer
}

func newDrainCommand() *cobra.Command {
	var d drain
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Withdraw this node's announcements, and keep its wiring",
		Long: `Withdraw this node's announcements, and keep its wiring.

The agent refuses if that would cut off a VM or a router that lives only on this
node, or if it has no current view of OVN. With --force it drains all the same.

The routes first get a low preference (RFC 8326), so that peers can turn to another
path before this one goes. Packets that still arrive are forwarded. The node stays
drained until "undrain" or a reboot; a restart of the agent does not end it.

With --gateways, the chassis first leaves gateway duty, until "undrain". The command
waits until Neutron has moved its routers. If one stays, nothing is withdrawn.

The exit status is 0 once that is done, and 3 if no agent is running. It is 1 if the
drain was refused, if a withdrawal failed, or if something came to the node during a
drain that was not forced. Other faults are listed, and do not count.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if d.Wait < 0 || d.Wait > status.MaxDrainWait || d.timeout < 0 {
				return fmt.Errorf("--wait must be between 0 and %v, and --timeout must not be negative", status.MaxDrainWait)
			}
			d.progress = cmd.ErrOrStderr()
			return cobra.NoArgs(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&d.Gateways, "gateways", false, "first have Neutron move the routers' gateways to other chassis")
	cmd.Flags().BoolVar(&d.Force, "force", false, "drain even if that cuts something off, or OVN cannot be read")
	cmd.Flags().BoolVar(&d.dryRun, "dry-run", false, "change nothing, list what would be done, and exit as that would")
	cmd.Flags().DurationVar(&d.Wait, "wait", status.DefaultDrainWait, "`time` between lowering the routes' preference and withdrawing them")
	cmd.Flags().DurationVar(&d.timeout, "timeout", 5*time.Minute, "longest `time` to wait for the gateways")
	return question[status.DrainResult]{
		ask: d.run, text: d.print, good: d.succeeded,
		extra: func() time.Duration { return d.Wait + d.timeout },
	}.attach(cmd)
}

func newUndrainCommand() *cobra.Command {
	return question[status.Status]{
		ask:  func(ctx context.Context, c status.Client) (status.Status, error) { return c.Undrain(ctx) },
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

func (d *drain) run(ctx context.Context, c status.Client) (status.DrainResult, error) {
	// An older agent drains whatever it is asked. Only a dry run shows it to be one.
	if d.dryRun || !d.Force {
		plan, err := c.PlanDrain(ctx, d.DrainOptions)
		if errors.Is(err, status.ErrOlderAgent) {
			return plan, fmt.Errorf("%w, and cannot tell what a drain would cut off; restart it, or drain with --force alone", err)
		}
		if err != nil || d.dryRun {
			return plan, err
		}
	}
	if d.Gateways {
		result, err := c.DrainGateways(ctx, d.DrainOptions)
		if err != nil || result.Refused() {
			return result, err
		}
		err = d.awaitGateways(ctx, c)
		if err != nil {
			return result, err
		}
		d.waitedForGateways = true
	}
	return c.Drain(ctx, d.DrainOptions)
}

// awaitGateways returns once no router is left that may yet move, or after the timeout.
// It decides nothing: the agent judges the node again before it withdraws.
func (d *drain) awaitGateways(ctx context.Context, c status.Client) error {
	const pause = 200 * time.Millisecond
	deadline := time.Now().Add(d.timeout)
	shown := ""
	for time.Now().Before(deadline) {
		s, err := c.Status(ctx)
		if err != nil {
			return err
		}
		awaited := awaitedBy(s)
		if awaited == "" {
			break
		}
		if awaited != shown {
			fmt.Fprintf(d.progress, "Waiting for %s.\n", awaited)
			shown = awaited
		}
		if !task.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
	return nil
}

// awaitedBy is empty if there is nothing to wait for.
func awaitedBy(s status.Status) string {
	if !s.Current || len(status.Stale(s.Databases, s.Bindings)) > 0 {
		return "OVN's databases"
	}
	if movable := countMovable(s.Routers); movable > 0 {
		return "Neutron to move " + count(movable, "gateway", "gateways")
	}
	return ""
}

func countMovable(routers []status.Router) int {
	return len(slices.DeleteFunc(slices.Clone(routers), func(r status.Router) bool { return r.Pinned }))
}

// succeeded decides the exit status.
func (d *drain) succeeded(r status.DrainResult) bool {
	allowed := d.Force || r.Drain != nil && r.Drain.Safe
	if d.dryRun {
		return allowed
	}
	return allowed && r.Drained && carriedOut(r.Status)
}

// carriedOut counts FRR's faults only where it is FRR that takes back some addresses.
func carriedOut(s status.Status) bool {
	if s.Drained && s.Method == string(config.MethodVRF) && s.Speaker.Error != "" {
		return false
	}
	return !slices.ContainsFunc(s.Faults, func(f state.Fault) bool { return f.Announcement })
}
