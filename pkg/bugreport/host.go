package bugreport

import (
	"context"
	"fmt"
	"net"

	"ovn-bgp-agent/dataplane/command"
	"ovn-bgp-agent/dataplane/vty"
	"ovn-bgp-agent/pkg/ovsdb"
)

// Host returns the files that describe the node. Where a tool fails or is missing, its file says so.
// switchDatabase is ovsdb_connection with its TLS files. Its Remote is empty if the configuration
// cannot be read.
func Host(ctx context.Context, version string, switchDatabase ovsdb.Options) []File {
	ovs := readSwitch(ctx, switchDatabase)
	return []File{
		{Name: "versions.txt", Text: describeVersions(ctx, version, ovs)},
		{Name: "kernel.txt", Text: describeKernel(ctx)},
		{Name: "ovs.txt", Text: ovs.describe(ctx)},
		{Name: "frr.txt", Text: describeFRR(ctx)},
		{Name: "bpf.txt", Text: describeBPF()},
	}
}

func describeVersions(ctx context.Context, version string, ovs *switchState) string {
	var t transcript
	fmt.Fprintf(&t, "ovn-bgp-agent %s\n\n", version)
	t.run(ctx, "uname", "-srvm")
	t.run(ctx, "cat", "/etc/os-release")
	t.run(ctx, "ovs-ofctl", "--version")
	t.add(ovs.title("ovs_version"), ovs.version(), ovs.err)
	t.askFRR(ctx, vty.BGPd, "show version")
	return t.String()
}

func describeKernel(ctx context.Context) string {
	var t transcript
	t.run(ctx, "ip", "-details", "link")
	t.run(ctx, "ip", "address")
	for _, family := range []string{"-4", "-6"} {
		t.run(ctx, "ip", family, "rule")
		t.run(ctx, "ip", family, "route", "show", "table", "all")
		t.run(ctx, "ip", family, "neighbour")
		t.run(ctx, "ip", family, "neighbour", "show", "proxy")
		t.run(ctx, "ip", family, "netconf")
	}
	t.run(ctx, "cat", "/etc/iproute2/rt_tables")

	t.run(ctx, "tc", "qdisc")
	devices, _ := net.Interfaces() // If this fails, "ip link" has failed too, and the file says so.
	for _, device := range devices {
		filters, err := command.Run(ctx, timeout, "", "tc", "filter", "show", "dev", device.Name, "ingress")
		if err != nil || filters != "" { // Most devices have no filter, and are left out.
			t.add("tc filter show dev "+device.Name+" ingress", filters, err)
		}
	}
	return t.String()
}

func describeFRR(ctx context.Context) string {
	var t transcript
	for _, daemon := range []vty.Daemon{vty.Mgmtd, vty.Zebra, vty.BGPd} {
		t.askFRR(ctx, daemon, "write terminal")
	}
	t.askFRR(ctx, vty.BGPd, "show bgp vrf all summary")
	t.askFRR(ctx, vty.Zebra, "show evpn vni")
	t.askFRR(ctx, vty.BFDd, "show bfd peers brief")
	return t.String()
}
