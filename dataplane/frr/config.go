package frr

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file parses FRR's running configuration.

// Lines that both a leak and a VNI have.
const (
	redistributeConnected = "redistribute connected"
	redistributeKernel    = "redistribute kernel"
)

var unicastFamilies = []string{"address-family ipv4 unicast", "address-family ipv6 unicast"}

// line is one command of FRR's configuration, with the lines that enclose it.
type line struct {
	// node is an unindented line such as "router bgp 64999". FRR calls the block that it opens a node.
	node string
	// family is an "address-family" line, if the command is inside such a block.
	family string
	// command is empty in the line that stands for the node itself.
	command string
}

func (l line) String() string {
	parts := []string{l.node, l.family, l.command}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	return strings.Join(parts, " / ")
}

// negated returns the line that removes l's command.
func (l line) negated() line {
	return line{l.node, l.family, "no " + l.command}
}

// config is FRR's running configuration, as the set of its lines.
type config map[line]bool

func parseConfig(text string) config {
	c := config{}
	var block line // The node and the family that enclose the present line.
	for raw := range strings.Lines(text) {
		command := strings.TrimSpace(raw)
		switch {
		case command == "" || command[0] == '!':
			// An empty line or a comment.
		case raw[0] != ' ':
			block = line{node: canonicalNode(command)}
			c[block] = true
		case strings.HasPrefix(command, "address-family "):
			block.family = command
		case command == "exit-address-family":
			block.family = ""
		default:
			c[line{block.node, block.family, command}] = true
		}
	}
	return c
}

// canonicalNode spells the node of a BGP instance as instanceNode does: with the AS as a plain number,
// and without options. It returns any other node unchanged.
func canonicalNode(node string) string {
	words := strings.Fields(node)
	if len(words) < 3 || words[0] != "router" || words[1] != "bgp" {
		return node
	}
	as, ok := parseAS(words[2])
	switch {
	case !ok:
		return node
	case len(words) >= 5 && words[3] == "vrf":
		return instanceNode(as, state.Device(words[4]))
	case len(words) >= 5 && words[3] == "view":
		return node
	}
	return instanceNode(as, "")
}

// parseAS parses an AS number in plain notation, such as 65546, or in dotted notation, such as 1.10.
func parseAS(text string) (uint32, bool) {
	highText, lowText, dotted := strings.Cut(text, ".")
	if !dotted {
		as, err := strconv.ParseUint(text, 10, 32)
		return uint32(as), err == nil
	}
	high, errHigh := strconv.ParseUint(highText, 10, 16)
	low, errLow := strconv.ParseUint(lowText, 10, 16)
	return uint32(high<<16 | low), errHigh == nil && errLow == nil
}

// instanceNode returns the node of a VRF's BGP instance, or of the default instance if vrf is empty.
func instanceNode(as uint32, vrf state.Device) string {
	if vrf == "" || vrf == "default" {
		return fmt.Sprintf("router bgp %d", as)
	}
	return fmt.Sprintf("router bgp %d vrf %s", as, vrf)
}

func interfaceNode(device state.Device) string { return "interface " + string(device) }

func vrfNode(vni state.VNI) string { return "vrf " + string(vni.VRF()) }

func (c config) hasNode(node string) bool { return c[line{node: node}] }

var errNoInstance = errors.New(
	`FRR has no "router bgp" instance; the operator's configuration must provide it and its peers`)

// checkAS fails unless the operator has configured a default BGP instance with the given AS.
func (c config) checkAS(as uint32) error {
	if c.hasNode(instanceNode(as, "")) {
		return nil
	}
	if other, found := c.defaultAS(); found {
		return fmt.Errorf("bgp_AS is %d but FRR runs AS %d; make them equal", as, other)
	}
	return errNoInstance
}

// defaultAS returns the AS of the default BGP instance, if there is such an instance.
func (c config) defaultAS() (uint32, bool) {
	for l := range c {
		rest, isInstance := strings.CutPrefix(l.node, "router bgp ")
		if isInstance && !strings.Contains(rest, " ") {
			return parseAS(rest)
		}
	}
	return 0, false
}
