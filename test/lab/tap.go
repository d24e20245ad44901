package lab

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// linkByTaps joins two hosts as QEMU joins a VM to its node: each has a tap device,
// and this process copies frames between them, with their offloads.
func linkByTaps(a *Host, aDev string, b *Host, bDev string) {
	a.t.Helper()
	one, other := a.openTap(aDev), b.openTap(bDev)
	go relay(one, other)
	go relay(other, one)
}

func (h *Host) openTap(dev string) (tap *os.File) {
	h.t.Helper()
	h.must(h.try(func() error {
		request, err := unix.NewIfreq(dev)
		if err != nil {
			return err
		}
		request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		err = errors.Join(
			unix.IoctlIfreq(fd, unix.TUNSETIFF, request),
			unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM|unix.TUN_F_TSO4|unix.TUN_F_TSO6),
		)
		tap = os.NewFile(uintptr(fd), dev)
		h.t.Cleanup(func() { tap.Close() })
		return err
	}))
	h.SetUp(dev)
	return tap
}

func relay(from, to *os.File) {
	frame := make([]byte, 128<<10)
	for {
		n, err := from.Read(frame)
		if err != nil {
			return
		}
		_, _ = to.Write(frame[:n]) // A device that is down takes none.
	}
}
