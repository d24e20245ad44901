package fastpath

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/florianl/go-tc"
	"github.com/florianl/go-tc/core"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Priority is that of our ingress filter. It is late, so that an operator's
// filters run first, as they do before the kernel forwards.
const Priority = 65000

// With [Priority], these identify our filter to every later release.
const (
	filterHandle = 0xb69
	filterName   = "ovn-bgp-agent"
)

// Hook selects one of the two programs.
type Hook uint8

// The hooks. Both are on a device's ingress.
const (
	BridgeHook Hook = iota
	UplinkHook
)

func (p *Programs) program(hook Hook) *ebpf.Program {
	if hook == BridgeHook {
		return p.objects.OvnBgpBridge
	}
	return p.objects.OvnBgpUplink
}

// Attach puts a program on a device, and atomically replaces one that another
// process of ours left there. Repeating it changes nothing.
func (p *Programs) Attach(ifindex int, hook Hook) error {
	filters, err := listFilters(ifindex)
	if err != nil {
		return err
	}
	for _, f := range filters {
		switch {
		case f.ours() && f.program == p.ids[hook]:
			return nil
		case !f.ours() && f.priority == Priority:
			return fmt.Errorf("another ingress filter has priority %d", Priority)
		}
	}

	conn, err := tc.Open(&tc.Config{})
	if err != nil {
		return fmt.Errorf("open a tc socket: %w", err)
	}
	defer conn.Close()
	err = conn.Qdisc().Add(&tc.Object{
		Msg:       tc.Msg{Ifindex: uint32(ifindex), Handle: core.BuildHandle(tc.HandleRoot, 0), Parent: tc.HandleIngress},
		Attribute: tc.Attribute{Kind: "clsact"},
	})
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add the clsact qdisc: %w", err)
	}
	const skipHardware = 1 // TCA_CLS_FLAGS_SKIP_HW
	filter := ourFilter(ifindex)
	filter.BPF = &tc.Bpf{
		FD:       new(uint32(p.program(hook).FD())),
		Name:     new(filterName),
		Flags:    new(uint32(tc.BpfActDirect)),
		FlagsGen: new(uint32(skipHardware)),
	}
	if err := conn.Filter().Replace(filter); err != nil {
		return fmt.Errorf("add the ingress filter: %w", err)
	}
	return nil
}

// Detach removes our filter from a device, whichever process put it there, and
// reports whether there was one. It leaves the qdisc, which others may use. A
// missing device is no error.
func Detach(ifindex int) (removed bool, err error) {
	filters, err := listFilters(ifindex)
	if err != nil || !slices.ContainsFunc(filters, filter.ours) {
		return false, err
	}
	conn, err := tc.Open(&tc.Config{})
	if err != nil {
		return false, fmt.Errorf("open a tc socket: %w", err)
	}
	defer conn.Close()
	err = conn.Filter().Delete(ourFilter(ifindex))
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENODEV) {
		return false, fmt.Errorf("delete the ingress filter: %w", err)
	}
	return err == nil, nil
}

// OtherFilters returns the priorities, in order, of the ingress filters on a
// device that are not ours.
func OtherFilters(ifindex int) ([]uint16, error) {
	filters, err := listFilters(ifindex)
	var priorities []uint16
	for _, f := range filters {
		if !f.ours() {
			priorities = append(priorities, f.priority)
		}
	}
	slices.Sort(priorities)
	return slices.Compact(priorities), err
}

var ingressParent = core.BuildHandle(tc.HandleRoot, tc.HandleMinIngress)

func ourFilter(ifindex int) *tc.Object {
	return &tc.Object{
		Msg: tc.Msg{
			Ifindex: uint32(ifindex), Handle: filterHandle, Parent: ingressParent,
			Info: core.FilterInfo(Priority, unix.ETH_P_ALL),
		},
		Attribute: tc.Attribute{Kind: "bpf"},
	}
}

// filter is an ingress filter in chain 0, where classification starts.
type filter struct {
	priority uint16
	handle   uint32
	name     string // This and program are set for kind "bpf" only.
	program  ebpf.ProgramID
}

func (f filter) ours() bool {
	return f.priority == Priority && f.handle == filterHandle && f.name == filterName
}

// The layout of struct tcmsg, and the attributes that we read.
const (
	tcmsgSize, tcmsgIfindex, tcmsgHandle, tcmsgParent, tcmsgInfo = 20, 4, 8, 12, 16

	attrKind, attrOptions, attrChain = 1, 2, 11
	attrBPFName, attrBPFID           = 7, 11
)

// listFilters does its own decoding because go-tc fails a whole listing over
// one attribute that it does not know, in anybody's filter.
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
		f, chain, err := decodeFilter(reply.Data)
		if err != nil {
			return nil, fmt.Errorf("decode an ingress filter: %w", err)
		}
		// Each priority is also listed by itself, without a handle.
		if chain == 0 && f.handle != 0 {
			filters = append(filters, f)
		}
	}
	return filters, nil
}

func decodeFilter(data []byte) (f filter, chain uint32, err error) {
	if len(data) < tcmsgSize {
		return f, 0, errors.New("short message")
	}
	f.handle = binary.NativeEndian.Uint32(data[tcmsgHandle:])
	f.priority = uint16(binary.NativeEndian.Uint32(data[tcmsgInfo:]) >> 16)
	attrs, err := netlink.NewAttributeDecoder(data[tcmsgSize:])
	if err != nil {
		return f, 0, err
	}
	var kind string
	for attrs.Next() {
		switch t := attrs.Type(); {
		case t == attrKind:
			kind = attrs.String()
		case t == attrChain:
			chain = attrs.Uint32()
		case t == attrOptions && kind == "bpf":
			attrs.Nested(func(options *netlink.AttributeDecoder) error {
				for options.Next() {
					switch options.Type() {
					case attrBPFName:
						f.name = options.String()
					case attrBPFID:
						f.program = ebpf.ProgramID(options.Uint32())
					}
				}
				return nil
			})
		}
	}
	return f, chain, attrs.Err()
}
