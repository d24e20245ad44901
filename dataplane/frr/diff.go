package frr

import (
	"maps"
	"slices"
	"strings"
)

// This file has the tools for comparing the running configuration with the wanted lines.

// sequence is a list of steps, each of which is a list of lines to send. FRR's daemons tell each other
// of a change at their own pace, so a step is sent only once the steps before it have taken effect.
type sequence [][]line

// next returns the first step that has any lines, or nil.
func (s sequence) next() []line {
	for _, step := range s {
		if len(step) > 0 {
			return step
		}
	}
	return nil
}

// indexedConfig is a config in which the lines of a node can be looked up.
type indexedConfig struct {
	config
	// byNode has the lines of each node, sorted.
	byNode map[string][]line
}

func (c config) index() indexedConfig {
	byNode := map[string][]line{}
	for l := range c {
		byNode[l.node] = append(byNode[l.node], l)
	}
	for _, lines := range byNode {
		slices.SortFunc(lines, func(a, b line) int { return strings.Compare(a.String(), b.String()) })
	}
	return indexedConfig{config: c, byNode: byNode}
}

func (c indexedConfig) sortedNodes() []string {
	return slices.Sorted(maps.Keys(c.byNode))
}

// missing returns the wanted lines that c lacks. A line with further arguments counts as present: the
// operator may have added a route map or a metric to a redistribution, and sending the plain line
// again would undo that.
func (c config) missing(want []line) []line {
	return slices.DeleteFunc(slices.Clone(want), c.hasWithAnyArguments)
}

func (c config) hasWithAnyArguments(want line) bool {
	if c[want] {
		return true
	}
	for l := range c {
		if l.node == want.node && l.family == want.family && strings.HasPrefix(l.command, want.command+" ") {
			return true
		}
	}
	return false
}

// missingExactly returns the wanted lines that c does not have in exactly that form. It is for lines
// to which the operator is not to add arguments.
func (c config) missingExactly(want ...line) []line {
	return slices.DeleteFunc(slices.Clone(want), func(l line) bool { return c[l] })
}

// removeNode returns the line that removes a whole node, or nothing if c lacks the node.
func (c config) removeNode(node string) []line {
	if !c.hasNode(node) {
		return nil
	}
	return []line{{node: "no " + node}}
}

// removeUnwanted returns the lines that remove those commands of a node that begin with one of the
// prefixes and are not in want.
func (c indexedConfig) removeUnwanted(node string, want []line, prefixes ...string) []line {
	var removals []line
	for _, l := range c.byNode[node] {
		matches := slices.ContainsFunc(prefixes, func(prefix string) bool {
			return strings.HasPrefix(l.command, prefix)
		})
		if matches && !slices.Contains(want, l) {
			removals = append(removals, l.negated())
		}
	}
	return removals
}
