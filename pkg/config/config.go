// Package config turns the agent's command line, environment and oslo.config files into one
// checked value, a Config. It reads files and writes nothing.
//
// Sources.Load is the entry point. options.go declares each option with its default, and
// docs/configuration.md describes them all. To add an option, give it a field in Config, an entry
// in options.go, a row in that page and a line in deploy/bgp-agent.conf. Tests compare the last three.
package config

import (
	"log/syslog"
	"net/netip"
	"time"

	"ovn-bgp-agent/dataplane/state"
)

// DefaultStatusSocket is the Unix socket at which a running agent answers, unless status_socket is set.
const DefaultStatusSocket = "/run/ovn-bgp-agent/agent.sock"

// Config is a complete set of settings, defaults included. The caller owns it.
//
// The bug report holds it as JSON, so the names of the fields in this package are visible to users.
type Config struct {
	Driver Driver
	Method Method
	// ReconcileInterval is the time between two periodic checks of the host, and FRRReconcileInterval
	// that between two checks of FRR's configuration. Both are positive.
	ReconcileInterval    time.Duration
	FRRReconcileInterval time.Duration
	// WithdrawHoldTime is how long an address stays announced after it has left this chassis.
	WithdrawHoldTime time.Duration
	StatusSocket     string
	// MetricsAddress is where metrics and health are served over HTTP. It is unset if they are not.
	MetricsAddress netip.AddrPort
	// RootHelper is the command that gains root, such as sudo, split into words.
	RootHelper []string
	// OVSDB is the address of the local Open vSwitch database.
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

// UsesEVPN reports whether the driver or the method announces its prefixes in EVPN VNIs.
func (c Config) UsesEVPN() bool { return c.Driver == DriverEVPN || c.Method == MethodVRF }

// HasFastPath reports whether the fast path can carry the traffic of this driver and method.
func (c Config) HasFastPath() bool {
	return c.Method == MethodUnderlay && (c.Driver == DriverNB || c.Driver == DriverSB)
}

// Driver says which OVN database decides what is exposed, and how that database is read.
type Driver string

// The values of the option driver.
const (
	DriverNB          Driver = "nb_ovn_bgp_driver"
	DriverSB          Driver = "ovn_bgp_driver"
	DriverStretchedL2 Driver = "ovn_stretched_l2_bgp_driver"
	DriverEVPN        Driver = "ovn_evpn_driver"
)

// Method says how exposed addresses are wired to the fabric.
type Method string

// The values of the option exposing_method.
const (
	MethodUnderlay Method = "underlay"
	MethodVRF      Method = "vrf"
	MethodOVN      Method = "ovn"

	// No driver implements these two. They are known so that an error can say so.
	methodL2VNI   Method = "l2vni"
	methodDynamic Method = "dynamic"
)

// Remote is the address of an OVSDB server in the notation of Open vSwitch, such as
// tcp:192.0.2.1:6641. For a cluster, it holds the members' addresses joined by commas, with no spaces.
type Remote string

// OVN says how to reach the central OVN databases.
type OVN struct {
	// NB is the Northbound database, and SB the Southbound.
	NB, SB Database
	// Timeout is ovsdb_connection_timeout, which is positive.
	Timeout time.Duration
	// VerifyHostname checks the name in a server's certificate as well as its CA.
	VerifyHostname bool
}

// Database says how to reach one OVN database.
type Database struct {
	// Remote is empty if the address is to be taken from the external_ids of the local Open vSwitch.
	Remote Remote
	// These are the paths of PEM files. An empty path means that there is no such file. Only an ssl
	// remote needs them, so Load does not open them.
	PrivateKey, Certificate, CACert string
}

// Tenants says what is exposed of the tenant networks behind routers.
type Tenants struct {
	// ExposeAll exposes tenant addresses of any kind, and ExposeGUA only IPv6 global unicast addresses.
	// If both are set, ExposeAll wins.
	ExposeAll, ExposeGUA bool
	// AdvertiseSubnets announces whole subnets instead of single addresses.
	AdvertiseSubnets bool
	// RequireNoSNAT exposes only the subnets for which the router does no SNAT.
	RequireNoSNAT bool
	// AddressScopes holds the IDs of the address scopes to expose. It is empty if there is no such filter.
	AddressScopes []string
}

// Speaker says which program speaks BGP.
type Speaker string

// The values of the option bgp_speaker.
const (
	SpeakerFRR Speaker = "frr"
	// SpeakerGoBGP is the embedded speaker, which runs inside the agent.
	SpeakerGoBGP Speaker = "gobgp"
)

// BGP says how addresses are announced.
type BGP struct {
	Speaker Speaker
	AS      uint32
	// RouterID is an IPv4 address, or unset to leave the choice to the speaker.
	RouterID netip.Addr

	// The next fields are for FRR.

	// NIC is the dummy device that holds what FRR announces, and VRF the VRF that it belongs to.
	NIC, VRF state.Device
	VRFTable state.Table
	// ClearVRFRoutes removes the routes of others from the VRF's table when the agent starts.
	ClearVRFRoutes bool

	// The next fields are for the embedded speaker.

	// GracefulRestartTime is how long peers keep the routes over a restart. Zero turns that off.
	GracefulRestartTime time.Duration
	// Peers is sorted by name. It is empty if the speaker is FRR.
	Peers []Peer
	// ListenPort is the TCP port on which the speaker accepts its peers. It is zero if the speaker
	// only connects to them.
	ListenPort uint16
	// HostDevices are the devices whose addresses the speaker announces too.
	HostDevices []state.Device
	RouteSource RouteSource

	// The remaining fields are for both speakers.

	// Routes holds the [routes:NAME] sections, the least specific first. Where two of them give a
	// route a local preference or a MED, the later one counts.
	Routes []RouteRule
	// BackupPaths has the destination of a live migration announce the VM's addresses ahead of time,
	// with a low preference.
	BackupPaths bool
}

// Dataplane says how packets are forwarded.
type Dataplane struct {
	Mode      state.Mode
	RuleScope state.RuleScope
	// Uplinks are the devices that lead to the fabric. If there are none, the fast path finds them itself.
	Uplinks []state.Device
	// BypassFirewall lets the fast path run even though it skips rules of the host's firewall.
	BypassFirewall bool
	// Lease is how long the fast path goes on forwarding without a sign of life from the agent.
	Lease time.Duration
	// FlowCache holds the options of the flow cache.
	FlowCache state.FlowCacheWant
}

// EVPN holds the settings for MethodVRF and DriverEVPN.
type EVPN struct {
	// LocalIP is the node's tunnel endpoint. If it is unset, the endpoint is the first global address
	// of NIC or, without NIC, the first global IPv4 /32 of the loopback device.
	LocalIP netip.Addr
	NIC     state.Device
	// Port is the UDP destination port of the VXLAN tunnels.
	Port uint16
	// DeleteVRF removes a VRF when its last network goes.
	DeleteVRF bool
}

// LocalOVN holds the settings for MethodOVN, in which a second OVN on the node does the routing.
type LocalOVN struct {
	// NB is the Northbound database of that OVN.
	NB Remote
	// NICs are the uplinks.
	NICs []state.Device
	// Peers are the next hops in the fabric. With MethodOVN, there is at least one.
	Peers []netip.Addr
	// Pools are prefixes that cover the provider networks. They are as written, host bits included.
	Pools []netip.Prefix
	// ChassisID is the chassis name of the second ovn-controller.
	ChassisID string
}

// Logging says what is logged, and where. Without File, Stderr or Journal, the log goes to standard
// output.
type Logging struct {
	Debug bool
	JSON  bool
	// File is the path that log_dir and log_file give together. It is empty if neither is set.
	File string
	// WatchFile reopens File when it has been moved or removed.
	WatchFile bool
	Stderr    bool
	Journal   bool
	Syslog    bool
	Facility  syslog.Priority
}

// Warning reports a setting that does not do what its author probably meant.
type Warning struct {
	// Where is a file and a line, a flag, or an environment variable.
	Where string
	Text  string
}

func (w Warning) String() string { return w.Where + ": " + w.Text }
