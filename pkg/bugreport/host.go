package bugreport

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/command"
	"ovn-bgp-agent/dataplane/vty"
	"ovn-bgp-agent/pkg/printable"
)

// Host changes nothing. Where a tool fails or is missing, its file says so. The
// switch's sockets are taken to be beside its database's, or else where distributions have them.
func Host(ctx context.Context, version, switchDatabase string) []File {
	ovsDir := "/run/openvswitch"
	if socket, local := strings.CutPrefix(switchDatabase, "unix:"); local {
		ovsDir = filepath.Dir(socket)
	}
	database := "--db=" + cmp.Or(switchDatabase, "unix:"+filepath.Join(ovsDir, "db.sock"))
	versions := transcript{ctx: ctx}
	fmt.Fprintf(&versions, "ovn-bgp-agent %s\n\n", version)
	versions.run("uname", "-srvm")
	versions.run("cat", "/etc/os-release")
	versions.run("ovs-ofctl", "--version")
	versions.run("ovs-vsctl", database, "get", "Open_vSwitch", ".", "ovs_version")
	versions.ask(vty.BGPd, "show version")
	return []File{
		{"versions.txt", versions.String()}, {"kernel.txt", kernel(ctx)}, {"ovs.txt", ovs(ctx, database, ovsDir)}, {"frr.txt", frr(ctx)}, {"bpf.txt", bpf()},
	}
}

func kernel(ctx context.Context) string {
	t := transcript{ctx: ctx}
	t.run("ip", "-details", "link")
	t.run("ip", "address")
	for _, family := range []string{"-4", "-6"} {
		t.run("ip", family, "rule")
		t.run("ip", family, "route", "show", "table", "all")
		t.run("ip", family, "neighbour")
		t.run("ip", family, "neighbour", "show", "proxy")
		t.run("ip", family, "netconf")
	}
	t.run("cat", "/etc/iproute2/rt_tables")
	t.run("tc", "qdisc")
	devices, _ := net.Interfaces() // The listing of links has failed too, then.
	for _, d := range devices {
		if filters, err := command.Run(ctx, timeout, "", "tc", "filter", "show", "dev", d.Name, "ingress"); err != nil || filters != "" {
			t.note("tc filter show dev "+d.Name+" ingress", filters, err)
		}
	}
	return t.String()
}

// ovs has only the flows with the agent's cookies: 998, 999 and those of the barrier.
func ovs(ctx context.Context, database, ovsDir string) string {
	t := transcript{ctx: ctx}
	t.run("ovs-vsctl", database, "get", "Open_vSwitch", ".", "external_ids")
	t.run("ovs-vsctl", database, "show")
	sockets, _ := filepath.Glob(filepath.Join(ovsDir, "*.mgmt")) // The pattern is good.
	for _, socket := range sockets {
		for _, cookies := range []string{"cookie=998/0xfffffffffffffffe", "cookie=0x3e5000000000000/0xffff000000000000"} {
			t.run("ovs-ofctl", "-O", "OpenFlow10,OpenFlow13,OpenFlow15", "dump-flows", "unix:"+socket, cookies)
		}
	}
	return t.String()
}

func frr(ctx context.Context) string {
	t := transcript{ctx: ctx}
	for _, d := range []vty.Daemon{vty.Mgmtd, vty.Zebra, vty.BGPd} {
		t.ask(d, "write terminal")
	}
	t.ask(vty.BGPd, "show bgp vrf all summary")
	t.ask(vty.Zebra, "show evpn vni")
	t.ask(vty.BFDd, "show bfd peers brief")
	return t.String()
}

const timeout = 20 * time.Second

// transcript is some commands, each with its output.
type transcript struct {
	strings.Builder
	ctx context.Context
}

func (t *transcript) run(program string, args ...string) {
	out, err := command.Run(t.ctx, timeout, "", program, args...)
	t.note(program+" "+strings.Join(args, " "), out, err)
}

func (t *transcript) ask(d vty.Daemon, query string) {
	out, err := vty.Ask(t.ctx, d, query)
	t.note(fmt.Sprintf("%s: %s", d, query), out, err)
}

func (t *transcript) note(title, out string, err error) {
	if err != nil {
		out = "failed: " + err.Error()
	}
	for line := range strings.Lines("$ " + title + "\n" + out) {
		fmt.Fprintln(t, printable.Escape(hideSecrets(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  "))))
	}
	fmt.Fprintln(t)
}

// secret matches the words after which FRR and Open vSwitch put one.
var secret = regexp.MustCompile(`(?i)(password|passwd|secret|key-string|authentication-key|authentication string|message-digest-key|psk)([ =]).*`)

// hideSecrets drops the rest of the line, since a secret may hold any sign.
func hideSecrets(line string) string { return secret.ReplaceAllString(line, "$1$2***") }
