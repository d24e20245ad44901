//go:build lab

package socket

import (
	"context"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"ovn-bgp-agent/pkg/task"
	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// Both ends use this package. So the packets are those of a dialled connection, of a listener, of an accepted
// connection, and of a UDP socket.
func TestEveryPacketIsControlTraffic(t *testing.T) {
	for family, prefix := range map[string]string{"ip": "198.18.0.", "ip6": "2001:db8::"} {
		t.Run(family, func(t *testing.T) {
			l := lab.New(t)
			dialler, listener := l.Host("dialler"), l.Host("listener")
			lab.Link(dialler, "eth0", listener, "eth0")
			dialler.AddAddress("eth0", prefix+"1/24")
			listener.AddAddress("eth0", prefix+"2/24")
			from, to := netip.MustParseAddr(prefix+"1"), netip.AddrPortFrom(netip.MustParseAddr(prefix+"2"), 179)
			for _, host := range []*lab.Host{dialler, listener} {
				host.Sh(`nft 'table inet count { counter marked {}; counter unmarked {}; chain out {
					type filter hook postrouting priority 0
					meta l4proto != { tcp, udp } accept
					%s dscp cs6 meta priority 0:6 counter name marked accept
					counter name unmarked
				}; }'`, family)
			}

			var listeners Listeners
			t.Cleanup(task.Start(func(ctx context.Context) {
				listener.Do(func() {
					err := listeners.Serve(ctx, Endpoint{Addr: to}, from, Options{}, func(conn net.Conn) {
						_, _ = conn.Write([]byte("open"))
						conn.Close()
					})
					if err != nil {
						t.Error(err)
					}
				})
			}))
			l.Until("the listener", func() bool { return listener.Run("ss", "-Htln") != "" })
			dialler.Do(func() {
				tcp, err := Dial(t.Context(), "tcp", Endpoint{}, to, Options{})
				if err != nil {
					t.Fatal(err)
				}
				defer tcp.Close()
				if got, err := io.ReadAll(tcp); string(got) != "open" {
					t.Errorf("read %q, %v", got, err)
				}
				udp, err := Dial(t.Context(), "udp", Endpoint{}, to, Options{})
				if err != nil {
					t.Fatal(err)
				}
				defer udp.Close()
				Send(udp.(*net.UDPConn), []byte("bfd"), true)
			})

			for _, host := range []*lab.Host{dialler, listener} {
				isZero := func(counter string) bool {
					return strings.Contains(host.Run("nft", "list", "counter", "inet", "count", counter), "packets 0 ")
				}
				if isZero("marked") || !isZero("unmarked") {
					t.Errorf("the %s has sent:\n%s", host.Name, host.Run("nft", "list", "counters"))
				}
			}
		})
	}
}

func TestDrainHandlesWhatHasArrived(t *testing.T) {
	l := lab.New(t)
	l.Host("node").Do(func() {
		at := Endpoint{Addr: netip.MustParseAddrPort("127.0.0.1:3784")}
		var got []byte
		receiver, err := NewReceiver(at, func(_ netip.Addr, payload []byte) { got = append(got, payload...) })
		if err != nil {
			t.Fatal(err)
		}
		defer receiver.Close()

		// The first would fill the socket's buffer, if the kernel did not drop them for their TTL.
		for _, burst := range []struct {
			ttl  int
			text string
		}{{MaxTTL - 1, strings.Repeat("x", 5000)}, {MaxTTL, "in this order"}} {
			conn, err := Dial(t.Context(), "udp", Endpoint{}, at.Addr, Options{TTL: burst.ttl})
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			for _, letter := range []byte(burst.text) {
				Send(conn.(*net.UDPConn), []byte{letter}, false)
			}
		}
		l.Until("the datagrams", func() bool {
			receiver.Drain()
			return string(got) == "in this order"
		})
	})
}
