package flowcache

import (
	"errors"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// This file attaches the programs to devices. The slow path is what a cached packet skips between a
// VM's tap and an uplink: OVS, conntrack and the host's routing.

// Attachment is the two programs on one device. They are detached when the process ends.
type Attachment struct {
	ingress, egress link.Link
}

// Attach puts the programs on a device, nearest to the slow path: last at the ingress and first
// at the egress. So other tcx programs still see every packet. The device's flows are cached only
// after [Programs.StartCaching].
func (p *Programs) Attach(ifindex int) (*Attachment, error) {
	egress, err := link.AttachTCX(link.TCXOptions{
		Interface: ifindex,
		Program:   p.objects.OvnBgpLeave,
		Attach:    ebpf.AttachTCXEgress,
		Anchor:    link.Head(),
	})
	if err != nil {
		return nil, err
	}

	ingress, err := link.AttachTCX(link.TCXOptions{
		Interface: ifindex,
		Program:   p.objects.OvnBgpEnter,
		Attach:    ebpf.AttachTCXIngress,
		Anchor:    link.Tail(),
	})
	if err != nil {
		egress.Close()
		return nil, err
	}
	return &Attachment{ingress: ingress, egress: egress}, nil
}

// Close detaches the programs.
func (a *Attachment) Close() {
	a.ingress.Close()
	a.egress.Close()
}

// IsInnermost reports whether the programs are still nearest to the slow path on a device.
// Cached packets would skip a tcx program that has since been attached in between.
func (p *Programs) IsInnermost(ifindex int) bool {
	ingress, err := listTCX(ifindex, ebpf.AttachTCXIngress)
	if err != nil || len(ingress) == 0 {
		return false
	}
	egress, err := listTCX(ifindex, ebpf.AttachTCXEgress)
	if err != nil || len(egress) == 0 {
		return false
	}
	return ingress[len(ingress)-1].ID == p.ingressID && egress[0].ID == p.egressID
}

// listTCX returns the tcx programs on one hook of a device, in the order in which they run.
func listTCX(ifindex int, hook ebpf.AttachType) ([]link.AttachedProgram, error) {
	result, err := link.QueryPrograms(link.QueryOptions{Target: ifindex, Attach: hook})
	if err != nil {
		return nil, err
	}
	return result.Programs, nil
}

// checkTCX returns an error if the kernel has no tcx. Any other obstacle shows when the programs
// are loaded.
func checkTCX() error {
	const loopback = 1 // Every network namespace has this ifindex.
	_, err := listTCX(loopback, ebpf.AttachTCXIngress)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, ebpf.ErrNotSupported) {
		return errors.New("the kernel lacks tcx, which came with Linux 6.6")
	}
	return nil
}
