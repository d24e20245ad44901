package traffic

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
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

// A Generator sends the same frames over and over, with sendmmsg on a packet socket.
type Generator struct {
	fd   int
	ring []message
	next int
}

// NewGenerator returns a Generator that sends through a device of the calling thread's
// namespace. It shuffles the frames, so that even a short run is a fair sample of them.
func NewGenerator(device string, frames []Frame) (*Generator, error) {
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

	laidOut := arrange(frames)
	vectors := make([]unix.Iovec, len(laidOut))
	g := &Generator{fd: fd, ring: make([]message, len(laidOut))}
	for i := range laidOut {
		vectors[i] = unix.Iovec{Base: &laidOut[i][0], Len: FrameSize}
		g.ring[i].header = unix.Msghdr{Iov: &vectors[i], Iovlen: 1}
	}
	return g, nil
}

// arrange repeats the frames until they fill a batch, in a fixed random order.
func arrange(frames []Frame) []Frame {
	var ring []Frame
	for len(ring) < batch && len(frames) > 0 {
		ring = append(ring, frames...)
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(ring), func(i, j int) { ring[i], ring[j] = ring[j], ring[i] })
	return ring
}

// Close closes the socket.
func (g *Generator) Close() { unix.Close(g.fd) }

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
		n, _, errno := unix.Syscall6(unix.SYS_SENDMMSG, uintptr(g.fd), uintptr(unsafe.Pointer(&g.ring[g.next])), uintptr(count), 0, 0, 0)
		switch {
		case errors.Is(errno, unix.EINTR):
			continue
		case errors.Is(errno, unix.ENOBUFS):
			n = 1 // The device has dropped a frame, which the receiver's count will show.
		case errno != 0:
			return sent, fmt.Errorf("send frames: %w", errno)
		}
		sent += int(n)
		g.next = (g.next + int(n)) % len(g.ring)
	}
	return sent, nil
}
