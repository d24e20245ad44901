package compare

import (
	"regexp"
	"slices"
	"strings"

	"ovn-bgp-agent/test/lab"
)

// Labelled puts kind before each line of a tool's output that does not match skip.
func Labelled(kind, output, skip string) (lines []string) {
	re := regexp.MustCompile(skip)
	for line := range strings.Lines(output) {
		if line = strings.Join(strings.Fields(line), " "); line != "" && !re.MatchString(line) {
			lines = append(lines, kind+" "+line)
		}
	}
	return lines
}

// FRR gives each line of some kinds of node in the running configuration, with the nodes around it.
func FRR(n *lab.Node, kinds ...string) (lines []string) {
	var path []string
	for line := range strings.Lines(n.FRR.Vtysh("show running-config")) {
		command := strings.TrimSpace(line)
		depth := len(line) - len(strings.TrimLeft(line, " "))
		if command == "" || command == "!" || strings.HasPrefix(command, "exit") || depth > len(path) {
			continue
		}
		if path = append(path[:depth], command); slices.ContainsFunc(kinds, func(kind string) bool { return strings.HasPrefix(path[0], kind) }) {
			lines = append(lines, "frr "+strings.Join(path, " / "))
		}
	}
	return lines
}

// Minus returns the lines of a that b lacks, counting repeats.
func Minus(a, b []string) []string {
	rest := slices.Clone(a)
	for _, line := range b {
		if i := slices.Index(rest, line); i >= 0 {
			rest = slices.Delete(rest, i, i+1)
		}
	}
	return rest
}

// barrierCookie matches the flows of the barrier.
const barrierCookie = `cookie=0x3e5[0-9a-f]{12}`

// Flows labels those of a bridge, without its default one. The barrier is one line.
func Flows(bridge, label, dump string) []string {
	lines := Labelled(label, dump, `^priority=0 actions=NORMAL$|`+barrierCookie)
	if regexp.MustCompile(barrierCookie).MatchString(dump) {
		lines = append(lines, "barrier "+bridge)
	}
	return lines
}
