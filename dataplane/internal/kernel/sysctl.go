package kernel

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"ovn-bgp-agent/dataplane/state"
)

// sysctlPath takes the device name as it is: only sysctl(8) swaps its dots.
func sysctlPath(s state.Sysctl) (string, error) {
	switch s.Switch {
	case state.ProxyARP:
		return confPath(state.IPv4, s.Device, "proxy_arp"), nil
	case state.ProxyNDP:
		return confPath(state.IPv6, s.Device, "proxy_ndp"), nil
	case state.Forward4:
		return confPath(state.IPv4, s.Device, "forwarding"), nil
	case state.Forward6:
		return confPath(state.IPv6, s.Device, "forwarding"), nil
	}
	return "", fmt.Errorf("unknown sysctl %q", s.Switch)
}

func confPath(f state.Family, device state.Device, name string) string {
	return filepath.Join("/proc/sys/net", f.String(), "conf", string(device), name)
}

func sysctlIsOn(s state.Sysctl) bool {
	path, err := sysctlPath(s)
	if err != nil {
		return false
	}
	value, err := os.ReadFile(path)
	return err == nil && !isZero(value)
}

func setSysctl(s state.Sysctl, on bool) error {
	path, err := sysctlPath(s)
	if err != nil {
		return err
	}
	value := "0"
	if on {
		value = "1"
	}
	return os.WriteFile(path, []byte(value), 0)
}

func ipv6Disabled(device state.Device) bool {
	value, err := os.ReadFile(confPath(state.IPv6, device, "disable_ipv6"))
	return err != nil || !isZero(value)
}

func isZero(value []byte) bool { return string(bytes.TrimSpace(value)) == "0" }
