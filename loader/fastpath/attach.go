package fastpath

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/florianl/go-tc"
	"github.com/florianl/go-tc/core"
	"golang.org/x/sys/unix"
)

// Priority is the priority of the fast path's tc ingress filter. The number is high so that
// an operator's filters run first, as they also do before the kernel forwards.
const Priority = 65000

// Together with [Priority], these let every later release recognise the filter, so they must
// not change.
const (
	filterHandle = 0xb69
	filterName   = "ovn-bgp-agent"
)

// ingressParent is the parent of ingress filters, on a clsact qdisc or an ingress qdisc.
var ingressParent = core.BuildHandle(tc.HandleRoot, tc.HandleMinIngress)

// Hook selects one of the two programs.
type Hook uint8

// The hooks. Both are on a device's ingress.
const (
	BridgeHook Hook = iota // For a provider bridge.
	UplinkHook             // For an uplink.
)

func (p *Programs) program(hook Hook) *ebpf.Program {
	if hook == BridgeHook {
		return p.objects.OvnBgpBridge
	}
	return p.objects.OvnBgpUplink
}

// Attach puts a program on a device, and atomically replaces one that an earlier agent left
// there. Repeating the call changes nothing.
func (p *Programs) Attach(ifindex int, hook Hook) error {
	filters, err := listFilters(ifindex)
	if err != nil {
		return err
	}
	for _, f := range filters {
		if f.ours() && f.program == p.ids[hook] {
			return nil
		}
		if !f.ours() && f.priority == Priority {
			return fmt.Errorf("another ingress filter has priority %d", Priority)
		}
	}

	conn, err := tc.Open(&tc.Config{})
	if err != nil {
		return fmt.Errorf("open a tc socket: %w", err)
	}
	defer conn.Close()

	err = conn.Qdisc().Add(clsactQdisc(ifindex))
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add the clsact qdisc: %w", err)
	}

	const skipHardware = 1 // TCA_CLS_FLAGS_SKIP_HW
	request := ourFilter(ifindex)
	request.BPF = &tc.Bpf{
		FD:       new(uint32(p.program(hook).FD())),
		Name:     new(filterName),
		Flags:    new(uint32(tc.BpfActDirect)),
		FlagsGen: new(uint32(skipHardware)),
	}
	if err := conn.Filter().Replace(request); err != nil {
		return fmt.Errorf("add the ingress filter: %w", err)
	}
	return nil
}

// Detach removes the fast path's filter from a device, whichever agent put it there, and
// reports whether there was one. It leaves the qdisc, which others may use. A missing device
// is no error.
func Detach(ifindex int) (removed bool, err error) {
	filters, err := listFilters(ifindex)
	if err != nil {
		return false, err
	}
	if !slices.ContainsFunc(filters, filter.ours) {
		return false, nil
	}

	conn, err := tc.Open(&tc.Config{})
	if err != nil {
		return false, fmt.Errorf("open a tc socket: %w", err)
	}
	defer conn.Close()

	err = conn.Filter().Delete(ourFilter(ifindex))
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV) {
		return false, nil // The filter or its device has gone since the listing.
	}
	if err != nil {
		return false, fmt.Errorf("delete the ingress filter: %w", err)
	}
	return true, nil
}

func clsactQdisc(ifindex int) *tc.Object {
	return &tc.Object{
		Msg: tc.Msg{
			Ifindex: uint32(ifindex),
			Handle:  core.BuildHandle(tc.HandleRoot, 0),
			Parent:  tc.HandleIngress,
		},
		Attribute: tc.Attribute{Kind: "clsact"},
	}
}

// ourFilter identifies the fast path's filter on a device. It names no program.
func ourFilter(ifindex int) *tc.Object {
	return &tc.Object{
		Msg: tc.Msg{
			Ifindex: uint32(ifindex),
			Handle:  filterHandle,
			Parent:  ingressParent,
			Info:    core.FilterInfo(Priority, unix.ETH_P_ALL),
		},
		Attribute: tc.Attribute{Kind: "bpf"},
	}
}
