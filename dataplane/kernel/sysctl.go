package kernel

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"ovn-bgp-agent/dataplane/state"
)

var sysctlFiles = map[state.SysctlName]struct {
	family state.Family
	name   string
}{
	state.ProxyARP: {state.IPv4, "proxy_arp"}, state.Forward4: {state.IPv4, "forwarding"},
	state.ProxyNDP: {state.IPv6, "proxy_ndp"}, state.Forward6: {state.IPv6, "forwarding"},
}

// confPath takes the device name as it is: only sysctl(8) swaps its dots.
func confPath(f state.Family, device state.Device, name string) string {
	return filepath.Join("/proc/sys/net", f.String(), "conf", string(device), name)
}

func readFlag(f state.Family, device state.Device, name string) (on bool, err error) {
	value, err := os.ReadFile(confPath(f, device, name))
	return err == nil && string(bytes.TrimSpace(value)) != "0", err
}

// Forwards reports whether the host routes what a device, or state.AllDevices,
// receives of a family.
func (*Kernel) Forwards(f state.Family, device state.Device) (bool, error) {
	return readFlag(f, device, "forwarding")
}

func sysctlIsOn(s state.Sysctl) bool {
	file := sysctlFiles[s.Switch]
	on, _ := readFlag(file.family, s.Device, file.name) // One that cannot be read is written, which reports why.
	return on
}

func setSysctl(s state.Sysctl, on bool) error {
	file, known := sysctlFiles[s.Switch]
	if !known {
		return fmt.Errorf("unknown sysctl %q", s.Switch)
	}
	value := "0"
	if on {
		value = "1"
	}
	return os.WriteFile(confPath(file.family, s.Device, file.name), []byte(value), 0)
}

func ipv6Disabled(device state.Device) bool {
	disabled, err := readFlag(state.IPv6, device, "disable_ipv6")
	return disabled || err != nil
}
