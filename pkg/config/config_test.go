package config

import (
	"io"
	"log/syslog"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/spf13/pflag"
	"golang.org/x/tools/txtar"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovn/intent"
)

var sameSettings = cmp.Options{
	cmpopts.EquateComparable(netip.Prefix{}, netip.Addr{}, netip.AddrPort{}),
	cmpopts.IgnoreFields(Config{}, "Files"),
}

func defaults() Config {
	tls := Database{
		PrivateKey:  "/etc/pki/tls/private/ovn_bgp_agent.key",
		Certificate: "/etc/pki/tls/certs/ovn_bgp_agent.crt",
		CACert:      "/etc/ipa/ca.crt",
	}
	return Config{
		Driver:               DriverSB,
		Method:               MethodUnderlay,
		ReconcileInterval:    300 * time.Second,
		FRRReconcileInterval: 15 * time.Second,
		StatusSocket:         "/run/ovn-bgp-agent/agent.sock",
		RootHelper:           []string{"sudo"},
		OVSDB:                "unix:/usr/local/var/run/openvswitch/db.sock",
		OVN:                  OVN{NB: tls, SB: tls, Timeout: 180 * time.Second},
		BGP:                  BGP{Speaker: SpeakerFRR, AS: 64999, NIC: "bgp-nic", VRF: "bgp-vrf", VRFTable: 10, GracefulRestartTime: 120 * time.Second},
		EVPN:                 EVPN{Port: 4789, DeleteVRF: true},
		LocalOVN:             LocalOVN{NB: "unix:/var/run/ovn/ovnnb_db.sock", Pools: []netip.Prefix{netip.MustParsePrefix("192.168.0.0/16")}, ChassisID: "bgp"},
		Dataplane:            Dataplane{Mode: state.ModeAuto, RuleScope: state.ScopeAuto, Lease: 3 * time.Second, FlowCache: state.FlowCacheWant{Mode: state.FlowCacheAuto, Flows: 90000}},
		Logging:              Logging{Facility: syslog.LOG_USER},
	}
}

func loadText(text string) (Config, []Warning, error) {
	l := newLoader()
	l.addFile("f", []byte(text))
	return l.finish()
}

// unpack makes an archive's files the working directory.
func unpack(t *testing.T, archive *txtar.Archive) {
	t.Helper()
	files, err := txtar.FS(archive)
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	if err := os.CopyFS(".", files); err != nil {
		t.Fatal(err)
	}
}

func parseArgs(line string) (*Sources, error) {
	var s Sources
	fs := pflag.NewFlagSet("agent", pflag.ContinueOnError)
	fs.SetOutput(io.Discard)
	s.AddFlags(fs)
	return &s, fs.Parse(strings.Fields(line))
}

func loadArgs(t *testing.T, line string) (Config, []Warning, error) {
	t.Helper()
	s, err := parseArgs(line)
	if err != nil {
		t.Fatal(err)
	}
	return s.load([]string{"home", "etc"})
}

func expectSettings(t *testing.T, got Config, err error, change func(*Config)) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	want := defaults()
	if change != nil {
		change(&want)
	}
	if diff := cmp.Diff(want, got, sameSettings); diff != "" {
		t.Errorf("settings (-want +got):\n%s", diff)
	}
}

// expectLines checks that there is a line for each pattern, in which "…" stands
// for anything.
func expectLines(t *testing.T, got, patterns []string) {
	t.Helper()
	ok := len(got) == len(patterns)
	for i := 0; ok && i < len(got); i++ {
		rest := got[i]
		for part := range strings.SplitSeq(patterns[i], "…") {
			if _, rest, ok = strings.Cut(rest, part); !ok {
				break
			}
		}
	}
	if !ok {
		t.Errorf("got:\n\t%s\nwant:\n\t%s", strings.Join(got, "\n\t"), strings.Join(patterns, "\n\t"))
	}
}

func warningLines(warnings []Warning) (lines []string) {
	for _, w := range warnings {
		lines = append(lines, w.String())
	}
	return lines
}

