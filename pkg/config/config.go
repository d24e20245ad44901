// Package config turns the agent's command line, environment and oslo-style
// files into one checked value. It reads files and writes nothing.
//
// docs/configuration.md describes each option.
package config

import (
	"log/syslog"
	"net/netip"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// DefaultStatusSocket is where a running agent answers unless told otherwise.
const DefaultStatusSocket = "/run/ovn-bgp-agent/agent.sock"

// Config is a complete set of settings, defaults included. The caller owns it.
type Config struct {
	Driver Driver
	Method Method
	// ReconcileInterval and FRRReconcileInterval are positive.
	ReconcileInterval    time.Duration
	FRRReconcileInterval time.Duration
	// WithdrawHoldTime is how long an address stays announced after it has left.
	WithdrawHoldTime time.Duration
	StatusSocket     string
	// MetricsAddress is unset when metrics and health are not served.
	MetricsAddress netip.AddrPort
	// RootHelper is the command prefix that gains root, split into words.
	RootHelper []string
	// OVSDB is the local Open vSwitch database.
	OVSDB Remote

	OVN       OVN
	Tenants   Tenants
	Admission Admission
	BGP       BGP
	Dataplane Dataplane
	EVPN      EVPN
	LocalOVN  LocalOVN
	Logging   Logging

	ProviderVLANs ProviderVLANs
	VMAccess      VMAccess

	// Files lists the files that were read, in order.
	Files []string
}

// UsesEVPN reports whether all that is announced is in a VNI.
func (c Config) UsesEVPN() bool { return c.Driver == DriverEVPN || c.Method == MethodVRF }

// HasFastPath reports whether the driver and method are ones whose traffic the
// fast path can carry.
func (c Config) HasFastPath() bool {
	return c.Method == MethodUnderlay && (c.Driver == DriverNB || c.Driver == DriverSB)
}

// EVPN is for MethodVRF and DriverEVPN.
type EVPN struct {
	// LocalIP is the tunnel endpoint. If it is unset, that is the first address
	// of NIC or, without that, the first host address of the loopback device.
	LocalIP netip.Addr
	NIC     state.Device
	Port    uint16
	// DeleteVRF removes a VRF with its last network.
	DeleteVRF bool
}

// LocalOVN is for MethodOVN.
type LocalOVN struct {
	NB   Remote
	NICs []state.Device
	// Peers are the next hops. There is at least one.
	Peers []netip.Addr
	// Pools cover the provider networks. They are as written, host bits included.
	Pools     []netip.Prefix
	ChassisID string
}

// Driver says which database decides what is exposed, and how it is read.
type Driver string

// The drivers.
const (
	DriverNB          Driver = "nb_ovn_bgp_driver"
	DriverSB          Driver = "ovn_bgp_driver"
	DriverStretchedL2 Driver = "ovn_stretched_l2_bgp_driver"
	DriverEVPN        Driver = "ovn_evpn_driver"
)

// Method says how exposed addresses are wired to the fabric.
type Method string

// The exposing methods.
const (
	MethodUnderlay Method = "underlay"
	MethodVRF      Method = "vrf"
	MethodOVN      Method = "ovn"

	methodL2VNI   Method = "l2vni"
	methodDynamic Method = "dynamic"
)

// Remote is the address of an OVSDB server in the notation of Open vSwitch, or
// those of a cluster's members joined by commas, with no spaces.
type Remote string

// OVN says how to reach the central databases.
type OVN struct {
	NB, SB Database
	// Timeout is positive.
	Timeout time.Duration
	// VerifyHostname checks the server's name as well as its CA.
	VerifyHostname bool
}

// Database is one OVN database.
type Database struct {
	// Remote is empty when the local database's external_ids name it.
	Remote Remote
	// The PEM files matter only to an ssl remote, so Load does not open them.
	// An empty path means that there is no such file.
	PrivateKey, Certificate, CACert string
}

// Tenants says what is exposed of the networks behind routers.
type Tenants struct {
	// ExposeAll wins over ExposeGUA.
	ExposeAll, ExposeGUA bool
	// AdvertiseSubnets announces prefixes instead of hosts.
	AdvertiseSubnets bool
	RequireNoSNAT    bool
	// AddressScopes is empty when there is no filter.
	AddressScopes []string
}

// Speaker says which program speaks BGP.
type Speaker string

// The speakers.
const (
	SpeakerFRR   Speaker = "frr"
	SpeakerGoBGP Speaker = "gobgp"
)

// BGP says how addresses are announced.
type BGP struct {
	Speaker Speaker
	AS      uint32
	// RouterID is an IPv4 address, or unset to leave the choice to the speaker.
	RouterID netip.Addr

	// These are for FRR.
	NIC, VRF       state.Device
	VRFTable       state.Table
	ClearVRFRoutes bool

	// GracefulRestartTime is for the embedded speaker. Zero turns it off.
	GracefulRestartTime time.Duration
	// Peers is sorted by name, and is empty unless the speaker is embedded.
	Peers []Peer
	// ListenPort is where the embedded speaker accepts its peers, or zero.
	ListenPort uint16
	// HostDevices are those whose addresses the embedded speaker announces too.
	HostDevices []state.Device
	RouteSource RouteSource

	// Routes is sorted so that, of two preferences for a prefix, the later one counts.
	Routes []RouteRule
	// BackupPaths has the destination of a live migration announce ahead, with a low preference.
	BackupPaths bool
}

// Dataplane says how packets are forwarded.
type Dataplane struct {
	Mode      state.Mode
	RuleScope state.RuleScope
	// Uplinks is empty when the fast path should find them itself.
	Uplinks        []state.Device
	BypassFirewall bool
	Lease          time.Duration
	FlowCache      bool
}

// Logging says what is logged, and where. Without File, Stderr or Journal, the
// log goes to standard output.
type Logging struct {
	Debug bool
	JSON  bool
	// File is log_file and log_dir put together, or empty.
	File string
	// WatchFile reopens File when it has been moved or removed.
	WatchFile bool
	Stderr    bool
	Journal   bool
	Syslog    bool
	Facility  syslog.Priority
}

// Warning is a setting that does not do what its author probably meant.
type Warning struct {
	// Where is a file and line, a flag or an environment variable.
	Where string
	Text  string
}

func (w Warning) String() string { return w.Where + ": " + w.Text }
