package frr

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// line is one command of a configuration, with the nodes that enclose it.
type line struct {
	// node is a top-level line such as "router bgp 64999".
	node string
	// family is an "address-family" line, if the command is inside one.
	family  string
	command string
}

// config is FRR's running configuration. A node is a line without a command.
type config map[line]bool

func parseConfig(text string) config {
	c := config{}
	var at line
	for raw := range strings.Lines(text) {
		command := strings.TrimSpace(raw)
		switch {
		case command == "" || command[0] == '!':
		case raw[0] != ' ':
			at = line{node: canonical(command)}
			c[at] = true
		case strings.HasPrefix(command, "address-family "):
			at.family = command
		case command == "exit-address-family":
			at.family = ""
		default:
			c[line{at.node, at.family, command}] = true
		}
	}
	return c
}

// canonical writes a BGP instance's AS as a plain number and drops its options.
func canonical(node string) string {
	words := strings.Fields(node)
	if len(words) < 3 || words[0] != "router" || words[1] != "bgp" {
		return node
	}
	as, ok := parseAS(words[2])
	switch {
	case !ok:
		return node
	case len(words) >= 5 && words[3] == "vrf":
		return instance(as, state.Device(words[4]))
	case len(words) >= 5 && words[3] == "view":
		return node
	}
	return instance(as, "")
}

func parseAS(s string) (uint32, bool) {
	high, low, dotted := strings.Cut(s, ".")
	if !dotted {
		n, err := strconv.ParseUint(s, 10, 32)
		return uint32(n), err == nil
	}
	h, errHigh := strconv.ParseUint(high, 10, 16)
	l, errLow := strconv.ParseUint(low, 10, 16)
	return uint32(h<<16 | l), errHigh == nil && errLow == nil
}

func instance(as uint32, vrf state.Device) string {
	if vrf == "" || vrf == "default" {
		return fmt.Sprintf("router bgp %d", as)
	}
	return fmt.Sprintf("router bgp %d vrf %s", as, vrf)
}

var errNoInstance = errors.New(`FRR has no "router bgp" instance; the operator's configuration must provide it and its peers`)

// checkAS makes sure that the operator's instance is the one we would extend.
func (c config) checkAS(as uint32) error {
	if c[line{node: instance(as, "")}] {
		return nil
	}
	if other, found := c.defaultAS(); found {
		return fmt.Errorf("bgp_AS is %d but FRR runs AS %d; make them equal", as, other)
	}
	return errNoInstance
}

func (c config) defaultAS() (uint32, bool) {
	for l := range c {
		if rest, ok := strings.CutPrefix(l.node, "router bgp "); ok && !strings.Contains(rest, " ") {
			return parseAS(rest)
		}
	}
	return 0, false
}

var unicast = []string{"address-family ipv4 unicast", "address-family ipv6 unicast"}

// render returns the lines that want stands for. Everything in them is printed
// from a type or is a checked device name.
func render(want state.FRR, routerID netip.Addr) []line {
	var lines []line
	if leak := want.Leak; leak.VRF != "" {
		vrf := instance(want.AS, leak.VRF)
		lines = append(lines, line{vrf, "", "bgp router-id " + routerID.String()})
		for _, family := range unicast {
			if leak.Connected {
				lines = append(lines, line{vrf, family, redistributeConnected})
			}
			if leak.Kernel {
				lines = append(lines, line{vrf, family, redistributeKernel})
			}
		}
		for _, family := range unicast {
			lines = append(lines, line{instance(want.AS, ""), family, "import vrf " + string(leak.VRF)})
		}
	}
	return lines
}

// missing returns the wanted lines that c lacks. An operator may have added a
// route map or a metric to a redistribution, which repeating it would undo.
func (c config) missing(want []line) []line {
	return slices.DeleteFunc(slices.Clone(want), func(w line) bool {
		if c[w] {
			return true
		}
		for l := range c {
			if l.node == w.node && l.family == w.family && strings.HasPrefix(l.command, w.command+" ") {
				return true
			}
		}
		return false
	})
}

func (l line) String() string {
	return strings.Join(slices.DeleteFunc([]string{l.node, l.family, l.command}, func(s string) bool { return s == "" }), " / ")
}