func errorLines(err error) []string {
	if err == nil {
		return nil
	}
	return strings.Split(err.Error(), "\n")
}

const (
	gobgp = "bgp_speaker = gobgp\n"
	leaf  = "[peer:a]\naddress = 192.0.2.1\nremote_as = 65000\n"
)

var onlyDefaults = []PrefixRange{{Prefix: state.IPv4.Default()}, {Prefix: state.IPv6.Default()}}

// Each file below starts with a [DEFAULT] line.
var valueCases = []struct {
	name, file string
	change     func(*Config)
	warnings   []string
}{
	{name: "defaults"},
	{name: "no provider VLANs", file: "provider_vlans = None", change: func(c *Config) { c.ProviderVLANs.Stated = true }},
	{
		name: "provider VLANs and what VMs may reach",
		file: "provider_vlans = physnet1:100:199,\n  physnet2, physnet1 : 7 : 7,\nvm_deny_prefixes = 198.18.0.0/15+, 2001:db8::1\nvm_allow_prefixes = 198.18.0.7",
		change: func(c *Config) {
			c.ProviderVLANs = ProviderVLANs{true, intent.VLANRanges{
				{Physnet: "physnet1", First: 100, Last: 199}, {Physnet: "physnet2", First: 1, Last: 4094}, {Physnet: "physnet1", First: 7, Last: 7},
			}}
			c.VMAccess.Deny = []netip.Prefix{netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("2001:db8::1/128")}
			c.VMAccess.Allow = []netip.Prefix{netip.MustParsePrefix("198.18.0.7/32")}
		},
	},
	{
		name: "our own options",
		file: "dataplane = ovs\nrule_scope = bridge\nfastpath_uplinks = eth0,\n  eth1,\nfastpath_bypass_firewall = on\nfastpath_lease = 5\nfastpath_flow_cache = yes\nfastpath_flow_cache_flows = 1_000_000\n" +
			"withdraw_hold_time = 3\nstatus_socket = /run/a.sock\nbgp_graceful_restart_time = 0\n[ovn]\novn_verify_hostname = yes",
		change: func(c *Config) {
			c.Dataplane = Dataplane{state.ModeOVS, state.ScopeBridge, []state.Device{"eth0", "eth1"}, true, 5 * time.Second, state.FlowCacheWant{Mode: state.FlowCacheOn, Flows: 1000000}}
			c.WithdrawHoldTime, c.StatusSocket, c.BGP.GracefulRestartTime, c.OVN.VerifyHostname = 3*time.Second, "/run/a.sock", 0, true
		},
	},
	{
		name:   "the flow cache turned off",
		file:   "fastpath_flow_cache = False",
		change: func(c *Config) { c.Dataplane.FlowCache.Mode = state.FlowCacheOff },
	},
	{
		name:   "the flow cache left to the agent",
		file:   "fastpath_flow_cache = Auto\nfastpath_flow_cache_flows = 1024",
		change: func(c *Config) { c.Dataplane.FlowCache.Flows = 1024 },
	},
	{
		name: "tenants",
		file: "expose_ipv6_gua_tenant_networks = 1\nadvertisement_method_tenant_networks = subnet\nrequire_snat_disabled_for_tenant_networks = True\naddress_scopes = x\naddress_scopes = " + someUUID,
		change: func(c *Config) {
			c.Tenants = Tenants{ExposeGUA: true, AdvertiseSubnets: true, RequireNoSNAT: true, AddressScopes: []string{someUUID}}
		},
		warnings: []string{"f:4: …no effect with driver ovn_bgp_driver"},
	},
	{
		name: "admission",
		file: "allow_prefixes = 192.0.2.0/24+,\n  2001:db8::/32\nallow_networks = neutron-0B8F3C52-6F0E-4D1A-9D35-7C1E2A4B9F60\n" +
			"deny_projects = 0b8f3c526f0e4d1a9d357c1e2a4b9f60\ndeny_physnets = storage\nmax_prefixes = 900\nmax_prefixes_per_project = 50",
		change: func(c *Config) {
			c.Admission = Admission{
				Allow: Lists{
					Prefixes: []PrefixRange{{netip.MustParsePrefix("192.0.2.0/24"), true}, {Prefix: netip.MustParsePrefix("2001:db8::/32")}},
					Networks: []string{"0b8f3c52-6f0e-4d1a-9d35-7c1e2a4b9f60"},
				},
				Deny:        Lists{Projects: []string{"0b8f3c526f0e4d1a9d357c1e2a4b9f60"}, Physnets: []state.Physnet{"storage"}},
				MaxPrefixes: 900, MaxPerProject: 50,
			}
		},
	},
	{
		name: "FRR",
		file: "bgp_AS = 1.10\nbgp_nic = lo1\nbgp_vrf = red\nbgp_vrf_table_id = 1_000\nfrr_reconcile_interval = 2\nbgp_driver = frr",
		change: func(c *Config) {
			c.BGP.AS, c.BGP.NIC, c.BGP.VRF, c.BGP.VRFTable, c.FRRReconcileInterval = 65546, "lo1", "red", 1000, 2*time.Second
		},
	},
	{
		name: "logging",
		file: "logdir = /var/log\nlogfile = b.log\nuse_stderr = 1\nuse_json = 1\nuse_journal = 1\nuse_syslog = 1\nsyslog_log_facility = local3",
		change: func(c *Config) {
			c.Logging = Logging{File: "/var/log/b.log", Stderr: true, JSON: true, Journal: true, Syslog: true, Facility: syslog.LOG_LOCAL3}
		},
	},
	{name: "log_dir alone", file: "log_dir = /l", change: func(c *Config) { c.Logging.File = "/l/ovn-bgp-agent.log" }},
	{name: "absolute log_file", file: "log_dir = /l\nlog_file = /m/a", change: func(c *Config) { c.Logging.File = "/m/a" }},
	{
		name: "cluster over several lines",
		file: "[OVN]\novn_sb_connection = ssl:[2001:db8::1]:6642,\n  tcp:2001:db8::2:6642, tcp:db-0.ovn",
		change: func(c *Config) {
			c.OVN.SB.Remote = "ssl:[2001:db8::1]:6642,tcp:2001:db8::2:6642,tcp:db-0.ovn"
		},
	},
	{
		name:   "section beats its alias",
		file:   "[ovn]\novn_sb_ca_cert = a\n[DEFAULT]\novn_sb_ca_cert = b\novn_sb_certificate =",
		change: func(c *Config) { c.OVN.SB.CACert, c.OVN.SB.Certificate = "a", "" },
	},
	{
		name: "references",
		file: "bgp_nic = ${bgp_vrf}0\nlog_file = ${ovn.ovn_nb_ca_cert}$bgp_router_id-$$\n[ovn]\novn_sb_ca_cert = $ovn_nb_ca_cert\novn_nb_ca_cert = /$bgp_nic",
		change: func(c *Config) {
			c.BGP.NIC, c.Logging.File, c.OVN.SB.CACert, c.OVN.NB.CACert = "bgp-vrf0", "/bgp-vrf0-$", "/bgp-vrf0", "/bgp-vrf0"
		},
	},
	{
		name:   "an interval of nines does not overflow",
		file:   "reconcile_interval = 999999999999",
		change: func(c *Config) { c.ReconcileInterval = (1<<31 - 1) * time.Second },
	},
	{
		name: "peers",
		file: gobgp + "[peer:Leaf2]\naddress = 2001:db8::1\nremote_as = internal\nport = 1790\n" + leaf + "[peer:leaf2]\nlocal_address = 2001:db8::2",
		change: func(c *Config) {
			c.BGP.Speaker = SpeakerGoBGP
			c.BGP.Peers = []Peer{
				{Name: "a", Address: netip.MustParseAddrPort("192.0.2.1:179"), RemoteAS: 65000, HoldTime: 90 * time.Second, Import: onlyDefaults},
				{
					Name: "leaf2", Address: netip.MustParseAddrPort("[2001:db8::1]:1790"), RemoteAS: 64999,
					LocalAddress: netip.MustParseAddr("2001:db8::2"), HoldTime: 90 * time.Second, Import: onlyDefaults,
				},
			}
		},
	},
	{
		name: "unnumbered peers with every option",
		file: gobgp + "bgp_router_id = 192.0.2.9\n[peer:a]\ninterface = eth0\nremote_as = 1\npassword = '$a #b'\nttl_security = yes\n" +
			"hold_time = 9\nkeepalive_time = 2\ncommunities = 1:2, no-export\nlarge_communities = 4200000000:0:7\n" +
			"import_prefixes = ::/0, 198.51.100.0/24+\n[peer:b]\ninterface = eth1\naddress = fe80::1\nremote_as = 1\nimport_prefixes = none",
		change: func(c *Config) {
			c.BGP.Speaker, c.BGP.RouterID = SpeakerGoBGP, netip.MustParseAddr("192.0.2.9")
			c.BGP.Peers = []Peer{
				{
					Name: "a", Address: netip.AddrPortFrom(netip.Addr{}, 179), Interface: "eth0", RemoteAS: 1, Password: "$a #b", TTLSecurity: true,
					HoldTime: 9 * time.Second, KeepaliveTime: 2 * time.Second,
					Communities: []Community{0x10002, 0xffffff01}, LargeCommunities: []LargeCommunity{{4200000000, 0, 7}},
					Import: []PrefixRange{onlyDefaults[1], {netip.MustParsePrefix("198.51.100.0/24"), true}},
				},
				{Name: "b", Address: netip.MustParseAddrPort("[fe80::1]:179"), Interface: "eth1", RemoteAS: 1, HoldTime: 90 * time.Second},
			}
		},
	},
	{
		name: "a node that needs no FRR",
		file: gobgp + "bgp_host_devices = lo, dummy0\nbgp_listen_port = 179\nbgp_route_source = 2001:db8::9\n" +
			"[peer:a]\ninterface = eth0\nremote_as = external\npassive = true\nbfd = true\nbfd_receive_interval = 100\n" +
			"[peer:b]\naddress = 2001:db8::1\nremote_as = 1\nmultihop = 3\nvrf = fabric\nbfd_multiplier = 5",
		change: func(c *Config) {
			c.BGP.Speaker, c.BGP.HostDevices, c.BGP.ListenPort = SpeakerGoBGP, []state.Device{"lo", "dummy0"}, 179
			c.BGP.RouteSource = RouteSource{Given: true, Addresses: []netip.Addr{netip.MustParseAddr("2001:db8::9")}}
			c.BGP.Peers = []Peer{
				{
					Name: "a", Address: netip.AddrPortFrom(netip.Addr{}, 179), Interface: "eth0", Passive: true, HoldTime: 90 * time.Second,
					BFD: BFD{Transmit: 300 * time.Millisecond, Receive: 100 * time.Millisecond, Multiplier: 3}, Import: onlyDefaults,
				},
				{
					Name: "b", Address: netip.MustParseAddrPort("[2001:db8::1]:179"), RemoteAS: 1, Multihop: 3, VRF: "fabric",
					HoldTime: 90 * time.Second, Import: onlyDefaults,
				},
			}
		},
	},
	{
		name: "host devices without the embedded speaker", file: "bgp_host_devices = lo",
		change:   func(c *Config) { c.BGP.HostDevices = []state.Device{"lo"} },
		warnings: []string{"f:2: …has no effect with FRR"},
	},
	{name: "peers without the embedded speaker", file: leaf, warnings: []string{"f:2: [peer:a] is ignored…bgp_speaker = gobgp"}},
	{
		name: "near misses",
		file: "bgp_as = 1\nbgp-nic = x\nexpose_tenant_network = true\nroot_helper = x\ndisable_ipv6 = 1\n[default]\ndebug = 1\n[peer a]\nx = 1\n[ovn]\ndebug = 1",
		warnings: []string{
			"f:2: …bgp_as…did you mean bgp_AS?", "f:3: …did you mean bgp_nic?", "f:4: …did you mean expose_tenant_networks?",
			"f:5: …belongs in [agent]", `f:6: unknown option "disable_ipv6" in [DEFAULT] is ignored`,
			"f:7: …did you mean [DEFAULT]?", "f:9: …did you mean [peer:NAME]?", "f:12: …belongs in [DEFAULT]",
		},
	},
	{
		name: "library settings are quiet",
		file: "logging_default_format_string = %(x)s $y\nlog_rotation_type = size\nmax_logfile_count = 3\n[privsep_vtysh]\nuser = x\n[oslo_concurrency]\nlock_path = $state_path",
	},
	{
		name:     "bad values of unused options",
		file:     "evpn_local_ip = None\n[ovn]\novn_nb_connection = x\n[local_ovn_cluster]\npeer_ips = []",
		warnings: []string{"f:4: …does not use", "f:2: [DEFAULT] evpn_local_ip…does not use", "f:6: …does not use"},
	},
	{
		name:     "intervals that are not positive",
		file:     "reconcile_interval = 0\novsdb_connection_timeout =",
		warnings: []string{"f:2: …using 300", "f:3: …using 180"},
	},
}

