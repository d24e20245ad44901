package state

import "ovn-bgp-agent/pkg/ovsdb/remote"

// SwitchDatabase says where the database of the local Open vSwitch is: the option
// ovsdb_connection. The zero value stands for the database's usual unix socket.
type SwitchDatabase struct {
	Servers remote.List `json:"servers,omitzero"`
	// TLS is set only if a server is reached by ssl:.
	TLS remote.Credentials `json:"tls,omitzero"`
}
