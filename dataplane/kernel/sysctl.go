package kernel

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"ovn-bgp-agent/dataplane/state"
)

// sysctlFile locates a sysctl at /proc/sys/net/FAMILY/conf/DEVICE/NAME.
type sysctlFile struct {
	family state.Family
	name   string
}

var sysctlFiles = map[state.SysctlName]sysctlFile{
	state.ProxyARP: {state.IPv4, "proxy_arp"},
	state.ProxyNDP: {state.IPv6, "proxy_ndp"},
	state.Forward4: {state.IPv4, "forwarding"},
	state.Forward6: {state.IPv6, "forwarding"},
}

// confPath returns the file of a device's sysctl. A dot in the device's name stays as it is: only
// sysctl(8) spells it as a slash.
func confPath(f state.Family, device state.Device, name string) string {
	return filepath.Join("/proc/sys/net", f.String(), "conf", string(device), name)
}

func readFlag(f state.Family, device state.Device, name string) (on bool, err error) {
	value, err := os.ReadFile(confPath(f, device, name))
	if err != nil {
		return false, err
	}
	return string(bytes.TrimSpace(value)) != "0", nil
}

// FlagIsOn reports whether a sysctl of a device, or of state.AllDevices, exists and is on.
func FlagIsOn(f state.Family, device state.Device, name string) bool {
	on, _ := readFlag(f, device, name)
	return on
}

// sysctlIsOn takes a sysctl that cannot be read to be off. The pass then tries to write it, and
// reports why that fails.
func sysctlIsOn(s state.Sysctl) bool {
	file := sysctlFiles[s.Name]
	return FlagIsOn(file.family, s.Device, file.name)
}

func setSysctl(s state.Sysctl, on bool) error {
	file, known := sysctlFiles[s.Name]
	if !known {
		return fmt.Errorf("unknown sysctl %q", s.Name)
	}
	value := "0"
	if on {
		value = "1"
	}
	return os.WriteFile(confPath(file.family, s.Device, file.name), []byte(value), 0)
}

// ipv6Disabled also reports true on a kernel without IPv6, which does not have the sysctl.
func ipv6Disabled(device state.Device) bool {
	disabled, err := readFlag(state.IPv6, device, "disable_ipv6")
	return disabled || err != nil
}
