package fastpath

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// The size of the kernel's struct tcmsg, and the offsets of its fields.
const (
	tcmsgSize    = 20
	tcmsgIfindex = 4
	tcmsgHandle  = 8
	tcmsgParent  = 12
	tcmsgInfo    = 16 // The upper half is the filter's priority.
)

// The netlink attributes of a filter.
const (
	attrKind    = 1  // TCA_KIND
	attrOptions = 2  // TCA_OPTIONS
	attrChain   = 11 // TCA_CHAIN

	// These are nested in the options of a filter of the kind "bpf".
	attrBPFName = 7  // TCA_BPF_NAME
	attrBPFID   = 11 // TCA_BPF_ID
)

// filter is a tc ingress filter.
type filter struct {
	chain    uint32
	priority uint16
	handle   uint32

	// These are set only for a filter of the kind "bpf".
	name    string
	program ebpf.ProgramID
}

// ours reports whether the filter is the fast path's, of this agent or an earlier one.
func (f filter) ours() bool {
	return f.priority == Priority && f.handle == filterHandle && f.name == filterName
}

// OtherFilters returns the priorities, in ascending order, of a device's tc ingress filters
// other than the fast path's.
func OtherFilters(ifindex int) ([]uint16, error) {
	filters, err := listFilters(ifindex)
	if err != nil {
		return nil, err
	}

	var priorities []uint16
	for _, f := range filters {
		if !f.ours() {
			priorities = append(priorities, f.priority)
		}
	}
	slices.Sort(priorities)
	return slices.Compact(priorities), nil
}

// listFilters returns a device's ingress filters in chain 0, where classification starts.
//
// It decodes the replies itself, because go-tc fails a whole listing over one attribute that
// it does not know, even in somebody else's filter.
func listFilters(ifindex int) ([]filter, error) {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return nil, fmt.Errorf("open a tc socket: %w", err)
	}
	defer conn.Close()

	request := make([]byte, tcmsgSize)
	binary.NativeEndian.PutUint32(request[tcmsgIfindex:], uint32(ifindex))
	binary.NativeEndian.PutUint32(request[tcmsgParent:], ingressParent)
	replies, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.RTM_GETTFILTER, Flags: netlink.Request | netlink.Dump},
		Data:   request,
	})
	if err != nil {
		return nil, fmt.Errorf("list the ingress filters: %w", err)
	}

	var filters []filter
	for _, reply := range replies {
		f, err := decodeFilter(reply.Data)
		if err != nil {
			return nil, fmt.Errorf("decode an ingress filter: %w", err)
		}
		// The kernel also sends a message without a handle for each priority in use.
		if f.chain == 0 && f.handle != 0 {
			filters = append(filters, f)
		}
	}
	return filters, nil
}

func decodeFilter(data []byte) (filter, error) {
	if len(data) < tcmsgSize {
		return filter{}, errors.New("short message")
	}
	f := filter{
		handle:   binary.NativeEndian.Uint32(data[tcmsgHandle:]),
		priority: uint16(binary.NativeEndian.Uint32(data[tcmsgInfo:]) >> 16),
	}

	attrs, err := netlink.NewAttributeDecoder(data[tcmsgSize:])
	if err != nil {
		return filter{}, err
	}
	var kind string
	for attrs.Next() {
		switch attrs.Type() {
		case attrKind:
			kind = attrs.String()
		case attrChain:
			f.chain = attrs.Uint32()
		case attrOptions:
			if kind == "bpf" {
				attrs.Nested(f.decodeBPFOptions)
			}
		}
	}
	return f, attrs.Err()
}

func (f *filter) decodeBPFOptions(options *netlink.AttributeDecoder) error {
	for options.Next() {
		switch options.Type() {
		case attrBPFName:
			f.name = options.String()
		case attrBPFID:
			f.program = ebpf.ProgramID(options.Uint32())
		}
	}
	return nil
}
