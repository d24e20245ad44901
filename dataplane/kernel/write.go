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

// write makes one change and records it in the snapshot.
func (k *Kernel) write(step Step) error {
	if err := k.have.checkConfined(step); err != nil {
		return err
	}
	switch o := step.Object.(type) {
	case state.Link:
		// The kernel adds and flushes other objects as a link changes.
		k.stale = true
		if step.replace {
			if err := k.removeForReplacement(o); err != nil {
				return err
			}
			if step.Op = state.Add; o.VNI == 0 {
				o.MAC = state.MAC{} // A VLAN device inherits its parent's, and then follows it by itself.
			}
		}
		if o.VNI != 0 && step.Op != state.Remove {
			return k.writeOverlayLink(step, o)
		}
		return k.writeLink(step.Op, o)
	case tableName:
		err := k.files.add(o)
		k.have.tables = k.files.read()
		return err
	case state.Sysctl:
		return record(k.have.sysctls, step.Op, o, setSysctl(o, step.Op != state.Remove))
	case state.Address:
		return k.writeAddress(step.Op, o)
	case state.Proxy:
		return record(k.have.proxies, step.Op, o, k.writeProxy(step.Op, o))
	case state.Route:
		return k.writeRoute(step.Op, plainRoute(o))
	case route:
		return k.writeRoute(step.Op, o)
	case state.Neighbour:
		return k.writeNeighbour(step.Op, o)
	case dynamicNeighbour:
		return k.writeDynamicNeighbour(o)
	case state.Rule:
		return k.writeRule(step.Op, o)
	}
	return fmt.Errorf("cannot write a %T", step.Object)
}

func record[T comparable](objects set[T], op state.Op, object T, err error) error {
	switch {
	case err != nil:
		return err
	case op == state.Remove:
		delete(objects, object)
	default:
		objects[object] = true
	}
	return nil
}

// unlessGone makes it a success to remove what is not there.
func unlessGone(err error) error {
	for _, gone := range []error{unix.ENOENT, unix.ESRCH, unix.ENODEV, unix.EADDRNOTAVAIL} {
		if errors.Is(err, gone) {
			return nil
		}
	}
	return err
}

func (k *Kernel) device(name state.Device) (netlink.Link, error) {
	l, ok := k.have.links[name]
	if !ok {
		return nil, fmt.Errorf("device %s does not exist", name)
	}
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: l.index, Name: string(name)}}, nil
}

func (k *Kernel) writeLink(op state.Op, l state.Link) error {
	if op == state.Add {
		if err := k.createLink(l); err != nil {
			return err
		}
	}
	device, err := k.device(l.Name)
	if err != nil {
		return err
	}
	if op == state.Remove {
		return unlessGone(k.netlink.LinkDel(device))
	}
	if err := k.fitLink(device, l); err != nil {
		return err
	}
	// Enslave first: zebra can miss an address that is added meanwhile.
	if l.Master != "" && k.have.links[l.Name].Master != l.Master {
		master, err := k.device(l.Master)
		if err != nil {
			return err
		}
		if err := k.netlink.LinkSetMaster(device, master); err != nil {
			return fmt.Errorf("enslave to %s: %w", l.Master, err)
		}
	}
	return k.netlink.LinkSetUp(device)
}

// removeForReplacement notes that the device's slaves are free afterwards.
func (k *Kernel) removeForReplacement(l state.Link) error {
	for name, slave := range k.have.links {
		if slave.Master == l.Name {
			slave.Master = ""
			k.have.links[name] = slave
		}
	}
	return k.writeLink(state.Remove, l)
}

// fitLink sets the MTU and the MAC.
func (k *Kernel) fitLink(device netlink.Link, l state.Link) error {
	got := k.have.links[l.Name]
	if l.MTU != 0 && got.MTU != l.MTU {
		if err := k.netlink.LinkSetMTU(device, l.MTU); err != nil {
			return fmt.Errorf("set the MTU to %d: %w", l.MTU, err)
		}
	}
	if l.MAC.IsZero() || got.mac == l.MAC {
		return nil
	}
	return k.netlink.LinkSetHardwareAddr(device, l.MAC[:])
}

func (k *Kernel) createLink(l state.Link) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = string(l.Name)
	var device netlink.Link
	switch l.Kind {
	case state.KindVRF:
		device = &netlink.Vrf{LinkAttrs: attrs, Table: uint32(l.Table)}
	case state.KindDummy:
		device = &netlink.Dummy{LinkAttrs: attrs}
	case state.KindVLAN:
		parent, err := k.device(l.Parent)
		if err != nil {
			return err
		}
		attrs.ParentIndex = parent.Attrs().Index
		vlan := &netlink.Vlan{LinkAttrs: attrs, VlanId: int(l.VLAN)}
		if device = vlan; l.QinQ {
			vlan.VlanProtocol = netlink.VLAN_PROTOCOL_8021AD
		}
	default:
		var err error
		if device, err = overlayDevice(attrs, l); err != nil {
			return err
		}
	}
	if err := k.netlink.LinkAdd(device); errors.Is(err, unix.EOPNOTSUPP) {
		return fmt.Errorf("this kernel has no %s devices: %w", l.Kind, err)
	} else if err != nil {
		return err
	}
	k.have.links[l.Name] = link{Link: state.Link{Name: l.Name}, index: device.Attrs().Index}
	// The kernel ignores an alias in the request that creates the device.
	if l.VNI != 0 {
		return k.netlink.LinkSetAlias(device, overlayAlias)
	}
	return k.netlink.LinkSetAlias(device, alias)
}

