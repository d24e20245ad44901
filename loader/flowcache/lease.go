package flowcache

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/loader"
)

// This file keeps the lease, without which the programs use no entry; see bpf/flowcache/lease.h.
// A lease lasts for a second, or until the host changes.

// Changes counts the changes of the host since [Load].
type Changes struct {
	// Notified counts the messages for the sockets of [Programs.WatchHost].
	Notified uint64
	// Unnotified counts the changes of which the kernel sends no message, such as those of sysctls.
	Unnotified uint64
	// Neighbours counts the messages for the sockets of [Programs.WatchNeighbours].
	Neighbours uint64
	// SkippedProbes counts the times that the kernel has skipped a probe, and so hidden a change.
	SkippedProbes uint64
}

// WatchHost makes each message for a netlink socket end the lease. The socket still gets it.
func (p *Programs) WatchHost(socketFD int) error { return p.filter(socketFD, bpfProgOvnBgpHost) }

// WatchNeighbours makes each message for a netlink socket shorten the lease to 10 ms at most.
func (p *Programs) WatchNeighbours(socketFD int) error { return p.filter(socketFD, bpfProgOvnBgpNeigh) }

func (p *Programs) filter(socketFD int, program string) error {
	err := unix.SetsockoptInt(socketFD, unix.SOL_SOCKET, unix.SO_ATTACH_BPF, p.objects.Programs[program].FD())
	if err != nil {
		return fmt.Errorf("attach %s to a socket: %w", program, err)
	}
	return nil
}

// WakeFD returns a descriptor that becomes readable when Unnotified rises.
func (p *Programs) WakeFD() int { return p.objects.Maps[bpfMapWakeUps].FD() }

// Changes returns the present counts, and empties [Programs.WakeFD]. Call it before you look at
// the host, and pass the result to [Programs.Renew] afterwards.
func (p *Programs) Changes() (Changes, error) {
	if err := p.emptyWakeUps(); err != nil {
		return Changes{}, err
	}
	var counts bpfChangeCounts
	if err := p.objects.Variables[bpfVarChangesSeen].Get(&counts); err != nil {
		return Changes{}, err
	}
	skipped, err := p.probes.skipped()
	if err != nil {
		return Changes{}, fmt.Errorf("count the skipped probes: %w", err)
	}
	return Changes{counts.Notified, counts.Unnotified, counts.Neighbours, skipped}, nil
}

func (p *Programs) emptyWakeUps() error {
	p.wakeUps.SetDeadline(time.Now())
	var record ringbuf.Record
	for p.wakeUps.AvailableBytes() > 0 {
		err := p.wakeUps.ReadInto(&record)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	return nil
}

// Renew grants a new lease, once the caller has acted on the changes that it has seen. It first
// invalidates all entries, unless only neighbours have changed since the last call.
//
// It returns false if the host has changed again. There is then no lease, or a short one if those
// changes are of neighbours.
func (p *Programs) Renew(seen Changes) (bool, error) {
	p.renewedFor.Neighbours = seen.Neighbours
	if seen != p.renewedFor {
		if err := p.Invalidate(); err != nil {
			return false, err
		}
		p.renewedFor = seen
	}
	checked := bpfChangeCounts{Notified: seen.Notified, Unnotified: seen.Unnotified, Neighbours: seen.Neighbours}
	current, err := p.run(bpfProgOvnBgpRenew, &checked)
	return current == 1, err
}

// EndLease stops all hits until the next [Programs.Renew].
func (p *Programs) EndLease() error { return p.objects.Variables[bpfVarLeaseEndsAt].Set(uint64(0)) }

// ForgetMAC revokes the entries whose packets the host has sent to a MAC.
func (p *Programs) ForgetMAC(mac [6]byte) error {
	_, err := p.run(bpfProgOvnBgpForget, &mac)
	return err
}

// Invalidate makes every entry invalid, and also those that packets now on the slow path are
// about to make.
func (p *Programs) Invalidate() error {
	// The fences keep the new epoch in order with changes of roles before and after it.
	loader.Fence()
	p.epoch++
	err := p.objects.Variables[bpfVarEpoch].Set(p.epoch)
	loader.Fence()
	return err
}
