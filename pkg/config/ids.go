package config

import (
	"fmt"
	"strings"

	"ovn-bgp-agent/pkg/cloudid"
)

// This file reads the IDs in options, and gives each its canonical spelling.
// A name is refused, since OVN's rows hold only IDs and it would match nothing.

// parseNetworkID also takes the name of the network's logical switch.
func parseNetworkID(s string) (string, error) {
	id, ok := cloudid.UUID(strings.TrimPrefix(s, "neutron-"))
	if !ok {
		return "", notAnID(s, "a network", "openstack network list")
	}
	return id, nil
}

func parseProjectID(s string) (string, error) {
	id, ok := cloudid.Project(s)
	if !ok {
		return "", notAnID(s, "a project", "openstack project list")
	}
	return id, nil
}

func parseScopeID(s string) (string, error) {
	id, ok := cloudid.UUID(s)
	if !ok {
		return "", notAnID(s, "an address scope", "openstack address scope list")
	}
	return id, nil
}

// notAnID says what is wrong with an entry, and which command lists the right ones.
func notAnID(s, of, command string) error {
	if s == "" || strings.ContainsAny(s, " \t\n[]\"';") {
		return fmt.Errorf("%.80q is not one ID; separate IDs by commas, with no brackets or quotes", s)
	}
	return fmt.Errorf("%.80q is not the ID of %s; %q shows the IDs", s, of, command)
}
