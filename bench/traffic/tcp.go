package traffic

import (
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// chunk is the most that one write hands to TCP: two full GSO packets.
const chunk = 128 << 10

// A Socket is one end of a TCP connection. It is kept out of Go's poller, which would wake
// another thread for each segment.
type Socket int

// Take closes conn, and keeps its connection as a Socket on which a read gives
// up after the timeout.
func Take(conn *net.TCPConn, timeout time.Duration) (Socket, error) {
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var fd int
	var dupErr error
	err = raw.Control(func(old uintptr) { fd, dupErr = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) })
	if err := errors.Join(err, dupErr); err != nil {
		return 0, fmt.Errorf("take over a connection: %w", err)
	}
	limit := unix.NsecToTimeval(int64(timeout))
	if err := errors.Join(
		unix.SetNonblock(fd, false),
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &limit),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 0),
		// Every kernel has Reno, and Reno never paces packets with a timer.
		unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno"),
	); err != nil {
		unix.Close(fd)
		return 0, fmt.Errorf("set up a connection: %w", err)
	}
	return Socket(fd), nil
}

// A Pair is both ends of a connection.
type Pair struct{ From, To Socket }

// Reverse swaps the ends.
func (p Pair) Reverse() Pair { return Pair{From: p.To, To: p.From} }

// Close closes both ends.
func (p Pair) Close() {
	unix.Close(int(p.From))
	unix.Close(int(p.To))
}

// move sends as much of buf as TCP takes at once, and returns when all of that
// has been read at the other end.
func (p Pair) move(buf []byte) (int, error) {
	sent, err := unix.SendmsgN(int(p.From), buf, nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	if err != nil {
		return 0, fmt.Errorf("send by TCP: %w", err)
	}
	for left := sent; left > 0; {
		n, err := unix.Read(int(p.To), buf[:left])
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case errors.Is(err, unix.EAGAIN):
			return 0, fmt.Errorf("%d bytes sent by TCP did not arrive", left)
		case err != nil:
			return 0, fmt.Errorf("receive by TCP: %w", err)
		case n == 0:
			return 0, fmt.Errorf("receive by TCP: %w", io.ErrUnexpectedEOF)
		}
		left -= n
	}
	return sent, nil
}

// Connections uses some connections in turn.
type Connections struct {
	pairs []Pair
	next  int
	buf   []byte
}

// NewConnections uses the pairs. The caller must still close them.
func NewConnections(pairs []Pair) *Connections {
	return &Connections{pairs: pairs, buf: make([]byte, chunk)}
}

func (c *Connections) turn() Pair {
	c.next = (c.next + 1) % len(c.pairs)
	return c.pairs[c.next]
}

// Stream sends until the time is up, and returns the number of bytes that arrived.
func (c *Connections) Stream(d time.Duration) (bytes int, err error) {
	for start := time.Now(); bytes == 0 || time.Since(start) < d; {
		n, err := c.turn().move(c.buf)
		if err != nil {
			return bytes, err
		}
		bytes += n
	}
	return bytes, nil
}

// Exchange sends a byte and one in reply, again and again until the time is up,
// and returns how long each round trip took.
func (c *Connections) Exchange(d time.Duration) (trips []time.Duration, err error) {
	for start := time.Now(); len(trips) == 0 || time.Since(start) < d; {
		pair, asked := c.turn(), time.Now()
		if err := pair.exchange(c.buf[:1]); err != nil {
			return nil, err
		}
		trips = append(trips, time.Since(asked))
	}
	return trips, nil
}

func (p Pair) exchange(buf []byte) error {
	if _, err := p.move(buf); err != nil {
		return err
	}
	_, err := p.Reverse().move(buf)
	return err
}
