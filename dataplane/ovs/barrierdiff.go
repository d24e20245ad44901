package ovs

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file compares the barrier's wanted flows with those on a bridge. OVS prints a match
// differently from how it was written, so each flow is identified by its cookie instead.
// The responder's flows have cookies of the same form, and are compared along with the barrier's.

// barrierCookie is the cookie of a flow of the barrier. Its first two bytes are 997, the third
// is the flow's table, and the other five are a hash of the table, the priority and the match.
type barrierCookie uint64

const (
	cookieMark     barrierCookie = 997 << 48
	cookieMarkMask barrierCookie = 0xffff << 48
	cookieHashBits               = 40
)

func newBarrierCookie(table int, match string) barrierCookie {
	hash := fnv.New64a()
	hash.Write([]byte(match))
	sum := hash.Sum64()
	folded := (sum ^ sum>>cookieHashBits) & (1<<cookieHashBits - 1)
	return cookieMark | barrierCookie(table)<<cookieHashBits | barrierCookie(folded)
}

func (c barrierCookie) table() int { return int(c >> cookieHashBits & 0xff) }

// barrierFlow is a wanted flow of the barrier, in the syntax of ovs-ofctl.
type barrierFlow struct {
	cookie barrierCookie
	// match begins with the table and the priority.
	match   string
	actions string
}

func newBarrierFlow(table, priority int, fields, actions []string) barrierFlow {
	position := []string{"table=" + strconv.Itoa(table), "priority=" + strconv.Itoa(priority)}
	match := strings.Join(append(position, fields...), ",")
	return barrierFlow{
		cookie:  newBarrierCookie(table, match),
		match:   match,
		actions: strings.Join(actions, ","),
	}
}

// installedBarrier holds the actions of each flow of the barrier that one bridge has.
type installedBarrier map[barrierCookie]string

var (
	cookieField  = regexp.MustCompile(`cookie=(0x[0-9a-f]+)`)
	packetsField = regexp.MustCompile(`n_packets=([0-9]+)`)
	// loadAction is how OpenFlow 1.0 and 1.1 print set_field for a register.
	loadAction = regexp.MustCompile(`load:(\w+)->NXM_NX_REG([0-9]+)\[\]`)
)

// findNumber returns the number that the pattern's first group matches in text, or zero.
func findNumber(pattern *regexp.Regexp, text string) uint64 {
	found := pattern.FindStringSubmatch(text)
	if found == nil {
		return 0
	}
	n, _ := strconv.ParseUint(found[1], 0, 64) // The patterns match only digits.
	return n
}

// parseBarrier reads the output of "ovs-ofctl dump-flows".
func parseBarrier(dump string) installedBarrier {
	installed := installedBarrier{}
	for line := range strings.Lines(dump) {
		cookie := barrierCookie(findNumber(cookieField, line))
		if cookie&cookieMarkMask != cookieMark {
			continue
		}
		_, actions, _ := strings.Cut(line, "actions=")
		installed[cookie] = loadAction.ReplaceAllString(strings.TrimSpace(actions), "set_field:$1->reg$2")
	}
	return installed
}

// diff returns the lines for "ovs-ofctl add-flows", and what the bridge has after them.
// Additions come before removals. Removals are sorted by cookie, so the gates in table 0 go first.
func (b installedBarrier) diff(want []barrierFlow, prune bool) (commands []string, after installedBarrier) {
	after = make(installedBarrier, len(want))
	for _, f := range want {
		_, repeated := after[f.cookie]
		if repeated {
			continue
		}
		after[f.cookie] = f.actions
		if b[f.cookie] != f.actions {
			add := fmt.Sprintf("add cookie=%#x,%s,actions=%s\n", uint64(f.cookie), f.match, f.actions)
			commands = append(commands, add)
		}
	}

	for _, cookie := range slices.Sorted(maps.Keys(b)) {
		_, wanted := after[cookie]
		if wanted {
			continue
		}
		if prune {
			commands = append(commands, fmt.Sprintf("delete cookie=%#x/-1\n", uint64(cookie)))
		} else {
			after[cookie] = b[cookie]
		}
	}
	return commands, after
}

// hasGates reports whether a flow in table 0 sends packets into the barrier.
func (b installedBarrier) hasGates() bool {
	for cookie := range b {
		if cookie.table() == 0 {
			return true
		}
	}
	return false
}

// hasResponder reports whether any flow is the responder's.
func (b installedBarrier) hasResponder() bool {
	_, responder := b.split()
	return len(responder) > 0
}

// split returns the flows of the barrier itself, and those of the responder.
func (b installedBarrier) split() (barrier, responder installedBarrier) {
	barrier = installedBarrier{}
	responder = installedBarrier{}
	for cookie, actions := range b {
		if cookie.table() >= tableNetwork && cookie.table() < tableSource {
			responder[cookie] = actions
		} else {
			barrier[cookie] = actions
		}
	}
	return barrier, responder
}

// changes describes the writes that turn b into after. They are too many to list, so there is at most
// one change for the barrier, and one for the responder.
func (b installedBarrier) changes(bridge state.Device, after installedBarrier) []state.Change {
	var changes []state.Change
	describe := func(name string, before, after installedBarrier) {
		change := state.Change{Op: state.Update, Object: name + " on " + string(bridge)}
		switch {
		case maps.Equal(before, after):
			return
		case len(before) == 0:
			change.Op = state.Add
		case len(after) == 0:
			change.Op = state.Remove
		}
		changes = append(changes, change)
	}

	oldBarrier, oldResponder := b.split()
	newBarrier, newResponder := after.split()
	describe("barrier", oldBarrier, newBarrier)
	describe("responder", oldResponder, newResponder)
	return changes
}

// ReadDrops adds to counts the packets that a bridge's barrier has dropped since its flows were written.
func ReadDrops(ctx context.Context, bridge state.Device, counts state.Drops) error {
	table := fmt.Sprint("table=", tableDrop)
	dump, err := ofctl(ctx, allVersions, "", "--no-names", "dump-flows", ofctlTarget(bridge), table)
	if err != nil {
		return err
	}

	packets := map[barrierCookie]uint64{}
	for line := range strings.Lines(dump) {
		cookie := barrierCookie(findNumber(cookieField, line))
		packets[cookie] = findNumber(packetsField, line)
	}
	for _, reason := range dropReasons {
		counts[reason] += packets[dropFlow(reason).cookie]
	}
	return nil
}
