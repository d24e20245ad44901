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

// This file sends lines to FRR. Which daemon takes a line depends on the version, so
// each is offered all that may be its own.

func (l line) isBGP() bool {
	return strings.HasPrefix(strings.TrimPrefix(l.node, "no "), "router bgp ")
}

// configure goes on after a line that is refused, and returns the first refusal.
func configure(ctx context.Context, some []vty.Daemon, lines []line) error {
	shared := slices.DeleteFunc(slices.Clone(lines), line.isBGP)
	if len(shared) == 0 {
		some = onlyBGPd
	}
	o := offer{known: map[line]bool{}}
	err := visit(ctx, some, func(d vty.Daemon, s *vty.Session) error {
		if d == vty.BGPd {
			return o.makeTo(s, lines)
		}
		return o.makeTo(s, shared)
	})
	if i := slices.IndexFunc(lines, func(l line) bool { return !o.known[l] }); i >= 0 {
		return cmp.Or(err, o.refusal, unknownLine(lines[i].String()))
	}
	return cmp.Or(err, o.refusal)
}

// configureAndVerify sends the lines that pending returns until it returns none. pending must read
// the running configuration anew each time. The result lists each line that was sent, once.
//
// Reading back is needed because mgmtd 10.3 discards a batch that is not yet committed whenever any
// other vty session ends, such as a vtysh that only shows something, and then reports success.
func configureAndVerify(ctx context.Context, some []vty.Daemon, pending func() ([]line, error)) ([]line, error) {
	const maxAttempts = 5
	var sent []line
	for attempt := 0; ; attempt++ {
		lines, err := pending()
		if err != nil || len(lines) == 0 {
			return sent, err
		}
		if attempt == maxAttempts {
			return sent, fmt.Errorf("FRR did not take the line %q", lines[0])
		}
		if err := configure(ctx, some, lines); err != nil {
			return sent, fmt.Errorf("configure FRR: %w", err)
		}
		for _, l := range lines {
			if !slices.Contains(sent, l) {
				sent = append(sent, l)
			}
		}
	}
}

func unknownLine(text string) error {
	return fmt.Errorf("no running daemon knows %q; see that zebra runs, and mgmtd with FRR 10", text)
}

// offer collects what the daemons make of some lines.
type offer struct {
	known   map[line]bool
	refusal error
}

// makeTo fails only if the session does.
func (o *offer) makeTo(s *vty.Session, lines []line) error {
	if err := enterConfig(s); err != nil {
		return err
	}
	var broken error
	run := func(command string) bool {
		if broken != nil {
			return false
		}
		_, err := s.Run(command)
		if _, refused := errors.AsType[*vty.Refusal](err); !refused {
			broken = err
		} else if !vty.Unknown(err) && !vty.Warning(err) {
			o.refusal = cmp.Or(o.refusal, err)
		}
		return err == nil || vty.Warning(err)
	}
	// Between these two marks, a daemon commits all lines at once.
	run("XFRR_start_configuration")
	for _, inNode := range runs(lines, func(a, b line) bool { return a.node == b.node && a.command != "" && b.command != "" }) {
		if !run(inNode[0].node) {
			continue
		}
		if inNode[0].command == "" { // It enters no node, as "no vrf NAME".
			o.known[inNode[0]] = true
			continue
		}
		for _, inFamily := range runs(inNode, func(a, b line) bool { return a.family == b.family }) {
			family := inFamily[0].family
			if family != "" && !run(family) {
				continue
			}
			for _, l := range inFamily {
				o.known[l] = run(l.command) || o.known[l]
			}
			if family != "" {
				run("exit-address-family")
			}
		}
		run("exit")
	}
	run("XFRR_end_configuration")
	run("end")
	return broken
}

// runs splits lines wherever two neighbours do not belong together.
func runs(lines []line, together func(a, b line) bool) (all [][]line) {
	for i, l := range lines {
		if i == 0 || !together(lines[i-1], l) {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], l)
	}
	return all
}

// enterConfig takes the lock that mgmtd needs for a batch. FRR 8 has none.
func enterConfig(s *vty.Session) error {
	_, err := s.Run("configure terminal file-lock")
	if vty.Unknown(err) {
		_, err = s.Run("configure terminal")
	}
	return err
}

// TryConfigure goes as far as it can without a change. It has the daemons enter
// configuration mode and, for EVPN, sees that one of them takes a VNI.
func TryConfigure(ctx context.Context, evpn bool) error {
	const withoutNumber = "vni"
	known := false
	err := visit(ctx, daemons, func(_ vty.Daemon, s *vty.Session) error {
		if err := enterConfig(s); err != nil {
			return err
		}
		_, err := s.Run(withoutNumber)
		known = known || vty.Incomplete(err)
		_, err = s.Run("end")
		return err
	})
	if err == nil && evpn && !known {
		return unknownLine(withoutNumber)
	}
	return err
}
