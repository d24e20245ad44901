package frr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/vty"
)

// This file sends lines to FRR's daemons. The lines of a BGP instance go to bgpd. Which daemon takes
// any other line depends on FRR's version, so such a line goes to all, and at least one must know it.

// isBGP reports whether the line belongs to a BGP instance, or removes one.
func (l line) isBGP() bool {
	node := strings.TrimPrefix(l.node, "no ")
	return strings.HasPrefix(node, "router bgp ")
}

// configure sends lines to the daemons. It goes on after a line that is refused, and returns the first
// refusal.
func configure(ctx context.Context, daemons []vty.Daemon, lines []line) error {
	nonBGP := slices.DeleteFunc(slices.Clone(lines), line.isBGP)
	if len(nonBGP) == 0 {
		daemons = onlyBGPd
	}

	b := batch{accepted: map[line]bool{}}
	err := forEachDaemon(ctx, daemons, func(daemon vty.Daemon, session *vty.Session) error {
		if daemon == vty.BGPd {
			return b.send(session, lines)
		}
		return b.send(session, nonBGP)
	})
	if err != nil || b.refusal != nil {
		return cmp.Or(err, b.refusal)
	}

	for _, l := range lines {
		if !b.accepted[l] {
			return unknownLine(l.String())
		}
	}
	return nil
}

// configureAndVerify sends the lines that pending returns until it returns none. pending must read
// the running configuration anew each time. The result lists each line that was sent, once.
//
// Reading back is needed because mgmtd 10.3 discards a batch that is not yet committed whenever any
// other vty session ends, such as a vtysh that only shows something, and then reports success.
func configureAndVerify(ctx context.Context, daemons []vty.Daemon, pending func() ([]line, error)) ([]line, error) {
	const maxAttempts = 5
	var sent []line
	for attempt := 0; ; attempt++ {
		lines, err := pending()
		if err != nil || len(lines) == 0 {
			return sent, err
		}
		if attempt == maxAttempts {
			return sent, lineNotTaken(lines[0])
		}
		if err := configure(ctx, daemons, lines); err != nil {
			return sent, fmt.Errorf("configure FRR: %w", err)
		}
		for _, l := range lines {
			if !slices.Contains(sent, l) {
				sent = append(sent, l)
			}
		}
	}
}

func lineNotTaken(l line) error {
	return fmt.Errorf("FRR did not take the line %q", l)
}

func unknownLine(text string) error {
	return fmt.Errorf("no running daemon knows %q; see that zebra runs, and mgmtd with FRR 10", text)
}

// otherTransaction is in mgmtd's refusal of a line while another session has a transaction open. A
// session whose commit has failed keeps its transaction until it ends, even after giving up the lock.
const otherTransaction = "Failed to create a Configuration session"

// batch sends lines to one daemon after another, and collects their answers.
type batch struct {
	// accepted has the lines that at least one daemon has accepted.
	accepted map[line]bool
	// refusal is the first refusal of a command by a daemon that knows the command.
	refusal error
	// sessionErr is set once a session has failed, or must not commit. No further command is sent then.
	sessionErr error
}

// send sends lines to one daemon. It fails only if the session does, or the daemon cannot be
// configured at present.
func (b *batch) send(session *vty.Session, lines []line) error {
	if err := session.Configure(); err != nil {
		return err
	}
	sameNode := func(x, y line) bool {
		return x.node == y.node && x.command != "" && y.command != ""
	}

	// A daemon commits all the lines between these two commands at once.
	b.run(session, "XFRR_start_configuration")
	for _, inNode := range groupAdjacent(lines, sameNode) {
		b.sendNode(session, inNode)
	}
	b.run(session, "XFRR_end_configuration")
	return b.sessionErr
}

// sendNode enters the node that the lines share, sends their commands, and leaves the node.
func (b *batch) sendNode(session *vty.Session, lines []line) {
	first := lines[0]
	if !b.run(session, first.node) {
		return
	}
	if first.command == "" {
		// A line such as "no vrf NAME" enters no node, so there is none to leave.
		b.accepted[first] = true
		return
	}

	sameFamily := func(x, y line) bool { return x.family == y.family }
	for _, inFamily := range groupAdjacent(lines, sameFamily) {
		family := inFamily[0].family
		if family != "" && !b.run(session, family) {
			continue
		}
		for _, l := range inFamily {
			if b.run(session, l.command) {
				b.accepted[l] = true
			}
		}
		if family != "" {
			b.run(session, "exit-address-family")
		}
	}
	b.run(session, "exit")
}

// run sends one command, and reports whether the daemon accepted it.
func (b *batch) run(session *vty.Session, command string) bool {
	if b.sessionErr != nil {
		return false
	}
	_, err := session.Run(command)
	if err == nil || vty.Warning(err) {
		return true
	}

	_, refused := errors.AsType[*vty.Refusal](err)
	switch {
	case !refused:
		b.sessionErr = err
	case strings.Contains(err.Error(), otherTransaction):
		b.sessionErr = err // A commit would now fail an assertion in mgmtd 10.3, and so crash it.
	case !vty.Unknown(err):
		b.refusal = cmp.Or(b.refusal, err)
	}
	return false
}

// groupAdjacent splits lines wherever two adjacent ones do not belong together.
func groupAdjacent(lines []line, together func(a, b line) bool) [][]line {
	var groups [][]line
	for i, l := range lines {
		if i == 0 || !together(lines[i-1], l) {
			groups = append(groups, nil)
		}
		last := len(groups) - 1
		groups[last] = append(groups[last], l)
	}
	return groups
}

// TryConfigure checks, without changing anything, that FRR can be configured. Each daemon must enter
// configuration mode. If evpn is set, one of them must also know the "vni" command.
func TryConfigure(ctx context.Context, evpn bool) error {
	// The command lacks its number, so a daemon that knows it answers that it is incomplete.
	const probe = "vni"
	known := false
	err := forEachDaemon(ctx, allDaemons, func(_ vty.Daemon, session *vty.Session) error {
		if err := session.Configure(); err != nil {
			return err
		}
		_, err := session.Run(probe)
		known = known || vty.Incomplete(err)
		if _, refused := errors.AsType[*vty.Refusal](err); refused {
			return nil
		}
		return err
	})
	if err == nil && evpn && !known {
		return unknownLine(probe)
	}
	return err
}
