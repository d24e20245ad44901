package lab

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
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

// Ping sends count pings, each when the one before has been answered. All must
// be answered.
func (h *Host) Ping(addr netip.Addr, count int) {
	h.t.Helper()
	// ping(8) cannot tell a late reply from a lost one.
	network, request, reply := "ip4:1", icmp.Type(ipv4.ICMPTypeEcho), icmp.Type(ipv4.ICMPTypeEchoReply)
	if addr.Is6() {
		network, request, reply = "ip6:58", ipv6.ICMPTypeEchoRequest, ipv6.ICMPTypeEchoReply
	}
	var conn *net.IPConn
	h.must(h.try(func() (err error) {
		conn, err = net.DialIP(network, nil, &net.IPAddr{IP: addr.AsSlice(), Zone: addr.Zone()})
		return err
	}))
	defer conn.Close()
	buf := make([]byte, 1500)
	for seq := 1; seq <= count; seq++ {
		data := []byte(rand.Text())
		packet, err := (&icmp.Message{Type: request, Body: &icmp.Echo{ID: 1, Seq: seq, Data: data}}).Marshal(nil)
		h.must(errors.Join(err, conn.SetDeadline(time.Now().Add(Scale(10*time.Second)))))
		_, err = conn.Write(packet)
		for answered := false; err == nil && !answered; {
			var n int
			n, _, err = conn.ReadFrom(buf)
			got, bad := icmp.ParseMessage(reply.Protocol(), buf[:n])
			answered = bad == nil && got.Type == reply && bytes.HasSuffix(buf[:n], data)
		}
		if err != nil {
			h.t.Fatalf("%s: ping %d of %d to %v was lost: %v", h.Name, seq, count, addr, err)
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
