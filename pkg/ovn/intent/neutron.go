package intent

import (
	"strings"

	"ovn-bgp-agent/pkg/cloudid"
)

// ResourceKind is a type of resource in Neutron's or Octavia's API.
type ResourceKind string

// The kinds of resource that have addresses.
const (
	ResourcePort         ResourceKind = "port"
	ResourceFloatingIP   ResourceKind = "floating-ip"
	ResourceRouter       ResourceKind = "router"
	ResourceLoadBalancer ResourceKind = "load-balancer"
)

// Resource is the object of the cloud's API that a row stands for. It is zero if the row does not say. Its Name is
// free text that a tenant has chosen, and may be empty.
type Resource struct {
	Kind     ResourceKind
	ID, Name string
}

// Project is the ID of a Keystone project, as it is written in a row.
type Project string

// Canonical returns the ID in its normalised spelling. The configuration holds IDs in that spelling, so projects
// must be compared by it.
func (p Project) Canonical() string {
	id, _ := cloudid.Project(string(p))
	return id
}

// NeutronNetwork is the ID of a Neutron network, in the normalised spelling that the configuration uses too.
type NeutronNetwork string

// NetworkOfSwitch returns the network of a logical switch, which Neutron names neutron-ID.
func NetworkOfSwitch(name string) NeutronNetwork {
	id, _ := cloudid.UUID(strings.TrimPrefix(name, "neutron-"))
	return NeutronNetwork(id)
}