func (k *Kernel) writeAddress(op state.Op, a state.Address) error {
	device, err := k.device(a.Device)
	if err != nil {
		return err
	}
	addr := &netlink.Addr{IPNet: ipNet(a.Prefix)}
	if op == state.Remove {
		// With its last IPv4 address, a device silently loses its routes.
		k.stale = k.stale || a.Prefix.Addr().Is4() && !k.have.hasOtherIPv4(a)
		err := unlessGone(k.netlink.AddrDel(device, addr))
		if err == nil {
			k.have.addresses.remove(a)
		}
		return err
	}
	if a.Prefix.Addr().Is6() {
		addr.Flags = unix.IFA_F_NODAD // Every chassis has the same ARP and NDP addresses.
	}
	if err := k.netlink.AddrReplace(device, addr); err != nil {
		return err
	}
	k.have.addresses.put(a, struct{}{})
	return k.removeConnected(a)
}

func (s *snapshot) hasOtherIPv4(a state.Address) bool {
	for other := range s.addresses.all() {
		if other != a && other.Device == a.Device && other.Prefix.Addr().Is4() {
			return true
		}
	}
	return false
}

func (k *Kernel) writeRoute(op state.Op, r route) error {
	// Naming the protocol keeps a delete from taking someone else's route.
	msg := &netlink.Route{
		Table:    int(r.Table),
		Dst:      ipNet(r.To),
		Gw:       r.Via.AsSlice(),
		Protocol: netlink.RouteProtocol(r.protocol),
		Type:     r.kind,
		Priority: r.metric,
	}
	if r.Device != "" && r.kind == unix.RTN_UNICAST {
		device, err := k.device(r.Device)
		if err != nil {
			return err
		}
		msg.LinkIndex = device.Attrs().Index
	}
	if op == state.Remove {
		msg.Scope = netlink.SCOPE_NOWHERE
		err := unlessGone(k.netlink.RouteDel(msg))
		if err == nil {
			k.have.routes.remove(r.key())
		}
		return err
	}
	if r.To.Addr().Is4() && !r.Via.IsValid() && !r.Unreachable {
		msg.Scope = netlink.SCOPE_LINK
	}
	put := k.netlink.RouteAdd
	if op == state.Update {
		put = k.netlink.RouteReplace
	}
	if err := put(msg); err != nil {
		return err
	}
	k.have.routes.put(r.key(), r)
	return nil
}

func (k *Kernel) neighbour(name state.Device, ip netip.Addr) (*netlink.Neigh, error) {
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
	msg, err := k.neighbour(n.Device, n.IP)
	if err != nil {
		return err
	}
	key := neighbourKey{n.Device, n.IP}
	if op == state.Remove {
		if err = unlessGone(k.netlink.NeighDel(msg)); err == nil {
			k.have.neighbours.remove(key)
		}
		return err
	}
	msg.HardwareAddr = n.MAC[:]
	if err = k.netlink.NeighSet(msg); err == nil {
		k.have.neighbours.put(key, n.MAC)
	}
	return err
}

func (k *Kernel) writeDynamicNeighbour(n dynamicNeighbour) error {
	msg, err := k.neighbour(n.Device, n.IP)
	if err != nil {
		return err
	}
	msg.State, msg.HardwareAddr = netlink.NUD_STALE, n.MAC[:]
	return k.netlink.NeighSet(msg)
}

func (k *Kernel) writeProxy(op state.Op, p state.Proxy) error {
	msg, err := k.neighbour(p.Device, p.IP)
	if err != nil {
		return err
	}
	msg.Flags = netlink.NTF_PROXY
	if op == state.Remove {
		return unlessGone(k.netlink.NeighDel(msg))
	}
	return k.netlink.NeighSet(msg)
}

func (k *Kernel) writeRule(op state.Op, r state.Rule) error {
	msg := netlink.NewRule()
	msg.Family = families[state.FamilyOf(r.To.Addr())]
	msg.Priority, msg.Table = state.RulePriority, int(r.Table)
	if r.To.Bits() == 0 {
		msg.SuppressPrefixlen = 0
	} else {
		msg.Dst = ipNet(r.To)
	}
	if op != state.Remove {
		err := k.netlink.RuleAdd(msg)
		if err == nil {
			k.have.rules.put(r, k.have.rules.get(r)+1)
		}
		return err
	}
	if err := unlessGone(k.netlink.RuleDel(msg)); err != nil {
		return err
	}
	if twins := k.have.rules.get(r) - 1; twins > 0 {
		k.have.rules.put(r, twins)
	} else {
		k.have.rules.remove(r)
	}
	return nil
}

// ipNet keeps the host bits.
func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}
