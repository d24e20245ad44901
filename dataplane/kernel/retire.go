package kernel

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file plans what only an operator's cleanup asks for.

// PlanRollback turns the rules of each bridge into a rule for each of its
// routes. The new rules come first, so that no packet is lost.
func (k *Kernel) PlanRollback() (add, remove []Step, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.refresh(); err != nil {
		return nil, nil, err
	}
	o := newOwner(k.have, &state.State{Claims: state.Claims{Underlay: true}}, k.earlier)
	for _, r := range k.have.routes.all() {
		whole := state.Rule{To: state.FamilyOf(r.To.Addr()).Default(), Table: r.Table}
		own := state.Rule{To: r.To, Table: r.Table}
		if o.ownsSteering(r) && k.have.rules.get(whole) > 0 && k.have.rules.get(own) == 0 {
			add = append(add, Step{Op: state.Add, Object: own})
		}
	}
	for r := range k.have.rules.all() {
		if r.To.Bits() == 0 && o.ownsRule(r) {
			remove = append(remove, Step{Op: state.Remove, Object: r})
		}
	}
	return sorted(add), sorted(remove), nil
}

var (
	errNotMarked = errors.New("it stays, since this agent did not create it")
	errInUse     = errors.New("it stays, since something else uses it")
)

// PlanLinkRemoval deletes a link that passes never remove, such as bgp_nic. It
// returns false if there is no such link.
func (k *Kernel) PlanLinkRemoval(name state.Device) (Step, bool, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.refresh(); err != nil {
		return Step{}, false, err
	}
	got, exists := k.have.links[name]
	step := Step{Op: state.Remove, Object: got.Link}
	if !got.marked {
		step.Refused = errNotMarked
	} else if k.have.carriesAnything(got) {
		step.Refused = errInUse
	}
	return step, exists, nil
}

func (s *snapshot) carriesAnything(device link) bool {
	for a := range s.addresses.all() {
		if a.Device == device.Name {
			return true
		}
	}
	for _, r := range s.routes.all() {
		if r.plain && r.Device == device.Name {
			return true
		}
	}
	for _, l := range s.links {
		if l.Master == device.Name || l.Parent == device.Name {
			return true
		}
	}
	return false
}

// RemoveTableNames takes the agent's lines out of rt_tables.
func (k *Kernel) RemoveTableNames() ([]state.Change, error) {
	k.Forget()
	text, err := os.ReadFile(k.files.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	kept, removed := withoutMarked(string(text))
	if len(removed) == 0 {
		return nil, nil
	}
	if err := shrinkFile(k.files.path, kept); err != nil {
		return nil, fmt.Errorf("rewrite %s: %w", k.files.path, err)
	}
	changes := make([]state.Change, len(removed))
	for i, n := range removed {
		changes[i] = state.Change{Op: state.Remove, Object: n.String()}
	}
	return changes, nil
}

func withoutMarked(text string) (kept string, removed tableNames) {
	lines := slices.Collect(strings.Lines(text))
	for len(lines) > 0 {
		if names := parseTableNames(strings.Join(lines[:min(2, len(lines))], "")); len(names) == 1 && names[0].marked {
			lines, removed = lines[2:], append(removed, names[0])
		} else {
			lines, kept = lines[1:], kept+lines[0]
		}
	}
	return kept, removed
}

// shrinkFile writes in place, as add does, and never leaves the file empty.
func shrinkFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = file.WriteString(text); err == nil {
		err = file.Truncate(int64(len(text)))
	}
	return errors.Join(err, file.Close())
}
