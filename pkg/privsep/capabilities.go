package privsep

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/cap"
)

// neededCapabilities are those that the process keeps, if it has them.
var neededCapabilities = []cap.Value{
	cap.NET_ADMIN,        // for the kernel's network configuration
	cap.BPF,              // for the eBPF programs
	cap.PERFMON,          // also for the eBPF programs
	cap.DAC_OVERRIDE,     // for the sockets that FRR's user owns, which even root cannot open without it
	cap.NET_RAW,          // for router advertisements to unnumbered peers
	cap.NET_BIND_SERVICE, // for bgp_listen_port
}

func hasNetAdmin() (bool, error) {
	privileged, err := cap.GetProc().GetFlag(cap.Effective, cap.NET_ADMIN)
	if err != nil {
		return false, fmt.Errorf("read the capabilities of the process: %w", err)
	}
	return privileged, nil
}

// dropCapabilities takes all but neededCapabilities from the process, and from the programs
// that it runs.
func dropCapabilities() error {
	var surplus []cap.Value
	for capability := range cap.MaxBits() {
		if !slices.Contains(neededCapabilities, capability) {
			surplus = append(surplus, capability)
		}
	}
	set := cap.GetProc()

	// A program that root runs, such as a tool of Open vSwitch, would regain every capability.
	// The bounding set and no_new_privs prevent that.
	mayChangeBoundingSet, _ := set.GetFlag(cap.Permitted, cap.SETPCAP)
	if mayChangeBoundingSet {
		if err := cap.DropBound(surplus...); err != nil {
			return fmt.Errorf("narrow the bounding set: %w", err)
		}
	}
	if _, err := cap.Prctlw(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("forbid new privileges: %w", err)
	}

	for _, flag := range []cap.Flag{cap.Effective, cap.Permitted, cap.Inheritable} {
		if err := set.SetFlag(flag, false, surplus...); err != nil {
			return fmt.Errorf("drop capabilities: %w", err)
		}
	}
	if err := set.SetProc(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return nil
}

// unprivilegedError is the error of an agent that has no capabilities and cannot start a helper.
// It tells the operator both ways to fix that.
func unprivilegedError(program string, cause error) error {
	// sudoers takes a user without a name as #UID.
	name := "#" + strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	return fmt.Errorf(`this process lacks CAP_NET_ADMIN, and %w
Either put this in the [Service] section of its unit:
    AmbientCapabilities=CAP_NET_ADMIN CAP_BPF CAP_PERFMON CAP_DAC_OVERRIDE CAP_NET_RAW CAP_NET_BIND_SERVICE
or set root_helper = sudo in the section [agent], and put this in sudoers:
    %s ALL = (root) NOPASSWD: %s %s`, cause, name, program, HelperCommand)
}
