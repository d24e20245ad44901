package kernel

import (
	"encoding/binary"
	"net/netip"

	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file makes the netlink requests for addresses, routes and neighbour entries. A pass may write
// thousands of those, so many go with each system call, which the netlink library cannot do.

// request is the write of one object.
type request struct {
	nlsock.Message
	// succeeded updates the snapshot, and does whatever else must follow the write.
	succeeded func() error
}

// requestFor returns nil for a step whose object is of another kind.
func (k *Kernel) requestFor(step Step) (*request, error) {
	switch object := step.Object.(type) {
	case state.Address:
		return k.addressRequest(step.Op, object)
	case state.Route:
		return k.routeRequest(step.Op, asWritten(object))
	case route:
		return k.routeRequest(step.Op, object)
	case state.Neighbour:
		return k.neighbourRequest(step.Op, object)
	case dynamicNeighbour:
		return k.dynamicNeighbourRequest(object)
	case state.Proxy:
		return k.proxyRequest(step.Op, object)
	}
	return nil, nil
}

// send carries out requests in their order, and returns the error of each. It is no error if an object
// to remove does not exist.
func (k *Kernel) send(requests []*request) []error {
	errs := make([]error, len(requests))
	build := func(i int, _ []byte) nlsock.Message { return requests[i].Message }
	sendErr := k.sender.Send(len(requests), build, func(i int, err error) { errs[i] = err })

	for i, r := range requests {
		if r.Flags&unix.NLM_F_CREATE == 0 {
			errs[i] = ignoreGone(errs[i])
		}
		if sendErr != nil {
			errs[i] = sendErr
		}
		if errs[i] == nil {
			errs[i] = r.succeeded()
		}
	}
	return errs
}

const createOrReplace = unix.NLM_F_CREATE | unix.NLM_F_REPLACE

func addressFamily(ip netip.Addr) byte {
	if ip.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func appendNumber(data []byte, kind uint16, n uint32) []byte {
	return nlsock.AppendAttr(data, kind, binary.NativeEndian.AppendUint32(nil, n))
}

// usualRequestSize saves growing the data of a request step by step.
const usualRequestSize = 80

func (k *Kernel) addressRequest(op state.Op, a state.Address) (*request, error) {
	index, err := k.indexOf(a.Device)
	if err != nil {
		return nil, err
	}
	ip := a.Prefix.Addr()
	var flags byte
	if ip.Is6() {
		// Duplicate address detection would fail, since every chassis has the same NDP addresses.
		flags = unix.IFA_F_NODAD
	}
	bits := byte(a.Prefix.Bits()) //nolint:gosec // It is at most 128.

	// The data begins with struct ifaddrmsg.
	data := append(make([]byte, 0, usualRequestSize), addressFamily(ip), bits, flags, unix.RT_SCOPE_UNIVERSE)
	data = binary.NativeEndian.AppendUint32(data, index)
	data = nlsock.AppendAttr(data, unix.IFA_LOCAL, ip.AsSlice())
	data = nlsock.AppendAttr(data, unix.IFA_ADDRESS, ip.AsSlice())
	hasBroadcast := ip.Is4() && bits < 31 // See RFC 3021.
	if hasBroadcast {
		data = nlsock.AppendAttr(data, unix.IFA_BROADCAST, netipx.PrefixLastIP(a.Prefix).AsSlice())
	}

	if op == state.Remove {
		return &request{nlsock.Message{Type: unix.RTM_DELADDR, Data: data}, func() error {
			// When a device loses its last IPv4 address, the kernel flushes its routes without an event.
			k.stale = k.stale || k.have.isLastIPv4Address(a)
			k.have.addresses.remove(a)
			return nil
		}}, nil
	}
	return &request{nlsock.Message{Type: unix.RTM_NEWADDR, Flags: createOrReplace, Data: data}, func() error {
		k.have.addresses.put(a, struct{}{})
		return k.deleteConnectedRoutesOf(a)
	}}, nil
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

//nolint:gosec // The kernel has given each number the width of its field.
func (k *Kernel) routeRequest(op state.Op, r route) (*request, error) {
	data := make([]byte, unix.SizeofRtMsg, usualRequestSize)
	data[nlsock.RtmFamily] = addressFamily(r.To.Addr())
	data[nlsock.RtmDstLen] = byte(r.To.Bits())
	data[nlsock.RtmType] = byte(r.kind)
	// The protocol also keeps a deletion from matching someone else's route.
	data[nlsock.RtmProtocol] = byte(r.protocol)
	data = appendNumber(data, unix.RTA_TABLE, uint32(r.Table))
	data = nlsock.AppendAttr(data, unix.RTA_DST, r.To.Addr().AsSlice())
	if r.metric != 0 {
		data = appendNumber(data, unix.RTA_PRIORITY, uint32(r.metric))
	}
	if r.Via.IsValid() {
		data = nlsock.AppendAttr(data, unix.RTA_GATEWAY, r.Via.AsSlice())
	}
	if r.Device != "" && r.kind == unix.RTN_UNICAST {
		index, err := k.indexOf(r.Device)
		if err != nil {
			return nil, err
		}
		data = appendNumber(data, unix.RTA_OIF, index)
	}

	if op == state.Remove {
		data[nlsock.RtmScope] = unix.RT_SCOPE_NOWHERE // In a deletion, this matches a route of any scope.
		return &request{nlsock.Message{Type: unix.RTM_DELROUTE, Data: data}, func() error {
			k.have.routes.remove(r.key())
			return nil
		}}, nil
	}

	isOnLink := !r.Via.IsValid() && !r.Unreachable
	if isOnLink && r.To.Addr().Is4() {
		data[nlsock.RtmScope] = unix.RT_SCOPE_LINK
	}
	// Unlike a replacement, an addition fails if someone else has just added a route in this place.
	var flags uint16 = unix.NLM_F_CREATE | unix.NLM_F_EXCL
	if op == state.Update {
		flags = createOrReplace
	}
	return &request{nlsock.Message{Type: unix.RTM_NEWROUTE, Flags: flags, Data: data}, func() error {
		k.have.routes.put(r.key(), r)
		return nil
	}}, nil
}

// neighbourMessage returns the message that writes or removes an entry. nud is its NUD_ state, and flags has
// its NTF_ flags.
func (k *Kernel) neighbourMessage(op state.Op, n state.Neighbour, nud uint16, flags byte) (nlsock.Message, error) {
	index, err := k.indexOf(n.Device)
	if err != nil {
		return nlsock.Message{}, err
	}
	// The data begins with struct ndmsg.
	data := append(make([]byte, 0, usualRequestSize), addressFamily(n.IP), 0, 0, 0)
	data = binary.NativeEndian.AppendUint32(data, index)
	data = binary.NativeEndian.AppendUint16(data, nud)
	data = append(data, flags, unix.RTN_UNSPEC)
	data = nlsock.AppendAttr(data, unix.NDA_DST, n.IP.AsSlice())

	if op == state.Remove {
		return nlsock.Message{Type: unix.RTM_DELNEIGH, Data: data}, nil
	}
	if flags&unix.NTF_PROXY == 0 {
		data = nlsock.AppendAttr(data, unix.NDA_LLADDR, n.MAC[:])
	}
	return nlsock.Message{Type: unix.RTM_NEWNEIGH, Flags: createOrReplace, Data: data}, nil
}

func (k *Kernel) neighbourRequest(op state.Op, n state.Neighbour) (*request, error) {
	message, err := k.neighbourMessage(op, n, unix.NUD_PERMANENT, 0)
	return &request{message, func() error {
		key := neighbourKey{n.Device, n.IP}
		if op == state.Remove {
			k.have.neighbours.remove(key)
		} else {
			k.have.neighbours.put(key, n.MAC)
		}
		return nil
	}}, err
}

func (k *Kernel) dynamicNeighbourRequest(n dynamicNeighbour) (*request, error) {
	message, err := k.neighbourMessage(state.Update, n.Neighbour, unix.NUD_STALE, 0)
	return &request{message, func() error { return nil }}, err
}

func (k *Kernel) proxyRequest(op state.Op, proxy state.Proxy) (*request, error) {
	entry := state.Neighbour{Device: proxy.Device, IP: proxy.IP}
	message, err := k.neighbourMessage(op, entry, unix.NUD_PERMANENT, unix.NTF_PROXY)
	return &request{message, func() error {
		if op == state.Remove {
			delete(k.have.proxies, proxy)
		} else {
			k.have.proxies[proxy] = true
		}
		return nil
	}}, err
}

// indexOf returns the ifindex of a device of the snapshot.
func (k *Kernel) indexOf(name state.Device) (uint32, error) {
	device, err := k.device(name)
	if err != nil {
		return 0, err
	}
	return uint32(device.Attrs().Index), nil //nolint:gosec // An index is positive.
}
