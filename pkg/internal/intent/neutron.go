package intent

import "strings"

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

// Project is the ID of a Keystone project.
type Project string

// NeutronNetwork is the ID of a Neutron network.
type NeutronNetwork string

// NetworkOfSwitch returns the network that a logical switch is named after.
func NetworkOfSwitch(name string) NeutronNetwork {
	return NeutronNetwork(strings.TrimPrefix(name, "neutron-"))
}
