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

// drainCommand holds the flags and the progress of the subcommand drain.
type drainCommand struct {
	status.DrainOptions
	dryRun bool
	// gatewayTimeout is how long to wait for Neutron to move the gateways.
	gatewayTimeout time.Duration
	// waitedForGateways is set once the chassis has left gateway duty and that wait is over.
	waitedForGateways bool
	// progress receives the messages during the wait. It is standard error, so that they do
	// not mix with the JSON on standard output.
	progress io.Writer
}

func newDrainCommand() *cobra.Command {
	var d drainCommand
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
		Args: d.prepare,
	}
	flags := cmd.Flags()
	flags.BoolVar(&d.Gateways, "gateways", false, "first have Neutron move the routers' gateways to other chassis")
	flags.BoolVar(&d.Force, "force", false, "drain even if that cuts something off, or OVN cannot be read")
	flags.BoolVar(&d.dryRun, "dry-run", false, "change nothing, list what would be done, and exit as that would")
	flags.DurationVar(&d.Wait, "wait", status.DefaultDrainWait,
		"`time` between lowering the routes' preference and withdrawing them")
	flags.DurationVar(&d.gatewayTimeout, "timeout", 5*time.Minute, "longest `time` to wait for the gateways")

	query := agentQuery[status.DrainResult]{
		send:         d.run,
		printText:    d.print,
		succeeded:    d.succeeded,
		extraTimeout: func() time.Duration { return d.Wait + d.gatewayTimeout },
	}
	query.attachTo(cmd)
	return cmd
}

func newUndrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undrain",
		Short: "Announce this node's addresses again",
		Long: `Announce this node's addresses again, and give back the gateway duty that
"drain --gateways" took. Neutron does not move the routers back.

The exit status is 0 once that is done, 1 if an announcement failed, and 3 if no
agent is running. Other faults are listed, and do not count.`,
		Args: cobra.NoArgs,
	}
	query := agentQuery[status.Status]{
		send:      func(ctx context.Context, c status.Client) (status.Status, error) { return c.Undrain(ctx) },
		printText: printServiceState,
		succeeded: announcementsUpdated,
	}
	query.attachTo(cmd)
	return cmd
}

// prepare checks the command line. It runs as cobra's check of the arguments, so that a bad
// flag counts as a usage error.
func (d *drainCommand) prepare(cmd *cobra.Command, args []string) error {
	if d.Wait < 0 || d.Wait > status.MaxDrainWait || d.gatewayTimeout < 0 {
		return fmt.Errorf("--wait must be between 0 and %v, and --timeout must not be negative", status.MaxDrainWait)
	}
	d.progress = cmd.ErrOrStderr()
	return cobra.NoArgs(cmd, args)
}

// run takes the steps of a drain, and returns the agent's answer to the last one.
func (d *drainCommand) run(ctx context.Context, c status.Client) (status.DrainResult, error) {
	// An agent of an older version never refuses a drain, however unsafe. It does not know
	// the request for a dry run either, so a dry run detects it before any harm is done.
	if d.dryRun || !d.Force {
		plan, err := c.PlanDrain(ctx, d.DrainOptions)
		if errors.Is(err, status.ErrOlderAgent) {
			return plan, fmt.Errorf(
				"%w, and cannot tell what a drain would cut off; restart it, or drain with --force alone", err)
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
		if err := d.awaitGateways(ctx, c); err != nil {
			return result, err
		}
		d.waitedForGateways = true
	}
	return c.Drain(ctx, d.DrainOptions)
}

// awaitGateways waits until Neutron has moved every router that it can move. A timeout is no
// error here: the agent checks the node again before it withdraws, and refuses if a router
// has stayed.
func (d *drainCommand) awaitGateways(ctx context.Context, c status.Client) error {
	const pollInterval = 200 * time.Millisecond
	deadline := time.Now().Add(d.gatewayTimeout)
	lastShown := ""
	for time.Now().Before(deadline) {
		s, err := c.Status(ctx)
		if err != nil {
			return err
		}
		awaited := whatToWaitFor(s)
		if awaited == "" {
			break
		}
		if awaited != lastShown {
			fmt.Fprintf(d.progress, "Waiting for %s.\n", awaited)
			lastShown = awaited
		}
		if !task.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
	return nil
}

// whatToWaitFor names what a drain of the gateways still waits for, or returns "".
func whatToWaitFor(s status.Status) string {
	// Without a current view of the databases, the list of routers cannot be trusted.
	if !s.Current || len(status.StaleDatabases(s.Databases, s.Bindings)) > 0 {
		return "OVN's databases"
	}
	if movable := countMovable(s.Routers); movable > 0 {
		return "Neutron to move " + countOf(movable, "gateway", "gateways")
	}
	return ""
}

// countMovable counts the routers that are not pinned to this chassis.
func countMovable(routers []status.Router) int {
	movable := 0
	for _, r := range routers {
		if !r.Pinned {
			movable++
		}
	}
	return movable
}

// succeeded decides the exit status.
func (d *drainCommand) succeeded(r status.DrainResult) bool {
	safe := r.Drain != nil && r.Drain.Safe
	allowed := safe || d.Force
	if d.dryRun {
		return allowed
	}
	return allowed && r.Drained && announcementsUpdated(r.Status)
}

// announcementsUpdated reports whether every withdrawal of a drain, or every announcement of
// an undrain, has succeeded.
func announcementsUpdated(s status.Status) bool {
	// With the method vrf, some addresses are withdrawn by a change to FRR's configuration.
	// Only there does an error of FRR mean that a drain is incomplete.
	withdrawsThroughFRR := s.Drained && s.Method == string(config.MethodVRF)
	if withdrawsThroughFRR && s.Speaker.Error != "" {
		return false
	}
	return !slices.ContainsFunc(s.Faults, func(f state.Fault) bool { return f.Announcement })
}
