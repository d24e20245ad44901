package dataplane

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"ovn-bgp-agent/bench/dataplane/result"
	"ovn-bgp-agent/bench/filter"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

const (
	bridge = "br-ex"
	vmNIC  = "eth0"
	// addressesPerPort keeps the database small, and is within the agent's limit.
	addressesPerPort = 250
)

// foreignMAC is the MAC that a VM has for its gateway. It is not the bridge's, so the node
// accepts a frame for it only if the agent's flows or the fast path handle that frame.
var foreignMAC = net.HardwareAddr{0x02, 0, 0x5e, 0, 0x53, 0x01}

// agentConfig keeps timers out of the measurements, and the fast path running
// while its agent is paused. The flow cache would take the frames
// away from the paths that are compared here.
const agentConfig = "reconcile_interval = 86400\nfastpath_lease = 86400\nfastpath_flow_cache = false\n"

var armConfigs = map[result.Arm]string{
	result.Classic: "dataplane = ovs\nrule_scope = address",
	result.Bridge:  "dataplane = ovs\nrule_scope = bridge",
	result.EBPF:    "dataplane = ebpf\nrule_scope = address",
	result.NoFlows: "dataplane = ebpf\nrule_scope = address",
}

// A lane is the path that one arm's packets take: a VM that has all the addresses, its
// node, and a port of the leaf.
type lane struct {
	*rig
	arm     result.Arm
	node    *lab.Node
	subnets map[result.Family]netip.Prefix

	vm      *lab.VM
	agent   *lab.Agent // Nil for the floor.
	paused  bool
	exposed map[result.Family][]netip.Addr
	// ends holds where the traffic of each direction is sent from and counted.
	ends map[result.Direction]*ends
	// before holds the counters from the start of the current measurement.
	before pathCounters
}

// ends says where the frames of one direction are sent, and has the sink that counts them
// at the other end.
type ends struct {
	host           *lab.Host
	device         string
	srcMAC, dstMAC net.HardwareAddr
	sink           *filter.Sink
}

// plug adds the lane's provider network and its VM.
func (l *lane) plug() {
	v4, v6 := l.subnets[result.IPv4].String(), l.subnets[result.IPv6].String()
	network := l.cloud.ProviderNetwork(lab.NetworkSpec{Name: string(l.arm), Subnets: []string{v4, v6}})
	l.vm = network.VM("vm-"+string(l.arm), l.node)
	l.exposed = map[result.Family][]netip.Addr{result.IPv4: {l.vm.IPv4}, result.IPv6: {l.vm.IPv6}}
	l.vm.Sh("ip route add local %s dev lo; ip route add local %s dev lo", v4, v6)
	l.cloud.Leaf.Sh("ip route add %s via %v; ip route add %s via %v", v4, l.node.IPv4, v6, l.node.IPv6)
	if !l.wholePath {
		l.bypassOVS()
		return
	}
	l.cloud.NBCtl("lsp-set-port-security", l.vm.Name, fmt.Sprintf("%v %s %s", l.vm.HardwareAddr, v4, v6))
	// The datapath's flows must not expire while the other arms take their turns.
	l.node.VSCtl("set", "Open_vSwitch", ".", "other_config:max-idle=3600000", "other_config:max-revalidator=60000")
}

// bypassOVS takes OVS out of the path. It gives the bridge's name to the VM's veth, so that
// the agent wires the veth in place of the bridge.
func (l *lane) bypassOVS() {
	l.node.VSCtl("del-port", l.vm.Tap)
	l.node.Sh(`
		ip link set %[1]s down; ip link set %[1]s name ovs-%[1]s
		ip link set %[2]s down; ip link set %[2]s name %[1]s address %[3]v
		sysctl -q net.ipv6.conf.%[1]s.disable_ipv6=0 net.ipv4.conf.%[1]s.arp_ignore=0 net.ipv4.conf.%[1]s.forwarding=1
		ip link set %[1]s up`, bridge, l.vm.Tap, l.node.MAC(bridge))
	l.vm.Run("ethtool", "-K", vmNIC, "tx", "on", "tso", "on")
}

