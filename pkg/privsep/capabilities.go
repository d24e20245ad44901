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

// needed are the capabilities that the dataplane uses, if it has them. Even
// root needs DAC_OVERRIDE to open the sockets that FRR's user owns. NET_RAW is
// for router advertisements to unnumbered peers, and NET_BIND_SERVICE for bgp_listen_port.
var needed = []cap.Value{cap.NET_ADMIN, cap.BPF, cap.PERFMON, cap.DAC_OVERRIDE, cap.NET_RAW, cap.NET_BIND_SERVICE}

func canAdminNetwork() (bool, error) {
	able, err := cap.GetProc().GetFlag(cap.Effective, cap.NET_ADMIN)
	if err != nil {
		return false, fmt.Errorf("read the capabilities of the process: %w", err)
	}
	return able, nil
}

// dropCapabilities also keeps the tools of OVS from regaining any, as a
// program that root runs otherwise would.
func dropCapabilities() error {
	var surplus []cap.Value
	for v := range cap.MaxBits() {
		if !slices.Contains(needed, v) {
			surplus = append(surplus, v)
		}
	}
	set := cap.GetProc()
	if may, _ := set.GetFlag(cap.Permitted, cap.SETPCAP); may {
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

// unprivileged says how to mend a start that has neither capabilities nor a helper.
func unprivileged(program string, cause error) error {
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
