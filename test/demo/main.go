// Demo shows the agent announcing a VM and forwarding its traffic, in a lab
// of real OVN, OVS and FRR that leaves nothing behind.
package main

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

const topology = `
    client ───── leaf ──── BGP ──── node1 ───── vm
  203.0.113.2    FRR            OVN, OVS and
                                ovn-bgp-agent
`

func main() {
	shell := flag.Bool("shell", false, "keep the lab up at the end, with a shell on the node")
	withNeutron := flag.Bool("neutron", false, "make the VM and a floating IP through the API of a real Neutron")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	lab.Run(func(t lab.T) {
		d := &demo{t: t}
		if *withNeutron {
			d.underNeutron()
		} else {
			d.boot()
			d.plug()
			d.forward()
			d.switchDataplane()
			d.unplug()
		}
		if *shell {
			d.shell()
		}
		if !t.Failed() {
			fmt.Println("\nDone. The lab lived in its own namespaces, and they end now.")
		}
		if !t.Failed() && !*shell {
			fmt.Println("To look around inside it: make demo ARGS=--shell")
		}
	}, lab.WithAgent(), lab.WithKernel(lab.HostKernel))
}

type demo struct {
	t     lab.T
	steps int

	cloud   *lab.Cloud
	node    *lab.Node
	network *lab.Network
	agent   *lab.Agent
	// vm is unset under Neutron. In any case guest is a VM, and addr its address.
	vm    *lab.VM
	guest *lab.Host
	addr  netip.Addr
}

func (d *demo) boot() {
	d.step("Start OVN, OVS, a leaf router and the agent, each host in its own namespace")
	fmt.Print(topology)
	d.cloud = lab.New(d.t).Cloud(lab.CloudSpec{})
	d.node = d.cloud.Nodes[0]
	d.network = d.cloud.ProviderNetwork(lab.PublicNetwork)
	d.agent = d.node.StartAgent(lab.AgentSpec{})
	d.say("The agent peers with the leaf, and has nothing to announce yet.")
}

func (d *demo) plug() {
	d.step("Plug in a VM: the leaf learns its addresses by BGP")
	d.vm = d.network.VM("vm", d.node)
	d.guest, d.addr = d.vm.Host, d.vm.IPv4
	d.waitReachable()
	d.showLeafRoutes()
}

func (d *demo) waitReachable() {
	for _, addr := range d.vm.Addrs() {
		d.cloud.Leaf.WaitRoute(addr, d.node)
		d.cloud.Client.WaitPing(addr)
	}
}

func (d *demo) forward() {
	d.step("Ping it from outside: the eBPF fast path carries the packets")
	if dataplane := d.dataplane(); !dataplane.Active {
		d.t.Fatalf("The fast path does not run on this machine: %s", dataplane.Reason)
	}
	d.ping(d.addr)
	d.show(d.node.Host, "ovn-bgp-agent status")
}

func (d *demo) switchDataplane() {
	d.step("Restart the agent with --dataplane=ovs, under traffic")
	routes, stream := d.cloud.Leaf.Watch(), d.cloud.Client.Stream(d.vm.IPv4)
	d.agent.RestartWith("--dataplane=ovs")
	sent, lost := stream.Stop()
	withdrawn := routes.Withdrawn()
	d.say("During the switch: %d packets sent, %d lost, %d routes withdrawn.", sent, len(lost), len(withdrawn))
	if len(lost) > 0 || len(withdrawn) > 0 {
		d.t.Fatalf("The switch should have cost nothing.")
	}
	d.ping(d.addr)
}

func (d *demo) unplug() {
	d.step("Unplug the VM: its addresses are withdrawn")
	d.vm.Unplug()
	for _, addr := range d.vm.Addrs() {
		d.cloud.Leaf.WaitWithdrawn(addr)
	}
	d.showLeafRoutes()
}

// ping shows who forwarded the packets.
func (d *demo) ping(addr netip.Addr) {
	fast, kernel := d.dataplane().Forwarded, d.node.Forwarded().IPv4
	d.show(d.cloud.Client, "ping -q -c 100 -i 0.005 "+addr.String())
	after := d.dataplane()
	fmt.Printf("\n    %-28s %6s %6s\n", "Packets forwarded on node1", "before", "after")
	const row = "      %-26s %6d %6d\n"
	if after.Active {
		for _, direction := range []string{"inbound", "outbound"} {
			fmt.Printf(row, "fast path, "+direction, fast[direction], after.Forwarded[direction])
		}
	}
	fmt.Printf(row, "kernel", kernel, d.node.Forwarded().IPv4)
}

func (d *demo) dataplane() status.Dataplane {
	var s status.Status
	d.agent.Status(&s)
	return s.Dataplane
}

func (d *demo) showLeafRoutes() {
	d.show(d.cloud.Leaf.Host, "ip route show proto bgp; ip -6 route show proto bgp")
}

func (d *demo) step(title string) {
	d.steps++
	fmt.Printf("\n%d. %s\n", d.steps, title)
}

func (d *demo) say(format string, args ...any) {
	fmt.Printf("\n    "+format+"\n", args...)
}

// show runs a command, and prints it with its output.
func (d *demo) show(h *lab.Host, command string) {
	d.say("%s# %s", h.Name, command)
	out := h.Sh("%s", command)
	if out == "" {
		out = "(nothing)"
	}
	for line := range strings.Lines(out) {
		fmt.Println(strings.TrimRight("    "+line, " \n"))
	}
}
