package lab

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// EchoPort is where [Host.ServeEcho] listens.
const EchoPort = 7

// ServeEcho makes the host send back whatever reaches its [EchoPort] by TCP
// or UDP, until the test ends. VMs and a cloud's client do so from the start.
func (h *Host) ServeEcho() {
	h.t.Helper()
	// A socket per family: Go decides once, in whichever namespace it happens
	// to be, whether one socket can serve both.
	for _, family := range []string{"4", "6"} {
		h.Do(func() {
			listener, err := net.ListenTCP("tcp"+family, &net.TCPAddr{Port: EchoPort})
			h.must(err)
			h.t.Cleanup(func() { listener.Close() })
			go echoTCP(listener)

			conn, err := net.ListenUDP("udp"+family, &net.UDPAddr{Port: EchoPort})
			h.must(err)
			h.t.Cleanup(func() { conn.Close() })
			go echoUDP(conn)
		})
	}
}

func echoTCP(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, struct{ io.Reader }{conn}) // The sender judges the outcome.
		}()
	}
}

func echoUDP(conn *net.UDPConn) {
	buf := make([]byte, 1<<16)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(buf)
		if err != nil {
			return
		}
		_, _ = conn.WriteToUDPAddrPort(buf[:n], from) // The sender counts the loss.
	}
}

// TryPing sends one ping and gives it a second.
func (h *Host) TryPing(addr netip.Addr) error {
	_, err := h.Try("ping", "-nq", "-c1", "-W1", addr.String())
	return err
}

// WaitPing waits until each address answers a ping. That also resolves the
// neighbours on the way, so call it before counting packets.
func (h *Host) WaitPing(addrs ...netip.Addr) {
	h.t.Helper()
	for _, addr := range addrs {
		h.lab.Eventually(fmt.Sprintf("%v to answer %s", addr, h.Name), func() error { return h.TryPing(addr) })
	}
}

// Ping sends count pings in quick succession. All must be answered.
func (h *Host) Ping(addr netip.Addr, count int) {
	h.t.Helper()
	// With an overall deadline, ping would send more to make up for a loss;
	// without one it waits too briefly for the last reply. So check the numbers.
	out := h.Run("ping", "-n", "-i0.02", "-c", strconv.Itoa(count), "-w", strconv.Itoa(int(Scale(10*time.Second).Seconds())+count/10), addr.String())
	for seq := 1; seq < count; seq++ {
		if !strings.Contains(out, fmt.Sprintf(" icmp_seq=%d ttl=", seq)) {
			h.t.Fatalf("%s: ping %d of %d to %v was lost:\n%s", h.Name, seq, count, addr, out)
		}
	}
}

// Transfer sends size bytes by TCP to the echo port of addr. They must all
// come back unchanged.
func (h *Host) Transfer(addr netip.Addr, size int) {
	h.t.Helper()
	h.must(h.TryTransfer(addr, size))
}

// TryTransfer is [Host.Transfer] for a path that may not work.
func (h *Host) TryTransfer(addr netip.Addr, size int) error {
	var conn net.Conn
	if err := h.try(func() (err error) {
		conn, err = net.DialTimeout("tcp", netip.AddrPortFrom(addr, EchoPort).String(), Scale(5*time.Second))
		return err
	}); err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(patience())); err != nil {
		return err
	}
	sent, got := make([]byte, size), make([]byte, size)
	rand.Read(sent)
	go func() { _, _ = conn.Write(sent) }() // A failure shows as a short read.
	if n, err := io.ReadFull(conn, got); err != nil {
		return fmt.Errorf("transfer to %v: %d of %d bytes came back: %w", addr, n, size, err)
	}
	if !bytes.Equal(sent, got) {
		return fmt.Errorf("transfer to %v: the data came back changed", addr)
	}
	return nil
}