// start sets up both ends of the traffic, and starts the agent or attaches the floor's programs.
func (l *lane) start(rpFilter int) {
	leaf := l.cloud.Leaf.Host
	gatewayMAC := l.node.MAC(bridge)
	if l.wholePath {
		gatewayMAC = foreignMAC
	}
	out := &ends{host: l.vm.Host, device: vmNIC, srcMAC: l.vm.HardwareAddr, dstMAC: gatewayMAC}
	in := &ends{host: leaf, device: l.node.LeafDevice, srcMAC: leaf.MAC(l.node.LeafDevice), dstMAC: l.node.MAC(lab.Uplink)}
	out.sink = l.sinkAt(in)
	in.sink = l.sinkAt(out)
	l.ends = map[result.Direction]*ends{result.Outbound: out, result.Inbound: in}
	// The VM and the leaf get permanent neighbours, because the floor answers no neighbour
	// discovery. The node's own entries stay dynamic.
	out.pin(l.vm.Network.Gateways()...)
	in.pin(l.node.IPv4, l.node.IPv6)
	l.node.Sysctl("net.ipv4.conf.all.rp_filter", strconv.Itoa(rpFilter))

	if l.arm == result.Floor {
		l.node.Do(func() {
			launch.Must(l.t, filter.Redirect(bridge, lab.Uplink, in.srcMAC))
			launch.Must(l.t, filter.Redirect(lab.Uplink, bridge, out.srcMAC))
		})
		return
	}
	l.agent = l.node.StartAgent(lab.AgentSpec{Config: agentConfig + armConfigs[l.arm], NoWait: true})
}

func (l *lane) sinkAt(e *ends) (sink *filter.Sink) {
	e.host.Do(func() {
		var err error
		sink, err = filter.NewSink(e.device)
		launch.Must(l.t, err)
	})
	l.t.Cleanup(sink.Close)
	return sink
}

func (e *ends) pin(gateways ...netip.Addr) {
	for _, gateway := range gateways {
		e.host.Run("ip", "neighbour", "replace", gateway.String(), "lladdr", e.dstMAC.String(), "dev", e.device)
	}
}

// expose grows the lane to size addresses of each family, and waits until the agent has exposed them.
func (l *lane) expose(size int) {
	entries := l.grow(size)
	if l.agent == nil {
		return
	}
	if l.paused {
		l.agent.Resume()
	}
	l.addPorts(size, entries)
	l.awaitAgent(size)
	if l.arm == result.NoFlows {
		l.agent.Pause()
		l.paused = true
		l.node.OFCtl("del-flows", bridge, flowCookie)
		l.node.Run("ovs-appctl", "revalidator/purge")
	}
}

// grow gives the VM more addresses. It returns the new ones as entries for the column
// addresses of a Logical_Switch_Port.
func (l *lane) grow(size int) (entries []string) {
	for len(l.exposed[result.IPv4]) < size {
		entry := l.vm.HardwareAddr.String()
		for _, family := range result.Families {
			addrs := l.exposed[family]
			next := addrs[len(addrs)-1].Next()
			l.exposed[family] = append(addrs, next)
			entry += " " + next.String()
		}
		entries = append(entries, strconv.Quote(entry))
	}
	return entries
}

// addPorts writes ports that are up on the lane's node, with the VM's MAC.
func (l *lane) addPorts(size int, entries []string) {
	var args []string
	for part := range slices.Chunk(entries, addressesPerPort) {
		name := fmt.Sprintf("%s-%d-%d", l.arm, size, len(args))
		args = append(args, "--", "lsp-add", l.vm.Network.Switch, name,
			"--", "set", "Logical_Switch_Port", name, "up=true", "addresses="+strings.Join(part, ","),
			"options:requested-chassis="+l.node.Name, fmt.Sprintf(`external_ids:"neutron:network_name"=%q`, l.vm.Network.Switch))
	}
	if len(args) > 0 {
		l.cloud.NBCtl(args...)
	}
}

// awaitAgent waits until the agent exposes size addresses of each family. That can take
// longer than the lab's usual timeout, because the kernel compares each new rule with all
// the others, under a lock that the nodes share.
func (l *lane) awaitAgent(size int) {
	timeout := lab.Scale(time.Minute + time.Duration(size)*60*time.Millisecond)
	for start := time.Now(); ; {
		err := l.exposes(size)
		switch waited := time.Since(start); {
		case err == nil:
			return
		case !l.agent.Running():
			l.t.Fatalf("the %s agent has ended; its log follows", l.arm)
		case waited > timeout:
			l.t.Fatalf("waited %v for the %s agent to expose %d addresses of each family: %v", timeout, l.arm, size, err)
		default:
			// Ask less and less often, because a long status takes CPU time from the agent's work.
			time.Sleep(min(lab.Scale(100*time.Millisecond)+waited/5, 5*time.Second))
		}
	}
}

func (l *lane) exposes(size int) error {
	var s status.Status
	if err := l.agent.TryStatus(&s); err != nil {
		return err
	}
	// The rig has stopped OVN's daemons, so the node is not ready, however well it forwards.
	unannounced := slices.ContainsFunc(s.Exposed, func(e status.Exposed) bool { return e.Stage != status.Announced })
	if !s.Converged || unannounced || len(s.Exposed) != size*len(result.Families) {
		return fmt.Errorf("it has %d in all; not ready: %q", len(s.Exposed), s.NotReady)
	}
	return nil
}
