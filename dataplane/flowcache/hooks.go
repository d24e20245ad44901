package flowcache

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	bpflink "github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/loader/fastpath"
)

// This file finds the tc filters, qdiscs and tcx programs of a device that a cached packet would skip.
//
// A cached packet leaves its first end before the tc ingress filters, and passes all of its last end's egress.
// It skips the devices in between altogether.

// The size of the kernel's struct tcmsg, the offsets of its fields, and the attribute that names a kind.
const (
	tcmsgSize    = 20
	tcmsgIfindex = 4
	tcmsgHandle  = 8
	tcmsgParent  = 12
	tcmsgInfo    = 16 // The upper half is a filter's priority.
	tcAttrKind   = 1

	// egressParent is the parent of the egress filters of a clsact qdisc.
	egressParent = 0xffff_fff3
	// sharedBlock stands for the ifindex in an event about filters that several devices share.
	sharedBlock = 0xffff_ffff
)

// plainQueues are the qdiscs that pass each packet on at once while the device takes it, as a virtual one does.
var plainQueues = []string{"noqueue", "noop", "pfifo_fast", "fq_codel", "mq"}

type qdisc struct {
	kind   string
	handle uint32
}

func tcRequest(ifindex int, parent uint32) []byte {
	request := make([]byte, tcmsgSize)
	binary.NativeEndian.PutUint32(request[tcmsgIfindex:], uint32(ifindex))
	binary.NativeEndian.PutUint32(request[tcmsgParent:], parent)
	return request
}

// listQdiscs returns the qdiscs of all devices by ifindex.
func listQdiscs() (map[int][]qdisc, error) {
	qdiscs := map[int][]qdisc{}
	err := nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETQDISC, tcRequest(0, 0), func(data nlsock.Bytes) {
		ifindex := nlsock.Ifindex(data)
		kind := data.From(tcmsgSize).Attr(tcAttrKind).String()
		qdiscs[ifindex] = append(qdiscs[ifindex], qdisc{kind: kind, handle: data.Uint32At(tcmsgHandle)})
	})
	return qdiscs, err
}

// skipsEgress reports whether cached packets skip the egress of a device with this use.
func (u use) skipsEgress() bool { return u != useTap && u != useUplink }

// findSkippedTC names a filter or a qdisc that cached packets would skip, or returns "". The device's qdiscs are
// needed only if those packets skip its egress.
func findSkippedTC(ifindex int, u use, qdiscs []qdisc) (string, error) {
	if u != useStacked {
		priorities, err := fastpath.OtherFilters(ifindex)
		if err != nil {
			return "", err
		}
		if len(priorities) > 0 {
			return fmt.Sprintf("a tc ingress filter or policer, with priority %d", priorities[0]), nil
		}
	}
	if !u.skipsEgress() {
		return "", nil
	}

	var parents []uint32
	for _, q := range qdiscs {
		switch {
		case q.kind == "ingress":
		case q.kind == "clsact":
			parents = append(parents, egressParent)
		case !slices.Contains(plainQueues, q.kind):
			return "the qdisc " + q.kind, nil
		case q.handle != 0: // A default qdisc has no handle, and so can have no filters.
			parents = append(parents, q.handle)
		}
	}
	return findEgressFilter(ifindex, parents)
}

func findEgressFilter(ifindex int, parents []uint32) (found string, err error) {
	describe := func(data nlsock.Bytes) {
		// The kernel also sends a message without a handle for each priority in use.
		if found == "" && data.Uint32At(tcmsgHandle) != 0 {
			found = fmt.Sprintf("a tc egress filter, with priority %d", data.Uint32At(tcmsgInfo)>>16)
		}
	}
	for _, parent := range parents {
		request := tcRequest(ifindex, parent)
		err = errors.Join(err, nlsock.Dump(unix.NETLINK_ROUTE, unix.RTM_GETTFILTER, request, describe))
	}
	return found, err
}

// findSkippedTCX names a tcx program that cached packets would skip on a device other than a tap or an uplink,
// or returns "".
func findSkippedTCX(ifindex int, u use) (string, error) {
	egress, err := countTCX(ifindex, ebpf.AttachTCXEgress)
	if egress > 0 {
		return "a tcx egress program", nil
	}
	if err != nil || u == useStacked {
		return "", err
	}

	ingress, err := countTCX(ifindex, ebpf.AttachTCXIngress)
	if u == useTunnel {
		ingress-- // That is the cache's own.
	}
	if ingress > 0 {
		return "a tcx ingress program", nil
	}
	return "", err
}

func countTCX(ifindex int, hook ebpf.AttachType) (int, error) {
	found, err := bpflink.QueryPrograms(bpflink.QueryOptions{Target: ifindex, Attach: hook})
	if errors.Is(err, unix.ENODEV) {
		return 0, nil // The device's event is on its way.
	}
	if err != nil {
		return 0, err
	}
	return len(found.Programs), nil
}