func TestValues(t *testing.T) {
	for _, tt := range valueCases {
		t.Run(tt.name, func(t *testing.T) {
			got, warnings, err := loadText("[DEFAULT]\n" + tt.file)
			expectSettings(t, got, err, tt.change)
			expectLines(t, warningLines(warnings), tt.warnings)
		})
	}
}

var faultCases = map[string][]string{
	"driver = NB_OVN_BGP_DRIVER\nexposing_method = vrf":                                                                 {"f:2: [DEFAULT] driver: …is not ovn_bgp_driver, nb_ovn_bgp_driver"},
	"driver = ovn_evpn_driver\ndataplane = ebpf":                                                                        {"f:3: …driver ovn_evpn_driver has no fast path"},
	"driver = nb_ovn_bgp_driver\nexposing_method = ovn":                                                                 {"f:3: …needs [local_ovn_cluster] external_nics", "f:3: …needs [local_ovn_cluster] peer_ips"},
	"driver = nb_ovn_bgp_driver\nexposing_method = ovn\n[local_ovn_cluster]\nexternal_nics = a\npeer_ips = 2001:db8::1": {"f:6: …carries only IPv4"},
	"driver = ovn_evpn_driver\nbgp_speaker = gobgp\n[peer:a]\naddress = 192.0.2.1\nremote_as = 1":                       {"f:3: …has no EVPN…use frr"},
	"metrics_address = localhost":                                                                                       {"f:2: …not an address and a port"},
	"driver = nb_ovn_bgp_driver\nexposing_method = l2vni":                                                               {"f:3: …no driver implements l2vni"},
	"exposing_method = dynamic":                                                                                         {"f:2: …no driver implements dynamic"},
	"exposing_method = vrf":                                                                                             {"f:2: …vrf does not work with driver ovn_bgp_driver (default)"},
	"bgp_driver = frr_k8s":                                                                                              {"f:2: [DEFAULT] bgp_driver: …frr_k8s…not supported"},

	"driver = ovn_stretched_l2_bgp_driver\nrequire_snat_disabled_for_tenant_networks = true": {"f:3: …cannot see SNAT"},

	"debug =\nbgp_AS = 0\nnonsense\nbgp_router_id = ::1":       {"f:4: expected key = value", "f:3: [DEFAULT] bgp_AS", "f:5: [DEFAULT] bgp_router_id", "f:2: [DEFAULT] debug"},
	"deny_networks = public":                                   {"f:2: …not the ID of a network"},
	"allow_projects = ['a', 'b']":                              {"f:2: …no brackets or quotes"},
	"deny_prefixes = 192.0.2.1/24":                             {"f:2: …did you mean 192.0.2.0/24?"},
	"provider_vlans = a:100":                                   {"f:2: …write a single VLAN as a:100:100"},
	"provider_vlans = a:100-199":                               {"f:2: …neither PHYSNET nor PHYSNET:FIRST:LAST"},
	"provider_vlans = a:0:5":                                   {"f:2: …not a VLAN from 1 to 4094"},
	"provider_vlans = a:9:5":                                   {"f:2: …ends before it begins"},
	"provider_vlans = a b":                                     {"f:2: …separate them by commas"},
	"provider_vlans = none, a":                                 {"f:2: …none must stand alone"},
	"provider_vlans = 100:199":                                 {"f:2: …lacks the physical network"},
	"vm_deny_prefixes = 192.0.2.1/24":                          {"f:2: …did you mean 192.0.2.0/24?"},
	"max_prefixes = -1":                                        {"f:2: …not between 0 and"},
	"driver = ovn_stretched_l2_bgp_driver\nallow_physnets = a": {"f:3: …use allow_networks"},
	"debug = true # for now":                                   {"f:2: …a comment needs a line of its own"},
	"log_file = /a.log ; old":                                  {"f:2: …a comment needs a line of its own"},
	"log_file = /a.log\n  debug = true":                        {"f:2: …an indented line continues"},
	"bgp_AS = 4294967296":                                      {"f:2: …not an AS number"},
	"bgp_AS = 64999\n router bgp 1":                            {"f:2: …not an AS number"},
	"bgp_vrf_table_id = 254":                                   {"f:2: …kernel's own"},
	"bgp_vrf_table_id =":                                       {"f:2: …empty"},
	"bgp_nic = a-name-that-is-too-long":                        {"f:2: …1 to 15 characters"},
	"bgp_nic = bgp-vrf":                                        {"f:2: …also the name of bgp_vrf"},
	"reconcile_interval = 5m":                                  {"f:2: …not a whole number"},
	"fastpath_flow_cache = maybe":                              {"f:2: …is not auto, true or false"},
	"fastpath_flow_cache_flows = 1023":                         {"f:2: …not between 1024 and 4000000"},
	"fastpath_flow_cache_flows = 4000001":                      {"f:2: …not between 1024 and 4000000"},
	"fastpath_lease = 0":                                       {"f:2: …not between 1 and"},
	"fastpath_uplinks = eth0 eth1":                             {"f:2: [DEFAULT] fastpath_uplinks"},
	"bgp_graceful_restart_time = 4096":                         {"f:2: …not between 0 and 4095"},
	"status_socket = agent.sock":                               {"f:2: …absolute path"},
	"address_scopes = ['a', 'b']":                              {"f:2: …no brackets or quotes"},
	"ovsdb_connection =":                                       {"f:2: …empty"},
	"ovsdb_connection = /run/db.sock":                          {"f:2: …is not unix:PATH"},
	"ovn_sb_connection = tcp:192.0.2.1:66420":                  {"f:2: [ovn] ovn_sb_connection: port of"},
	"use_syslog = true\nsyslog_log_facility = loud":            {"f:3: …not a syslog facility"},
	"[agent]\nroot_helper = sudo 'x":                           {"f:3: [agent] root_helper: …not a command line"},
	"log_dir = $HOME":                                          {"f:2: [DEFAULT] log_dir: $HOME: no option has that name"},
	"log_dir = $log_file\nlog_file = $log_dir":                 {"f:3: …refers to itself", "f:2: …refers to itself"},

	gobgp:              {"f:2: …needs a [peer:NAME] section"},
	gobgp + "[peer:a]": {"f:3: [peer:a] needs address or interface", "f:3: [peer:a] remote_as is missing"},
	gobgp + leaf + "bfd_interval = 1\nl2vpn_evpn = 1": {"f:6: [peer:a] bfd_interval: …bfd_transmit_interval", "f:7: …has no EVPN; use bgp_speaker = frr"},
	gobgp + leaf + "bfd_receive_interval = 0.3":       {"f:6: [peer:a] bfd_receive_interval"},
	gobgp + leaf + "bfd_multiplier = 1":               {"f:6: …between 2 and 255"},
	gobgp + leaf + "bfd = true\nmultihop = 2":         {"f:6: …over one hop only"},
	gobgp + leaf + "passive = true":                   {"f:6: …set bgp_listen_port = 179"},
	gobgp + leaf + "remote_as = extern":               {"f:6: …nor internal or external"},
	gobgp + "bgp_route_source = lo\n" + leaf:          {"f:3: …not an IP address, nor auto or none"},
	gobgp + "bgp_route_source = ::2, ::3\n" + leaf:    {"f:3: …one address of each family"},
	gobgp + leaf + "weight = 1":                       {"f:6: [peer:a] weight: …does not support…bgp_speaker = frr"},
	gobgp + leaf + "interface = eth0":                 {"f:4: …not link-local"},
	gobgp + leaf + "address = fe80::1":                {"f:6: …needs interface"},
	gobgp + leaf + "hold_time = 2":                    {"f:6: [peer:a] hold_time: …between 3 and 65535"},
	gobgp + leaf + "keepalive_time = 90":              {"f:6: …less than hold_time, which is 90"},
	gobgp + leaf + "communities = 1:65536":            {"f:6: …not a community"},
	gobgp + leaf + "large_communities = 1:2":          {"f:6: …not a large community"},
	gobgp + leaf + "import_prefixes = 192.0.2.1/24":   {"f:6: …did you mean 192.0.2.0/24?"},
	gobgp + leaf + "remote-as = 1":                    {"f:6: …did you mean remote_as?"},
	gobgp + leaf + "address = fe80::1%eth0":           {"f:6: …has a zone"},
	gobgp + leaf + "address = 0.0.0.0":                {"f:6: …not the address of one host"},
	gobgp + leaf + "address = 2001:db8::1":            {"f:2: …needs bgp_router_id"},
	gobgp + leaf + "local_address = ::1":              {"f:6: …same family"},
	gobgp + leaf + "port = 0":                         {"f:6: [peer:a] port"},

	gobgp + leaf + strings.Replace(leaf, ":a", ":b", 1):                                             {"f:7: [peer:b] address: [peer:a] has the same"},
	gobgp + leaf + "[peer:b]\ninterface = e\nremote_as = 1\n[peer:c]\ninterface = e\nremote_as = 1": {"f:10: [peer:c] interface: [peer:b] has the same"},
	gobgp + leaf + "[peer:b]\ninterface = e\nremote_as = 1\nlocal_address = ::1":                    {"f:9: …link-local address of e"},
	gobgp + strings.Replace(leaf, ":a", ":", 1):                                                     {"f:3: …a peer's name"},
}

