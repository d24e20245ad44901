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

	"ovn-bgp-agent/dataplane/command"
	"ovn-bgp-agent/dataplane/state"
)

// This file compares the barrier's flows with those of a bridge. OVS prints a match in
// its own way, so each flow is known by its cookie instead.

// A cookie has the mark in its first two bytes, the flow's table in the third, and a
// hash of its priority and its match in the rest.
type cookie uint64

const (
	cookieMark     cookie = 997 << 48
	cookieMarkMask cookie = 0xffff << 48
	cookieHashBits        = 40
)

func (c cookie) table() int { return int(c >> cookieHashBits & 0xff) }

// markedFlow is a flow of the barrier.
type markedFlow struct {
	cookie cookie
	// match has the table and the priority too.
	match, actions string
}

func newMarkedFlow(table, priority int, match, actions []string) markedFlow {
	fields := append([]string{"table=" + strconv.Itoa(table), "priority=" + strconv.Itoa(priority)}, match...)
	f := markedFlow{match: strings.Join(fields, ","), actions: strings.Join(actions, ",")}
	hash := fnv.New64a()
	hash.Write([]byte(f.match))
	sum := hash.Sum64()
	folded := (sum ^ sum>>cookieHashBits) & (1<<cookieHashBits - 1)
	f.cookie = cookieMark | cookie(table)<<cookieHashBits | cookie(folded)
	return f
}

// marked holds the actions of each flow of the barrier on one bridge.
type marked map[cookie]string

var (
	cookieField  = regexp.MustCompile(`cookie=(0x[0-9a-f]+)`)
	packetsField = regexp.MustCompile(`n_packets=([0-9]+)`)
	// loadAction is how OpenFlow 1.0 and 1.1 spell set_field.
	loadAction = regexp.MustCompile(`load:(\w+)->NXM_NX_REG([0-9]+)\[\]`)
)

// number returns the value of a field in a line of a dump, or zero.
func number(field *regexp.Regexp, line string) uint64 {
	found := field.FindStringSubmatch(line)
	if found == nil {
		return 0
	}
	n, _ := strconv.ParseUint(found[1], 0, 64) // The pattern admits only digits.
	return n
}

func parseMarked(dump string) marked {
	m := marked{}
	for line := range strings.Lines(dump) {
		if c := cookie(number(cookieField, line)); c&cookieMarkMask == cookieMark {
			_, actions, _ := strings.Cut(line, "actions=")
			m[c] = loadAction.ReplaceAllString(strings.TrimSpace(actions), "set_field:$1->reg$2")
		}
	}
	return m
}

// diff returns the lines for "ovs-ofctl add-flows", and what the bridge has after them.
// Additions come before removals, and the gates are removed first.
func (m marked) diff(want []markedFlow, prune bool) (commands []string, after marked) {
	after = make(marked, len(want))
	for _, f := range want {
		if _, repeated := after[f.cookie]; repeated {
			continue
		}
		after[f.cookie] = f.actions
		if m[f.cookie] != f.actions {
			commands = append(commands, fmt.Sprintf("add cookie=%#x,%s,actions=%s\n", uint64(f.cookie), f.match, f.actions))
		}
	}
	for _, c := range slices.Sorted(maps.Keys(m)) {
		switch _, wanted := after[c]; {
		case wanted:
		case prune:
			commands = append(commands, fmt.Sprintf("delete cookie=%#x/-1\n", uint64(c)))
		default:
			after[c] = m[c]
		}
	}
	return commands, after
}

// hasGates reports whether anything leads into the barrier.
func (m marked) hasGates() bool {
	for c := range m {
		if c.table() == 0 {
			return true
		}
	}
	return false
}

// change sums up the writes that turn m into after, which are too many to list.
func (m marked) change(bridge state.Device, after marked) state.Change {
	c := state.Change{Op: state.Update, Object: "barrier on " + string(bridge)}
	if len(m) == 0 {
		c.Op = state.Add
	} else if len(after) == 0 {
		c.Op = state.Remove
	}
	return c
}

// ReadDrops adds to counts what the barrier of a bridge has dropped since it was written.
func ReadDrops(ctx context.Context, bridge state.Device, counts state.Drops) error {
	out, err := command.Run(ctx, timeout, "", program,
		"-O", allVersions, "--no-names", "dump-flows", target(bridge), fmt.Sprint("table=", tableDrop))
	if err != nil {
		return err
	}
	packets := map[cookie]uint64{}
	for line := range strings.Lines(out) {
		packets[cookie(number(cookieField, line))] = number(packetsField, line)
	}
	for _, reason := range dropReasons {
		counts[reason] += packets[dropFlow(reason).cookie]
	}
	return nil
}
