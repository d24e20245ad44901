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

// Resource is what a row stands for in the cloud's API. It is zero for a row that
// does not say. Name is a tenant's free text, and may be empty.
type Resource struct {
	Kind     ResourceKind
	ID, Name string
}

// Project is the ID of a Keystone project, as a row spells it.
type Project string

// Canonical returns the spelling by which projects are compared, and which the
// configuration holds.
func (p Project) Canonical() string {
	id, _ := cloudid.Project(string(p))
	return id
}

// NeutronNetwork is the ID of a Neutron network, in the spelling that the
// configuration holds.
type NeutronNetwork string

// NetworkOfSwitch returns the network that a logical switch is named after.
func NetworkOfSwitch(name string) NeutronNetwork {
	id, _ := cloudid.UUID(strings.TrimPrefix(name, "neutron-"))
	return NeutronNetwork(id)
}
