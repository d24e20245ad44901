package config

import (
	"math"

	"ovn-bgp-agent/dataplane/state"
)

// Admission is the operator's choice of what is exposed. Package admission applies it.
type Admission struct {
	// A prefix must match each list of Allow that is not empty, and no list of Deny.
	Allow, Deny Lists
	// MaxPrefixes limits how many prefixes the node announces, and MaxPerProject how many of any one
	// project. Zero is no limit.
	MaxPrefixes, MaxPerProject int
}

// Lists holds the four allow_* options, or the four deny_* options.
type Lists struct {
	Prefixes []PrefixRange
	// Networks and Projects hold IDs in lower case. A network's ID has dashes, and a project's has none.
	Networks, Projects []string
	Physnets           []state.Physnet
}

// parseLimit reads a number of prefixes.
func parseLimit(s string) (int, error) {
	n, err := parseInteger(s, 0, math.MaxInt32)
	return int(n), err
}

// checkPhysnetLists refuses allow_physnets and deny_physnets with the stretched L2 driver. That driver does
// not know the physical network of a prefix, so the lists could never match.
func (l *loader) checkPhysnetLists(c *Config) {
	if c.Driver != DriverStretchedL2 {
		return
	}
	if len(c.Admission.Allow.Physnets) > 0 {
		l.refuse(global("allow_physnets"), "%s knows no physical networks; use allow_networks", c.Driver)
	}
	if len(c.Admission.Deny.Physnets) > 0 {
		l.refuse(global("deny_physnets"), "%s knows no physical networks; use deny_networks", c.Driver)
	}
}
