package flowcache

import (
	"errors"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// This file attaches the programs to devices. The slow path is what a cached packet skips between
// its two ends: OVS, conntrack, Geneve and the host's routing.

// Attachment is the programs on one device. They are detached when the process ends.
type Attachment struct {
	links []link.Link
}

// Attach puts the programs on a device, nearest to the slow path: last at the ingress and first
// at the egress. So other tcx programs still see every packet. The Geneve device gets only the
// program for the ingress. The device's flows are cached only after [Programs.StartCaching].
func (p *Programs) Attach(ifindex int, role Role) (*Attachment, error) {
	hooks := []link.TCXOptions{
		{Program: p.objects.Programs[bpfProgOvnBgpLeave], Attach: ebpf.AttachTCXEgress, Anchor: link.Head()},
		{Program: p.objects.Programs[bpfProgOvnBgpEnter], Attach: ebpf.AttachTCXIngress, Anchor: link.Tail()},
	}
	if role == Tunnel {
		hooks = hooks[1:]
	}

	a := &Attachment{}
	for _, hook := range hooks {
		hook.Interface = ifindex
		attached, err := link.AttachTCX(hook)
		if err != nil {
			a.Close()
			return nil, err
		}
		a.links = append(a.links, attached)
	}
	return a, nil
}

// Close detaches the programs.
func (a *Attachment) Close() {
	for _, attached := range a.links {
		attached.Close()
	}
}

// IsInnermost reports whether the programs are still nearest to the slow path on a device.
// Cached packets would skip a tcx program that has since been attached in between.
func (p *Programs) IsInnermost(ifindex int, role Role) bool {
	ingress, err := listTCX(ifindex, ebpf.AttachTCXIngress)
	if err != nil || len(ingress) == 0 || ingress[len(ingress)-1].ID != p.ingressID {
		return false
	}
	if role == Tunnel {
		return true
	}
	egress, err := listTCX(ifindex, ebpf.AttachTCXEgress)
	return err == nil && len(egress) > 0 && egress[0].ID == p.egressID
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
