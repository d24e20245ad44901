package dataplane

import (
	"net"
	"net/netip"
	"time"

	"ovn-bgp-agent/bench/dataplane/result"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/stats"
	"ovn-bgp-agent/bench/traffic"
	"ovn-bgp-agent/test/lab"
)

// connectionsPerArm is how many of the exposed addresses carry TCP.
const connectionsPerArm = 8

// throughput measures bulk TCP, with the offloads that veth has.
func (s *session) throughput(c result.Case) result.Cell[result.Arm, result.Throughput] {
	cell := result.Cell[result.Arm, result.Throughput]{Case: c, Series: map[result.Arm]*result.Throughput{}}
	var contenders []contender
	for _, l := range s.lanes {
		conns, hangUp := l.connect(c.Family, c.Direction)
		defer hangUp()
		series := new(result.Throughput)
		cell.Series[l.arm] = series
		contenders = append(contenders, contender{
			name: string(l.arm),
			warm: func(d time.Duration) error {
				_, err := conns.Stream(d)
				return err
			},
			turn: func(_ *traffic.Core, d time.Duration) error {
				start := time.Now()
				bytes, err := conns.Stream(d)
				series.Gbits = append(series.Gbits, rounded(8*float64(bytes)/float64(time.Since(start))))
				return err
			},
		})
	}
	s.interleave(contenders)
	return cell
}

// latency measures a one-byte request from outside and its response.
func (s *session) latency(c result.Case) result.Cell[result.Arm, result.Latency] {
	cell := result.Cell[result.Arm, result.Latency]{Case: c, Series: map[result.Arm]*result.Latency{}}
	var contenders []contender
	all := map[result.Arm][]float64{}
	for _, l := range s.lanes {
		conns, hangUp := l.connect(c.Family, result.Inbound)
		defer hangUp()
		series := new(result.Latency)
		cell.Series[l.arm] = series
		contenders = append(contenders, contender{
			name: string(l.arm),
			warm: func(d time.Duration) error {
				_, err := conns.Exchange(d)
				return err
			},
			turn: func(_ *traffic.Core, d time.Duration) error {
				trips, err := conns.Exchange(d)
				micros := make([]float64, len(trips))
				for i, trip := range trips {
					micros[i] = float64(trip) / float64(time.Microsecond)
				}
				series.Medians = append(series.Medians, rounded(stats.Quantile(micros, 0.5)))
				all[l.arm] = append(all[l.arm], micros...)
				return err
			},
		})
	}
	s.interleave(contenders)
	for arm, micros := range all {
		series := cell.Series[arm]
		series.P50, series.P99, series.Trips = rounded(stats.Quantile(micros, 0.5)), rounded(stats.Quantile(micros, 0.99)), len(micros)
	}
	return cell
}

// connect opens connections from outside to a sample of the exposed addresses.
// Their data then flows in the given direction.
func (l *lane) connect(family result.Family, direction result.Direction) (conns *traffic.Connections, hangUp func()) {
	timeout := lab.Scale(10 * time.Second)
	network := map[result.Family]string{result.IPv4: "tcp4", result.IPv6: "tcp6"}[family]
	var listener *net.TCPListener
	l.vm.Do(func() {
		var err error
		listener, err = net.ListenTCP(network, &net.TCPAddr{})
		launch.Must(l.t, err)
	})
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	dialer := net.Dialer{Timeout: timeout, LocalAddr: &net.TCPAddr{IP: outside[family].AsSlice()}}

	take := func(conn net.Conn, err error) traffic.Socket {
		launch.Must(l.t, err)
		socket, err := traffic.Take(conn.(*net.TCPConn), timeout)
		launch.Must(l.t, err)
		return socket
	}
	var pairs []traffic.Pair
	l.cloud.Leaf.Do(func() {
		for _, addr := range sample(l.exposed[family], connectionsPerArm) {
			pair := traffic.Pair{From: take(dialer.Dial(network, netip.AddrPortFrom(addr, port).String()))}
			launch.Must(l.t, listener.SetDeadline(time.Now().Add(timeout)))
			pair.To = take(listener.Accept())
			if direction == result.Outbound {
				pair = pair.Reverse()
			}
			pairs = append(pairs, pair)
		}
	})
	return traffic.NewConnections(pairs), func() {
		for _, pair := range pairs {
			pair.Close()
		}
	}
}
