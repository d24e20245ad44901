package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// Sysctls are the settings that apply to every device.
type Sysctls struct {
	// RPFilter is conf/all/rp_filter. The kernel uses the greater of this and a device's own.
	RPFilter  uint32
	Forwards6 bool
	// PriorityFromTOS is ip_forward_update_priority: a forwarded IPv4 packet gets its
	// queueing priority from its TOS.
	PriorityFromTOS bool
}

// ReadSysctls reads the settings from /proc/sys.
func ReadSysctls() (Sysctls, error) {
	rpFilter, rpFilterErr := readSysctl("ipv4/conf/all/rp_filter")
	priority, priorityErr := readSysctl("ipv4/ip_forward_update_priority")
	forwarding6, forwarding6Err := readSysctl("ipv6/conf/all/forwarding")
	if errors.Is(forwarding6Err, fs.ErrNotExist) {
		forwarding6Err = nil // A kernel without IPv6 does not forward it.
	}
	sysctls := Sysctls{
		RPFilter:        rpFilter,
		Forwards6:       forwarding6 != 0,
		PriorityFromTOS: priority != 0,
	}
	return sysctls, errors.Join(rpFilterErr, forwarding6Err, priorityErr)
}

func readSysctl(name string) (uint32, error) {
	text, err := os.ReadFile("/proc/sys/net/" + name)
	if err != nil {
		return 0, fmt.Errorf("read sysctl net/%s: %w", name, err)
	}
	value, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("read sysctl net/%s: %w", name, err)
	}
	return uint32(value), nil
}
