package config

import (
	"log/syslog"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/tools/txtar"

	"ovn-bgp-agent/dataplane/state"
)

// Each archive in testdata is laid out as that deployer does it, and its first
// line is the deployer's command line.
func TestDeployers(t *testing.T) {
	for _, tt := range []struct {
		name             string
		change           func(*Config)
		warnings, faults []string
	}{
		{name: "edpm", change: func(c *Config) {
			c.Driver, c.OVSDB, c.Logging.Debug, c.ReconcileInterval = DriverNB, "tcp:127.0.0.1:6640", true, 999999*time.Second
			c.RootHelper = []string{"sudo", "ovn-bgp-agent-rootwrap", "/etc/ovn-bgp-agent/rootwrap.conf"}
			c.OVN.NB = Database{
				"ssl:ovsdbserver-nb-0.openstack.svc:6641,ssl:ovsdbserver-nb-1.openstack.svc:6641",
				"/etc/pki/tls/private/ovndb.key", "/etc/pki/tls/certs/ovndb.crt", "/etc/pki/tls/certs/ovndbca.crt",
			}
			c.LocalOVN.NB, c.LocalOVN.NICs = "unix:/run/ovn/ovnnb_db.sock", []state.Device{"eth1", "eth2"}
			c.LocalOVN.Peers = []netip.Addr{netip.MustParseAddr("198.51.100.1"), netip.MustParseAddr("198.51.100.5")}
			c.LocalOVN.Pools = []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")}
		}},
		{name: "tripleo", change: func(c *Config) {
			c.OVSDB, c.Tenants.ExposeAll, c.Logging = "tcp:127.0.0.1:6640", true, Logging{Debug: true, Facility: syslog.LOG_SYSLOG}
			c.OVN.SB.PrivateKey, c.OVN.SB.Certificate = "/etc/pki/tls/private/ovn_controller.key", "/etc/pki/tls/certs/ovn_controller.crt"
		}},
		{name: "openstack-ansible", change: func(c *Config) {
			c.Driver, c.OVSDB, c.BGP.AS = DriverNB, "tcp:127.0.0.1:6640", 4200000001
			c.RootHelper = []string{"sudo", "/openstack/venvs/neutron/bin/ovn-bgp-agent-rootwrap", "/etc/neutron/rootwrap.conf"}
			c.OVN.NB.Remote, c.OVN.NB.CACert = "ssl:192.0.2.11:6641,ssl:192.0.2.12:6641,ssl:192.0.2.13:6641", "/etc/neutron/neutron_ovn-ca.pem"
			c.LocalOVN.NB, c.LocalOVN.Pools = "tcp:127.0.0.1:6641", nil
		}},
		{name: "helm", change: func(c *Config) {
			c.OVSDB, c.Logging.Debug, c.ReconcileInterval, c.RootHelper = "unix:/run/openvswitch/db.sock", true, 120*time.Second, []string{"env"}
		}},
		{
			name:     "atmosphere",
			warnings: []string{"shared/ovn-bgp-agent.ini:3: unknown section [frr_k8s]"},
			faults:   []string{"etc/ovn-bgp-agent.conf:2: [DEFAULT] bgp_driver: …frr_k8s"},
		},
		{name: "kolla", change: func(c *Config) {
			c.Method, c.EVPN.LocalIP = MethodVRF, netip.MustParseAddr("192.0.2.21")
			c.Driver, c.OVSDB = DriverNB, "unix:/var/run/openvswitch/db.sock"
			c.BGP.RouterID, c.BGP.ClearVRFRoutes = netip.MustParseAddr("192.0.2.21"), true
			c.Logging.File, c.Logging.WatchFile = "/var/log/kolla/openvswitch/ovn-bgp-agent.log", true
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			archive, err := txtar.ParseFile("testdata/" + tt.name + ".txtar")
			if err != nil {
				t.Fatal(err)
			}
			unpack(t, archive)
			got, warnings, err := loadArgs(t, string(archive.Comment))
			expectLines(t, warningLines(warnings), tt.warnings)
			expectLines(t, errorLines(err), tt.faults)
			if tt.faults == nil {
				expectSettings(t, got, err, tt.change)
			}
		})
	}
}
