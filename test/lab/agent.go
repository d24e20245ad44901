package lab

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// The agent's drivers for underlay clouds.
const (
	DriverNB        = "nb_ovn_bgp_driver"
	DriverSB        = "ovn_bgp_driver"
	DriverStretched = "ovn_stretched_l2_bgp_driver"
)

// AgentConfig is where the lab writes a node's agent configuration.
const AgentConfig = "/etc/ovn-bgp-agent/bgp-agent.conf"

// NoTimers is agent configuration that turns the periodic passes off, so that only
// a notification can cause a pass.
const NoTimers = "reconcile_interval = 999999\nfrr_reconcile_interval = 999999\n"

// AgentSpec describes how the agent runs. It speaks BGP through FRR on a node
// that has FRR, and through the embedded speaker on any other.
type AgentSpec struct {
	Driver string   // DriverNB if empty.
	Config string   // More configuration. It starts in the section DEFAULT.
	Flags  []string // Such as --dataplane=ovs.
	Env    []string // More of our agent's environment, such as PATH=/some/tools.
	Under  []string // A command that runs our agent, such as setpriv with its flags.
	NoWait bool     // Do not wait, after each start, until the agent is ready.
	// OwnPeers says that Config names the embedded speaker's peers, in place of the cloud's leaf.
	OwnPeers bool
	// Release, if set, runs in place of this tree. "make released" must have built it.
	Release Release
	// ForkHelpers has the Python agent fork its privileged helpers, which starts
	// it much sooner than running each through sudo, as deployers do.
	ForkHelpers bool
}

// An Agent is ovn-bgp-agent running on a node.
type Agent struct {
	*Process
	node *Node
	spec AgentSpec
}

// WriteAgentConfig writes the node's [AgentConfig]. Starting an agent does that too.
func (n *Node) WriteAgentConfig(spec AgentSpec) {
	n.t.Helper()
	var b strings.Builder
	fmt.Fprintf(&b, "[DEFAULT]\ndriver = %s\novsdb_connection = unix:%s\nbgp_AS = %d\n", cmp.Or(spec.Driver, DriverNB), ovsSocket, NodeAS)
	if n.FRR == nil {
		fmt.Fprintf(&b, "bgp_speaker = gobgp\nbgp_router_id = %v\n", n.IPv4)
	}
	// Every VLAN is the operator's, unless the test's own lines say otherwise.
	fmt.Fprintf(&b, "provider_vlans = %s\n", strings.Join(slices.Sorted(maps.Keys(n.bridges())), ", "))
	fmt.Fprintln(&b, spec.Config)
	if n.FRR == nil && !spec.OwnPeers {
		imports := "import_prefixes = none\n"
		if n.spec.LearnDefaults {
			imports = ""
		}
		fmt.Fprintf(&b, "[peer:leaf4]\naddress = %v\nremote_as = %d\n%s", n.LeafIPv4, LeafAS, imports)
		fmt.Fprintf(&b, "[peer:leaf6]\naddress = %v\nremote_as = %d\n%s", n.LeafIPv6, LeafAS, imports)
	}
	n.WriteFile(AgentConfig, b.String())
}

// StartAgent starts the agent, which [WithAgent] must have put in the lab.
func (n *Node) StartAgent(spec AgentSpec) *Agent {
	n.t.Helper()
	if spec.Release != ThisTree {
		n.must(spec.Release.Built())
	}
	n.WriteAgentConfig(spec)
	a := &Agent{Process: n.newProcess("ovn-bgp-agent", spec.command(spec.Flags)), node: n, spec: spec}
	a.logLines = 80
	if !spec.NoWait {
		a.ready = a.WaitReady
	}
	a.Start()
	return a
}

func (s AgentSpec) command(flags []string) []string {
	program := "ovn-bgp-agent"
	if s.Release != ThisTree {
		program = s.Release.Program()
	}
	argv := slices.Concat(s.Under, []string{program, "--config-file", AgentConfig}, flags)
	if len(s.Env) == 0 {
		return argv
	}
	return slices.Concat([]string{"env"}, s.Env, argv)
}

// RestartWith stops the agent, and starts it with other flags.
func (a *Agent) RestartWith(flags ...string) {
	a.node.t.Helper()
	a.argv = a.spec.command(flags)
	a.Restart()
}

// Ctl runs one of the agent's subcommands on its node.
func (a *Agent) Ctl(args ...string) string {
	a.node.t.Helper()
	return a.node.Run(append([]string{"ovn-bgp-agent"}, args...)...)
}

// Status decodes the output of "status --json" into v.
func (a *Agent) Status(v any) {
	a.node.t.Helper()
	a.node.must(a.TryStatus(v))
}

// TryStatus is [Agent.Status] for an agent that may not answer.
func (a *Agent) TryStatus(v any) error {
	// An agent that is not ready still answers, whatever the exit status.
	out, err := a.node.Try("ovn-bgp-agent", "status", "--json")
	if out == "" {
		return cmp.Or(err, errors.New("status printed nothing"))
	}
	return json.Unmarshal([]byte(out), v)
}

// WaitReady waits until the agent says that it is ready.
func (a *Agent) WaitReady() {
	a.node.t.Helper()
	a.await("readiness", func() error {
		if _, err := os.Stat(a.node.Path("/run/ovn-bgp-agent/agent.sock")); err != nil {
			return err
		}
		var raw json.RawMessage
		if err := a.TryStatus(&raw); err != nil {
			return err
		}
		var status struct{ Ready bool }
		if err := json.Unmarshal(raw, &status); err != nil || !status.Ready {
			return fmt.Errorf("the status is %s", raw)
		}
		return nil
	})
}

// originalMain stands in for the command that Debian's package lacks. It has
// 3fff::/20 count as global, as Python did before that range was set aside for
// documentation, so that tests have global addresses to use. Since 5.0.0, the NB
// driver loses its table numbers if it has none yet, and announces nothing. So it is
// lent an entry while it looks for them.
const originalMain = `
import ipaddress
private = ipaddress.IPv6Address._constants._private_networks
private[:] = [n for n in private if str(n) != "3fff::/20"]
from ovn_bgp_agent.cmd.agent import start
from ovn_bgp_agent.drivers.openstack.utils import wire
def keep_tables(*args, routing_tables, wire_bridges=wire.ensure_base_wiring_config, **more):
    routing_tables[None] = None
    try:
        return wire_bridges(*args, routing_tables=routing_tables, **more)
    finally:
        del routing_tables[None]
wire.ensure_base_wiring_config = keep_tables
`

const originalForking = `
from oslo_privsep.priv_context import Method
from ovn_bgp_agent import config, privileged
from ovn_bgp_agent.privileged import linux_net, ovs_vsctl, vtysh
def fork():
    for helper in privileged.default, privileged.ovs_vsctl_cmd, privileged.vtysh_cmd:
        helper.start(Method.FORK)
config.setup_privsep = fork
`

// StartOriginal starts OpenStack's Python agent, with the same configuration
// file that [Node.StartAgent] writes. The node must have FRR. That agent has
// no status, so wait for what it should do.
func (n *Node) StartOriginal(spec AgentSpec) *Process {
	n.t.Helper()
	n.WriteAgentConfig(spec)
	n.Sh("[ -e /etc/iproute2/rt_tables ] || cp /usr/share/iproute2/rt_tables /etc/iproute2")
	script := originalMain
	if spec.ForkHelpers {
		script += originalForking
	}
	p := n.newProcess("the original agent", append([]string{"python3", "-c", script + "start()", "--config-file", AgentConfig}, spec.Flags...))
	p.logLines = 40
	p.Start()
	return p
}
