package config

import (
	"fmt"
	"strings"

	"ovn-bgp-agent/pkg/cloudid"
)

// This file reads the IDs of OpenStack resources in options, and gives each ID its canonical spelling.
// A resource's name is refused, since OVN's rows hold only IDs and a name would match nothing.

// parseNetworkID reads the ID of a network, or the name of its logical switch, neutron-ID.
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

// parseScopeID reads the ID of an address scope.
func parseScopeID(s string) (string, error) {
	id, ok := cloudid.UUID(s)
	if !ok {
		return "", notAnID(s, "an address scope", "openstack address scope list")
	}
	return id, nil
}

// notAnID returns the error for an entry that is not the ID of a resource. command is the one that lists
// the IDs of such resources.
func notAnID(s, resource, command string) error {
	if s == "" || strings.ContainsAny(s, " \t\n[]\"';") {
		return fmt.Errorf("%.80q is not one ID; separate IDs by commas, with no brackets or quotes", s)
	}
	return fmt.Errorf("%.80q is not the ID of %s; %q shows the IDs", s, resource, command)
}
