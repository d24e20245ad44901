// Package neutron gives a lab's cloud a real Neutron and the OVN Octavia
// provider, so that the rows in OVN are theirs. The package plays Nova,
// keepalived and the operator, and judges what the nodes announce by packets.
package neutron

import (
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"ovn-bgp-agent/test/lab"
)

//go:embed setup
var setup embed.FS

const (
	runDir     = "/run/neutron"
	neutronURL = "http://127.0.0.1:9696/v2.0/"
	octaviaURL = "http://127.0.0.1:9876/"
	// operatorProject owns all that no Member has made.
	operatorProject = "0123456789abcdef0123456789abcdef"
)

// A Cloud is a [lab.Cloud] that is managed through Neutron's API.
type Cloud struct {
	*lab.Cloud
	// Controller runs Neutron, its database and the Octavia provider.
	Controller *lab.Host

	lab     *lab.Lab
	t       lab.T
	http    *http.Client
	caller  caller
	config  string // Neutron reads it last.
	server  *lab.Process
	octavia func() // Starts the provider, the first time.
	devices atomic.Int32
}

// Start boots a cloud and its Neutron. The first node hosts the gateways.
func Start(t lab.T, l *lab.Lab, spec lab.CloudSpec) *Cloud {
	t.Helper()
	return StartWith(t, l, spec, "")
}

// StartWith is [Start] with more lines for Neutron's configuration.
func StartWith(t lab.T, l *lab.Lab, spec lab.CloudSpec, config string) *Cloud {
	t.Helper()
	c := &Cloud{lab: l, t: t, caller: caller{project: operatorProject}, config: config, Controller: l.Host("controller")}
	c.http = &http.Client{Transport: &http.Transport{DialContext: c.dial, DisableKeepAlives: true}}
	c.octavia = sync.OnceFunc(c.startOctavia)
	files, err := fs.Sub(setup, "setup")
	c.must(err)
	c.must(os.CopyFS(c.Controller.Path(runDir), files))
	lab.Parallel(c.startDatabase, func() { c.Cloud = l.Cloud(spec) })
	for _, node := range c.Nodes {
		c.showToNeutron21(node, "ovn-bridge-mappings")
	}
	c.HostGateways(c.Nodes[0])
	c.SetDistributed(!spec.CentralFIPs)
	c.admitEverything()
	c.letARPIn()
	return c
}

func (c *Cloud) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("neutron: %v", err)
	}
}

func (c *Cloud) startDatabase() {
	const data, socket = runDir + "/mysql", runDir + "/mysql.sock"
	c.Controller.Run("cp", "-a", "/var/lib/neutron-empty", data)
	c.Controller.Start("mariadbd", "--no-defaults", "--user=root", "--datadir="+data, "--socket="+socket,
		"--skip-networking", "--skip-grant-tables", "--innodb-log-file-size=8M").WaitLog("ready for connections")
}

// SetDistributed restarts Neutron with enable_distributed_floating_ip, which
// then rewrites the floating IPs that exist.
func (c *Cloud) SetDistributed(distributed bool) {
	c.t.Helper()
	c.Controller.WriteFile(runDir+"/ovn.conf", fmt.Sprintf(
		"[ovn]\novn_nb_connection = %s\novn_sb_connection = %s\nenable_distributed_floating_ip = %t\n",
		c.NB.Remote(), c.SB.Remote(), distributed)+c.config)
	if c.server != nil {
		c.server.Kill()
	}
	c.server = c.Controller.Start("python3", runDir+"/server.py",
		"--config-file", runDir+"/neutron.conf", "--config-file", runDir+"/ovn.conf")
	c.lab.Eventually("Neutron to know every node", func() error {
		var reply struct{ Agents []struct{ Host string } }
		if err := c.request(http.MethodGet, neutronURL+"agents", nil, &reply); err != nil {
			return err
		}
		if len(reply.Agents) < len(c.Nodes) {
			return fmt.Errorf("its agents are %v", reply.Agents)
		}
		return nil
	})
}

// HostGateways makes a node the only one on which Neutron schedules gateways.
func (c *Cloud) HostGateways(node *lab.Node) {
	c.t.Helper()
	c.OfferGateways(node)
	for _, other := range c.Nodes {
		if other != node {
			other.VSCtl("remove", "Open_vSwitch", ".", "external_ids", "ovn-cms-options")
			c.showToNeutron21(other, "ovn-cms-options")
		}
	}
}

// OfferGateways lets Neutron schedule gateways on a node too.
func (c *Cloud) OfferGateways(node *lab.Node) {
	c.t.Helper()
	node.VSCtl("set", "Open_vSwitch", ".", "external_ids:ovn-cms-options=enable-chassis-as-gw")
	c.SBCtl("wait-until", "Chassis", node.SystemID, "other_config:ovn-cms-options=enable-chassis-as-gw")
	c.showToNeutron21(node, "ovn-cms-options")
}

// admitEverything opens the project's default security group, which Neutron
// makes when it is first listed.
func (c *Cloud) admitEverything() {
	groups := list[struct{ ID string }](c, "security-groups?project_id="+c.caller.project, "security_groups")
	for _, family := range []string{"IPv4", "IPv6"} {
		create[struct{}](c, "security-group-rules", "security_group_rule",
			Attrs{"security_group_id": groups[0].ID, "direction": "ingress", "ethertype": family})
	}
}
