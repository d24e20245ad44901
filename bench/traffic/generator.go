package traffic

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// batch is the most frames that one system call sends.
const batch = 64

// message is the kernel's struct mmsghdr.
type message struct {
	header unix.Msghdr
	sent   uint32
}

// A Batch is frames that are laid out for sendmmsg.
type Batch []message

// NewBatch lays out the frames in their order.
func NewBatch(frames []Frame) Batch {
	vectors := make([]unix.Iovec, len(frames))
	b := make(Batch, len(frames))
	for i, frame := range frames {
		vectors[i].Base = &frame[0]
		vectors[i].SetLen(len(frame))
		b[i].header = unix.Msghdr{Iov: &vectors[i], Iovlen: 1}
	}
	return b
}

// A Sender is a packet socket that only sends.
type Sender struct{ fd int }

// NewSender returns a Sender for a device of the calling thread's namespace.
func NewSender(device string) (*Sender, error) {
	link, err := net.InterfaceByName(device)
	if err != nil {
		return nil, fmt.Errorf("find %s: %w", device, err)
	}
	// With no protocol, the socket receives nothing and so costs the path nothing.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	if err := unix.Bind(fd, &unix.SockaddrLinklayer{Ifindex: link.Index}); err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("bind a packet socket to %s: %w", device, err)
	}
	return &Sender{fd: fd}, nil
}

// Close closes the socket.
func (s *Sender) Close() { unix.Close(s.fd) }

// Send sends each frame once.
func (s *Sender) Send(frames Batch) error {
	for len(frames) > 0 {
		n, _, errno := unix.Syscall6(unix.SYS_SENDMMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&frames[0])), uintptr(min(batch, len(frames))), 0, 0, 0)
		switch {
		case errors.Is(errno, unix.EINTR):
			continue
		case errors.Is(errno, unix.ENOBUFS):
			n = 1 // The device has dropped a frame, which the receiver's count will show.
		case errno != 0:
			return fmt.Errorf("send frames: %w", errno)
		}
		frames = frames[n:]
	}
	return nil
}

// A Generator sends the same frames over and over.
type Generator struct {
	*Sender
	ring Batch
	next int
}

// NewGenerator returns a Generator that sends through a device of the calling thread's
// namespace. It shuffles the frames, so that even a short run is a fair sample of them.
func NewGenerator(device string, frames []Frame) (*Generator, error) {
	sender, err := NewSender(device)
	if err != nil {
		return nil, err
	}
	return &Generator{Sender: sender, ring: NewBatch(arrange(frames))}, nil
}

// arrange repeats the frames until they fill a batch, in a fixed random order.
func arrange(frames []Frame) []Frame {
	var ring []Frame
	for len(ring) < batch && len(frames) > 0 {
		ring = append(ring, frames...)
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(ring), func(i, j int) { ring[i], ring[j] = ring[j], ring[i] })
	// The frames lie in memory in the order in which they are sent, so that reading them causes no cache misses.
	memory := slices.Concat(ring...)
	for i, frame := range ring {
		ring[i] = memory[:len(frame)]
		memory = memory[len(frame):]
	}
	return ring
}

// SendFor sends at least one batch, and then more until the time is up. It
// returns the number of frames.
func (g *Generator) SendFor(d time.Duration) (int, error) {
	start := time.Now()
	return g.sendWhile(func(int) bool { return time.Since(start) < d })
}

// SendAll sends each frame at least once, and returns the number of frames.
func (g *Generator) SendAll() (int, error) {
	return g.sendWhile(func(sent int) bool { return sent < len(g.ring) })
}

func (g *Generator) sendWhile(more func(sent int) bool) (sent int, err error) {
	for sent == 0 || more(sent) {
		count := min(batch, len(g.ring)-g.next)
		if err := g.Send(g.ring[g.next:][:count]); err != nil {
			return sent, err
		}
		sent += count
		g.next = (g.next + count) % len(g.ring)
	}
	return sent, nil
}
