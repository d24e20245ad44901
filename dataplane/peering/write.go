package peering

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file writes learned routes to the kernel.

// maxLoudRoutes is the most routes that are written at once with an event for each. Of a larger number, only
// the first route of each set of hops has its event, which tells the other parts of the dataplane of the hops.
const maxLoudRoutes = 64

// writer carries out the writes of one request.
type writer struct {
	batcher *nlsock.Batcher
	follow  follower
	quiet   bool
	// ifindexes has the devices that have been looked up. A device that does not exist has the index zero.
	ifindexes map[state.Device]int
	result    state.LearnedResult
}

func write(writes []state.LearnedWrite, follow follower) (state.LearnedResult, error) {
	batcher, err := nlsock.OpenBatcher()
	if err != nil {
		return state.LearnedResult{}, err
	}
	defer batcher.Close()

	prefixes := make([][]netip.Prefix, len(writes))
	total := 0
	for i := range writes {
		prefixes[i] = slices.Collect(writes[i].Routes.To.All)
		total += len(prefixes[i])
	}

	w := &writer{batcher: batcher, follow: follow, quiet: total > maxLoudRoutes, ifindexes: map[state.Device]int{}}
	for i, next := range writes {
		if err := w.write(next.Op, prefixes[i], next.Routes); err != nil {
			return w.result, fmt.Errorf("write learned routes: %w", err)
		}
	}
	return w.result, nil
}

// write gives each of the prefixes the hops and the source of via, or removes its route.
func (w *writer) write(op state.Op, prefixes []netip.Prefix, via state.LearnedRoutes) error {
	if len(prefixes) == 0 {
		return nil
	}
	for _, hop := range via.Hops {
		if w.ifindexOf(hop.Device) == 0 {
			w.refuse(hop, prefixes[0], unix.ENODEV)
			return nil
		}
		w.follow(w.ifindexOf(hop.Device), via.Source)
	}

	requests := make([]nlsock.Request, len(prefixes))
	for i, to := range prefixes {
		requests[i] = w.encode(op, to, via)
		requests[i].Quiet = w.quiet && i > 0 && to.Bits() > 0
	}
	var failedPrefix netip.Prefix
	var failure error
	w.result.Written += len(requests)
	err := w.batcher.Send(requests, func(index int, err error) {
		w.result.Written--
		alreadyGone := op == state.Remove && errors.Is(err, unix.ESRCH)
		if failure == nil && !alreadyGone {
			failedPrefix = prefixes[index]
			failure = err
		}
	})
	if err != nil || failure == nil {
		return err
	}

	blamed, err := w.blameHops(failedPrefix, via.Hops, failure)
	if !blamed && w.result.Fault == (state.Fault{}) {
		cause := fmt.Sprintf("%s: %v", op, failure)
		w.result.Fault = state.Fault{Object: state.DescribeLearned(failedPrefix), Cause: cause}
	}
	return err
}

// blameHops finds the hops because of which the kernel has refused a route, and reports whether there are any.
//
// It asks the kernel to add the route with each hop alone. The kernel checks the hop before it looks for
// an existing route, which therefore stays as it is.
func (w *writer) blameHops(to netip.Prefix, hops []state.Hop, failure error) (blamed bool, err error) {
	if !mayBeAboutHop(failure) {
		return false, nil
	}
	probes := make([]nlsock.Request, len(hops))
	for i := range hops {
		probes[i] = w.encode(state.Add, to, state.LearnedRoutes{Hops: hops[i : i+1]})
	}
	err = w.batcher.Send(probes, func(index int, err error) {
		if mayBeAboutHop(err) {
			w.refuse(hops[index], to, err)
			blamed = true
		}
	})
	return blamed, err
}

func mayBeAboutHop(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	return slices.Contains([]unix.Errno{
		unix.EINVAL, unix.ENETUNREACH, unix.EHOSTUNREACH, unix.ENETDOWN, unix.ENODEV,
		unix.EACCES, unix.EAFNOSUPPORT, unix.EOPNOTSUPP, // IPv6 is off on the device or on the host.
	}, errno)
}

func (w *writer) refuse(hop state.Hop, to netip.Prefix, cause error) {
	refused := state.RefusedHop{Hop: hop, Family: state.FamilyOf(to.Addr()), Cause: cause.Error()}
	w.result.Refused = append(w.result.Refused, refused)
}

func (w *writer) ifindexOf(device state.Device) int {
	index, known := w.ifindexes[device]
	if known {
		return index
	}
	if d, err := nlsock.DeviceByName(device); err == nil {
		index = d.Index
	}
	w.ifindexes[device] = index
	return index
}

func (w *writer) encode(op state.Op, to netip.Prefix, via state.LearnedRoutes) nlsock.Request {
	const usualSize = 128
	data := make([]byte, unix.SizeofRtMsg, usualSize)
	data[nlsock.RtmFamily] = addressFamily(to.Addr())
	data[nlsock.RtmDstLen] = byte(to.Bits()) //nolint:gosec // It is at most 128.
	data[nlsock.RtmTable] = unix.RT_TABLE_MAIN
	data[nlsock.RtmProtocol] = state.LearnedProtocol
	data = nlsock.AppendAttr(data, unix.RTA_DST, to.Addr().AsSlice())
	data = nlsock.AppendAttr(data, unix.RTA_PRIORITY, binary.NativeEndian.AppendUint32(nil, state.LearnedMetric))
	if op == state.Remove {
		data[nlsock.RtmScope] = unix.RT_SCOPE_NOWHERE // In a deletion, this matches a route of any scope.
		return nlsock.Request{Type: unix.RTM_DELROUTE, Data: data}
	}

	data[nlsock.RtmType] = unix.RTN_UNICAST
	if via.Source.IsValid() {
		data = nlsock.AppendAttr(data, unix.RTA_PREFSRC, via.Source.AsSlice())
	}
	data = nlsock.AppendAttr(data, unix.RTA_MULTIPATH, w.encodeHops(to, via.Hops))
	if op == state.Update {
		return nlsock.Request{Type: unix.RTM_NEWROUTE, Flags: unix.NLM_F_CREATE | unix.NLM_F_REPLACE, Data: data}
	}
	return nlsock.Request{Type: unix.RTM_NEWROUTE, Flags: unix.NLM_F_CREATE | unix.NLM_F_EXCL, Data: data}
}

// encodeHops returns a struct rtnexthop for each hop, followed by its gateway.
func (w *writer) encodeHops(to netip.Prefix, hops []state.Hop) (data []byte) {
	const ifindexOffset = 4
	for _, hop := range hops {
		start := len(data)
		data = append(data, make([]byte, unix.SizeofRtNexthop)...)
		if hop.Gateway.Is4() == to.Addr().Is4() {
			data = nlsock.AppendAttr(data, unix.RTA_GATEWAY, hop.Gateway.AsSlice())
		} else {
			// An IPv4 route with an IPv6 gateway, as from an unnumbered peer (RFC 8950).
			via := binary.NativeEndian.AppendUint16(nil, uint16(addressFamily(hop.Gateway)))
			data = nlsock.AppendAttr(data, unix.RTA_VIA, append(via, hop.Gateway.AsSlice()...))
		}
		binary.NativeEndian.PutUint16(data[start:], uint16(len(data)-start))
		binary.NativeEndian.PutUint32(data[start+ifindexOffset:], uint32(w.ifindexOf(hop.Device)))
	}
	return data
}

func addressFamily(addr netip.Addr) uint8 {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}
