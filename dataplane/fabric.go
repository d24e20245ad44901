package dataplane

import "ovn-bgp-agent/dataplane/state"

// Fabric makes the learned routes and the router advertisements equal to want.
// Repeating it costs nothing until the host drifts, which Changed signals, as
// it does a newly heard router. A bad or failing object is a fault of the
// result; an error means that the kernel could not be read.
func (d *Dataplane) Fabric(want state.Fabric) (state.FabricResult, error) {
	return d.fabric.Apply(want)
}
