package kernel

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// write carries out one step, and updates the snapshot to match. The watcher therefore does not take
// the step's event for drift, and the next plan needs no new reading of the kernel.
func (k *Kernel) write(step Step) error {
	err := k.have.checkInVRF(step)
	if err != nil {
		return err
	}
	switch object := step.Object.(type) {
	case state.Link:
		return k.writeLink(step, object)
	case tableName:
		return k.writeTableName(object)
	case state.Sysctl:
		return k.writeSysctl(step.Op, object)
	case state.Address:
		return k.writeAddress(step.Op, object)
	case state.Route:
		return k.writeRoute(step.Op, asWritten(object))
	case route:
		return k.writeRoute(step.Op, object)
	case state.Neighbour:
		return k.writeNeighbour(step.Op, object)
	case dynamicNeighbour:
		return k.writeDynamicNeighbour(object)
	case state.Proxy:
		return k.writeProxy(step.Op, object)
	case state.Rule:
		return k.writeRule(step.Op, object)
	case oldBridgeRule:
		return k.removeOldBridgeRule(object)
	}
	return fmt.Errorf("cannot write a %T", step.Object)
}

// ignoreGone returns nil for an error which only says that the object to remove does not exist.
func ignoreGone(err error) error {
	for _, gone := range []error{unix.ENOENT, unix.ESRCH, unix.ENODEV, unix.EADDRNOTAVAIL} {
		if errors.Is(err, gone) {
			return nil
		}
	}
	return err
}

func (k *Kernel) writeTableName(entry tableName) error {
	err := k.files.add(entry)
	k.have.tables = k.files.read()
	return err
}

func (k *Kernel) writeSysctl(op state.Op, sysctl state.Sysctl) error {
	on := op != state.Remove
	err := setSysctl(sysctl, on)
	if err != nil {
		return err
	}
	if on {
		k.have.sysctls[sysctl] = true
	} else {
		delete(k.have.sysctls, sysctl)
	}
	return nil
}

func (k *Kernel) writeAddress(op state.Op, a state.Address) error {
	device, err := k.device(a.Device)
	if err != nil {
		return err
	}
	msg := &netlink.Addr{IPNet: ipNet(a.Prefix)}

	if op == state.Remove {
		// When a device loses its last IPv4 address, the kernel flushes its routes without an event.
		if !k.stale && k.have.isLastIPv4Address(a) {
			k.stale = true
		}
		err = ignoreGone(k.netlink.AddrDel(device, msg))
		if err == nil {
			k.have.addresses.remove(a)
		}
		return err
	}

	if a.Prefix.Addr().Is6() {
		// Duplicate address detection would fail, since every chassis has the same NDP addresses.
		msg.Flags = unix.IFA_F_NODAD
	}
	err = k.netlink.AddrReplace(device, msg)
	if err != nil {
		return err
	}
	k.have.addresses.put(a, struct{}{})
	return k.deleteConnectedRoutesOf(a)
}

// isLastIPv4Address reports whether a is an IPv4 address, and its device has no other.
func (s *snapshot) isLastIPv4Address(a state.Address) bool {
	if !a.Prefix.Addr().Is4() {
		return false
	}
	for other := range s.addresses.all() {
		if other != a && other.Device == a.Device && other.Prefix.Addr().Is4() {
			return false
		}
	}
	return true
}

func (k *Kernel) writeRoute(op state.Op, r route) error {
	msg := &netlink.Route{
		Table:    int(r.Table),
		Dst:      ipNet(r.To),
		Gw:       r.Via.AsSlice(),
		Type:     r.kind,
		Priority: r.metric,
		// The protocol also keeps a deletion from matching someone else's route.
		Protocol: netlink.RouteProtocol(r.protocol),
	}
	if r.Device != "" && r.kind == unix.RTN_UNICAST {
		device, err := k.device(r.Device)
		if err != nil {
			return err
		}
		msg.LinkIndex = device.Attrs().Index
	}

	if op == state.Remove {
		msg.Scope = netlink.SCOPE_NOWHERE // In a deletion, this matches a route of any scope.
		err := ignoreGone(k.netlink.RouteDel(msg))
		if err == nil {
			k.have.routes.remove(r.key())
		}
		return err
	}

	isOnLink := !r.Via.IsValid() && !r.Unreachable
	if isOnLink && r.To.Addr().Is4() {
		msg.Scope = netlink.SCOPE_LINK
	}
	// Unlike a replacement, an addition fails if someone else has just added a route in this place.
	send := k.netlink.RouteAdd
	if op == state.Update {
		send = k.netlink.RouteReplace
	}
	err := send(msg)
	if err == nil {
		k.have.routes.put(r.key(), r)
	}
	return err
}

// neighbourMessage returns the request for a permanent neighbour entry, without its MAC.
func (k *Kernel) neighbourMessage(name state.Device, ip netip.Addr) (*netlink.Neigh, error) {
	device, err := k.device(name)
	if err != nil {
		return nil, err
	}
	return &netlink.Neigh{
		LinkIndex: device.Attrs().Index,
		Family:    families[state.FamilyOf(ip)],
		IP:        ip.AsSlice(),
		State:     netlink.NUD_PERMANENT,
	}, nil
}

func (k *Kernel) writeNeighbour(op state.Op, n state.Neighbour) error {
	msg, err := k.neighbourMessage(n.Device, n.IP)
	if err != nil {
		return err
	}
	key := neighbourKey{n.Device, n.IP}

	if op == state.Remove {
		err = ignoreGone(k.netlink.NeighDel(msg))
		if err == nil {
			k.have.neighbours.remove(key)
		}
		return err
	}

	msg.HardwareAddr = n.MAC[:]
	err = k.netlink.NeighSet(msg)
	if err == nil {
		k.have.neighbours.put(key, n.MAC)
	}
	return err
}

func (k *Kernel) writeDynamicNeighbour(n dynamicNeighbour) error {
	msg, err := k.neighbourMessage(n.Device, n.IP)
	if err != nil {
		return err
	}
	msg.State = netlink.NUD_STALE
	msg.HardwareAddr = n.MAC[:]
	return k.netlink.NeighSet(msg)
}

func (k *Kernel) writeProxy(op state.Op, proxy state.Proxy) error {
	msg, err := k.neighbourMessage(proxy.Device, proxy.IP)
	if err != nil {
		return err
	}
	msg.Flags = netlink.NTF_PROXY

	if op == state.Remove {
		err = ignoreGone(k.netlink.NeighDel(msg))
		if err == nil {
			delete(k.have.proxies, proxy)
		}
		return err
	}

	err = k.netlink.NeighSet(msg)
	if err == nil {
		k.have.proxies[proxy] = true
	}
	return err
}

// ipNet converts a prefix for the netlink library, and keeps its host bits.
func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}
