// Package vhost plays the virtio-net driver of a VM whose tap device is under vhost-net. The kernel
// then does for each frame what it does for a real VM, but no VM runs.
package vhost

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/bench/traffic"
)

// The requests of linux/vhost.h.
const (
	setFeatures    = 0x4008af00
	setOwner       = 0x0000af01
	setMemoryTable = 0x4008af03
	setRingSize    = 0x4008af10
	setRingAddress = 0x4028af11
	setRingKick    = 0x4008af20
	setBackend     = 0x4008af30
)

const (
	// Slots is the most frames that can wait in each direction.
	Slots = 1024
	// headerSize is that of the header that virtio puts before each frame.
	headerSize = 12
	bufferSize = 2048
)

// A queue is a split virtqueue of little-endian numbers, with one buffer for each descriptor.
// The descriptors are always offered in their own order.
type queue struct {
	descriptors [Slots]struct {
		address     uint64
		length      uint32
		flags, next uint16
	}
	available struct {
		// head has the flags in its lower half, and the index in its upper.
		head uint32
		ring [Slots + 2]uint16
	}
	used struct {
		head uint32
		ring [Slots + 1]struct{ descriptor, length uint32 }
	}
	_       [12]byte // The next queue's descriptors are aligned to 16 bytes.
	buffers [Slots][bufferSize]byte
}

// The queues of virtio-net.
const receive, transmit = 0, 1

// A NIC is the VM's side of a tap device.
type NIC struct {
	memory []byte
	queues *[2]queue
	kicks  [2]int
	fds    []int
	// offered counts the descriptors of each queue that the kernel was given, and taken those of receive that it gave back.
	offered [2]uint16
	taken   uint16
	marked  int
}

// Open makes a tap device in the calling thread's network namespace. The device goes when the NIC is closed.
func Open(tap string) (*NIC, error) {
	memory, err := unix.Mmap(-1, 0, int(unsafe.Sizeof([2]queue{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err != nil {
		return nil, fmt.Errorf("map the queues: %w", err)
	}
	n := &NIC{memory: memory, queues: (*[2]queue)(unsafe.Pointer(&memory[0]))}
	if err := n.start(tap); err != nil {
		n.Close()
		return nil, fmt.Errorf("put %s under vhost-net: %w", tap, err)
	}
	return n, nil
}

// Close removes the tap device.
func (n *NIC) Close() {
	for _, fd := range n.fds {
		unix.Close(fd)
	}
	_ = unix.Munmap(n.memory) // It fails only for memory that is not mapped.
}

// keep has Close close a descriptor that has just been opened.
func (n *NIC) keep(fd int, err error) (int, error) {
	if err == nil {
		n.fds = append(n.fds, fd)
	}
	return fd, err
}

func (n *NIC) start(name string) error {
	vhost, vhostErr := n.keep(unix.Open("/dev/vhost-net", unix.O_RDWR|unix.O_CLOEXEC, 0))
	tap, tapErr := n.keep(unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0))
	request, requestErr := unix.NewIfreq(name)
	if err := errors.Join(vhostErr, tapErr, requestErr); err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	const version1 = 1 << 32
	// The VM's physical addresses are the same as this process's virtual ones.
	base := address(&n.memory[0])
	err := errors.Join(
		unix.IoctlIfreq(tap, unix.TUNSETIFF, request),
		unix.IoctlSetPointerInt(tap, unix.TUNSETVNETHDRSZ, headerSize),
		unix.IoctlSetInt(tap, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM),
		ioctl(vhost, setOwner, 0),
		ioctl(vhost, setFeatures, version1),
		ioctl(vhost, setMemoryTable, 1, base, uint64(len(n.memory)), base, 0),
	)
	if err != nil {
		return err
	}
	if err := errors.Join(n.startQueue(vhost, tap, receive), n.startQueue(vhost, tap, transmit)); err != nil {
		return err
	}
	return n.offer(receive, Slots)
}

func (n *NIC) startQueue(vhost, tap, index int) (err error) {
	const kernelWrites = 2
	q := &n.queues[index]
	for i := range q.descriptors {
		q.available.ring[i] = uint16(i)
		q.descriptors[i].address = address(&q.buffers[i])
		if index == receive {
			q.descriptors[i].length = bufferSize
			q.descriptors[i].flags = kernelWrites
		}
	}
	n.kicks[index], err = n.keep(unix.Eventfd(0, unix.EFD_CLOEXEC))
	if err != nil {
		return err
	}
	// Most requests take the queue's index and one more number, of 32 bits each.
	with := func(number int) uint64 { return uint64(number)<<32 | uint64(index) }
	return errors.Join(
		ioctl(vhost, setRingSize, with(Slots)),
		ioctl(vhost, setRingAddress, with(0), address(&q.descriptors), address(&q.used), address(&q.available), 0),
		ioctl(vhost, setRingKick, with(n.kicks[index])),
		ioctl(vhost, setBackend, with(tap)),
	)
}

func address[T any](of *T) uint64 { return uint64(uintptr(unsafe.Pointer(of))) }

func ioctl(fd int, request uintptr, argument ...uint64) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(&argument[0]))); errno != 0 {
		return fmt.Errorf("ioctl %#x: %w", request, errno)
	}
	return nil
}

// offer gives the kernel the next descriptors of a queue, and wakes its thread.
func (n *NIC) offer(index int, count uint16) error {
	n.offered[index] += count
	atomic.StoreUint32(&n.queues[index].available.head, uint32(n.offered[index])<<16)
	if _, err := unix.Write(n.kicks[index], binary.NativeEndian.AppendUint64(nil, 1)); err != nil {
		return fmt.Errorf("wake vhost-net: %w", err)
	}
	return nil
}

func (q *queue) usedIndex() uint16 { return uint16(atomic.LoadUint32(&q.used.head) >> 16) }

// Send queues frames. The kernel's thread sends them afterwards.
func (n *NIC) Send(frames []traffic.Frame) error {
	q := &n.queues[transmit]
	if waiting := int(n.offered[transmit] - q.usedIndex()); waiting+len(frames) > Slots {
		return fmt.Errorf("the queue holds %d frames, and has no room for %d more", waiting, len(frames))
	}
	for i, frame := range frames {
		slot := (int(n.offered[transmit]) + i) % Slots
		q.descriptors[slot].length = uint32(headerSize + copy(q.buffers[slot][headerSize:], frame))
	}
	return n.offer(transmit, uint16(len(frames)))
}

// Delivered returns the number of generated frames that have arrived so far, and makes room for more.
func (n *NIC) Delivered() (int, error) {
	q := &n.queues[receive]
	arrived := q.usedIndex() - n.taken
	if arrived == 0 {
		return n.marked, nil
	}
	for range arrived {
		used := q.used.ring[n.taken%Slots]
		if end := q.buffers[used.descriptor][used.length-2:]; end[0] == traffic.Mark && end[1] == traffic.Mark {
			n.marked++
		}
		n.taken++
	}
	return n.marked, n.offer(receive, arrived)
}
