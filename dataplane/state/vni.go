package state

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// VNI is a VXLAN network identifier. It is also the number of its VRF's routing table, and a part of
// the names of its devices.
type VNI uint32

// ParseVNI reads a VNI. It refuses those that cannot be the number of a VRF's routing table.
func ParseVNI(s string) (VNI, error) {
	const last = 1<<24 - 1
	n, err := strconv.ParseUint(s, 10, 32)
	if err != nil || n == 0 || n > last {
		return 0, fmt.Errorf("%.40q is not a number from 1 to %d", s, last)
	}
	if n >= 253 && n <= 255 { // The tables default, main and local.
		return 0, fmt.Errorf("%d is the number of one of the kernel's own routing tables", n)
	}
	return VNI(n), nil
}

func (v VNI) String() string { return strconv.FormatUint(uint64(v), 10) }

func (v VNI) device(kind string) Device { return Device(fmt.Sprintf("%s-%d", kind, v)) }

// Table returns the routing table of the VNI's VRF.
func (v VNI) Table() Table { return Table(v) }

// VRF returns the name of the VNI's VRF.
func (v VNI) VRF() Device { return v.device("vrf") }

// Bridge returns the name of the Linux bridge that joins the VXLAN device to the VRF.
func (v VNI) Bridge() Device { return v.device("br") }

// VXLAN returns the name of the VNI's tunnel device.
func (v VNI) VXLAN() Device { return v.device("vxlan") }

// Dummy returns the name of the device whose addresses are announced in the VNI.
func (v VNI) Dummy() Device { return v.device("lo") }

// VPNPrefix is a prefix together with the VNI in whose address space it lies, since tenants in
// different VNIs may use the same prefix. VNI zero stands for the host's own address space.
type VPNPrefix struct {
	VNI    VNI
	Prefix netip.Prefix
}

const vniSeparator = " in VNI "

func (p VPNPrefix) String() string {
	if p.VNI == 0 {
		return p.Prefix.String()
	}
	return p.Prefix.String() + vniSeparator + p.VNI.String()
}

// Compare orders by VNI and then by prefix.
func (p VPNPrefix) Compare(o VPNPrefix) int {
	return cmp.Or(cmp.Compare(p.VNI, o.VNI), p.Prefix.Compare(o.Prefix))
}

// MarshalText implements encoding.TextMarshaler.
func (p VPNPrefix) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *VPNPrefix) UnmarshalText(text []byte) (err error) {
	prefix, vni, inVNI := strings.Cut(string(text), vniSeparator)
	*p = VPNPrefix{}
	p.Prefix, err = netip.ParsePrefix(prefix)
	if err == nil && inVNI {
		p.VNI, err = ParseVNI(vni)
	}
	return err
}
