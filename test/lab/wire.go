package lab

import (
	"encoding/binary"
	"errors"
	"net"
	"slices"

	"golang.org/x/sys/unix"
)

// A Wire sends and receives whole frames on a device, beside the host's own stack.
type Wire struct {
	host *Host
	fd   int
}

// Wire opens one that lasts until the test ends.
func (h *Host) Wire(dev string) *Wire {
	h.t.Helper()
	w := &Wire{host: h}
	h.must(h.try(func() error {
		device, err := net.InterfaceByName(dev)
		if err != nil {
			return err
		}
		if w.fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0); err != nil {
			return err
		}
		h.t.Cleanup(func() { unix.Close(w.fd) })
		all := binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
		return errors.Join(
			unix.SetsockoptInt(w.fd, unix.SOL_PACKET, unix.PACKET_AUXDATA, 1),
			unix.SetsockoptInt(w.fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
			unix.SetsockoptInt(w.fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 32<<20),
			unix.Bind(w.fd, &unix.SockaddrLinklayer{Ifindex: device.Index, Protocol: all}),
		)
	}))
	return w
}

// Send sends a frame. Over veth it has reached its end by the time this returns,
// unless it waits for a neighbour or for ovs-vswitchd.
func (w *Wire) Send(frame []byte) {
	w.host.t.Helper()
	// The other end reports as ENOBUFS that it has dropped the frame.
	if _, err := unix.Write(w.fd, frame); err != nil && !errors.Is(err, unix.ENOBUFS) {
		w.host.t.Errorf("%s: send %d bytes: %v", w.host.Name, len(frame), err)
	}
}

// Take returns the frames that have arrived since the last call, with their VLAN tags.
func (w *Wire) Take() (frames [][]byte) {
	const macs, tagAt = 12, unix.SizeofCmsghdr + 16 // In struct tpacket_auxdata.
	buffer, control := make([]byte, 16<<10), make([]byte, 64)
	for {
		n, _, _, _, err := unix.Recvmsg(w.fd, buffer, control, unix.MSG_DONTWAIT)
		if err != nil {
			return frames
		}
		var tag []byte
		if tci := binary.NativeEndian.Uint16(control[tagAt:]); tci != 0 {
			tag = binary.BigEndian.AppendUint16([]byte{0x81, 0}, tci)
		}
		frames = append(frames, slices.Concat(buffer[:macs], tag, buffer[macs:n]))
	}
}

// FD is the packet socket, for options of the caller's own.
func (w *Wire) FD() int { return w.fd }
