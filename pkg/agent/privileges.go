package agent

import (
	"errors"
	"fmt"

	"kernel.org/pub/linux/libs/security/libcap/cap"
)

var errUnprivileged = errors.New("the agent needs CAP_NET_ADMIN, and CAP_BPF and CAP_PERFMON for the fast path: " +
	"run it as root, or put AmbientCapabilities=CAP_NET_ADMIN CAP_BPF CAP_PERFMON in its unit " +
	"and give its user access to the sockets of Open vSwitch and FRR")

func checkPrivileges() error {
	allowed, err := cap.GetProc().GetFlag(cap.Effective, cap.NET_ADMIN)
	if err != nil {
		return fmt.Errorf("read the capabilities of the process: %w", err)
	}
	if !allowed {
		return errUnprivileged
	}
	return nil
}
