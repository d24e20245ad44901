package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/term"

	"ovn-bgp-agent/test/lab"
)

const hints = `
    You are on node1. "on HOST COMMAND" runs a command on leaf, client or vm. Try:

      ovn-bgp-agent status
      ovn-nbctl show
      ovs-ofctl dump-flows br-ex
      on leaf vtysh -c 'show bgp ipv4 unicast'
      on client ping %v

    "exit" ends the lab.

`

// shell hands the node to the user, with a VM and the fast path.
func (d *demo) shell() {
	d.step("Open a shell")
	if d.vm != nil {
		d.vm.Plug()
		d.agent.RestartWith()
		d.waitReachable()
	}

	var rc strings.Builder
	fmt.Fprintf(&rc, "export OVN_NB_DB=%s OVN_SB_DB=%s\n", d.cloud.NB.Remote(), d.cloud.SB.Remote())
	rc.WriteString(`PS1='\h# '` + "\non() {\n\tlocal pid\n\tcase $1 in\n")
	for _, h := range []*lab.Host{d.node.Host, d.cloud.Leaf.Host, d.cloud.Client, d.guest} {
		// nsenter finds a host's namespaces through a process in them.
		fmt.Fprintf(&rc, "\t%s) pid=%d ;;\n", h.Name, h.Start("sleep", "infinity").PID())
	}
	rc.WriteString("\t*) echo \"on: no host named '$1'\" >&2; return 2 ;;\n\tesac\n\tnsenter -t $pid -n -m -u -- \"${@:2}\"\n}\n")
	d.node.WriteFile("/run/demo.rc", rc.String())

	fmt.Printf(hints, d.addr)
	cmd := exec.Command("env", "BASH_ENV=/run/demo.rc", "bash")
	if term.IsTerminal(int(os.Stdin.Fd())) {
		// The user's terminal belongs to a process group outside the lab, which
		// breaks job control. script gives the shell a terminal of its own.
		cmd = exec.Command("env", "SHELL=/bin/sh", "script", "--quiet", "--command", "bash --rcfile /run/demo.rc", "/dev/null")
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	d.node.Do(func() {
		// The shell's status is only that of the user's last command.
		if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
			d.t.Fatalf("start the shell: %v", err)
		}
	})
}