func TestFaults(t *testing.T) {
	for file, want := range faultCases {
		t.Run(file, func(t *testing.T) {
			_, _, err := loadText("[DEFAULT]\n" + file)
			expectLines(t, errorLines(err), want)
		})
	}
}

// FuzzLoad checks that any file gives either faults with their place, or a value
// that keeps the promises of Config.
func FuzzLoad(f *testing.F) {
	for _, tt := range valueCases {
		f.Add(tt.file)
	}
	for file := range faultCases {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		c, warnings, err := loadText("[DEFAULT]\n" + file)
		for _, line := range append(errorLines(err), warningLines(warnings)...) {
			if !strings.HasPrefix(line, "f:") && !strings.HasPrefix(line, "default: ") {
				t.Errorf("no place in %q", line)
			}
		}
		if err != nil {
			return
		}
		_, nicErr := state.ParseDevice(string(c.BGP.NIC))
		if min(c.ReconcileInterval, c.FRRReconcileInterval, c.OVN.Timeout, c.Dataplane.Lease) <= 0 ||
			nicErr != nil || c.BGP.AS == 0 || c.Method != MethodUnderlay || strings.ContainsAny(string(c.OVSDB), " \n") ||
			(c.BGP.Speaker == SpeakerGoBGP) != (len(c.BGP.Peers) > 0) {
			t.Errorf("accepted %+v", c)
		}
	})
}
