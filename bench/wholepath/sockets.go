package wholepath

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/traffic"
	"ovn-bgp-agent/test/lab"
)

// tcp measures real TCP connections in IPv4. The figures include the work of TCP at both ends.
func (t *trial) tcp() error {
	hosts := [2]*lab.Host{t.socketHost(t.route[client]), t.socketHost(t.route[server])}
	// The load balancer takes only the echo port. The lab's own hosts have that one in use.
	port := 0
	if hosts[server] == t.remote {
		port = lab.EchoPort
	}
	var listener *net.TCPListener
	hosts[server].Do(func() {
		var err error
		listener, err = net.ListenTCP("tcp4", &net.TCPAddr{Port: port})
		launch.Must(t.t, err)
	})
	defer listener.Close()

	costs, err := t.repeat(func() ([]sample, error) {
		pair, err := t.connect(hosts[client], listener)
		if err != nil {
			return nil, err
		}
		defer pair.Close()
		forth, forthErr := t.warmCost(bulkOver(pair))
		back, backErr := t.warmCost(bulkOver(pair.Reverse()))
		exchange, exchangeErr := t.warmCost(exchangesOver(pair))
		return []sample{mean(forth, back), forth, back, exchange}, errors.Join(forthErr, backErr, exchangeErr)
	})
	if err != nil {
		return err
	}
	t.note(bulk, costs[0], costs[1:3]...)
	t.note(requestResponse, costs[3])
	return errors.Join(t.checkWay(costs[0]), t.checkWay(costs[3]))
}

// A timedWork goes on for a while, and returns how many units it has done.
type timedWork func(time.Duration) (units float64, err error)

func bulkOver(pair traffic.Pair) timedWork {
	conns := traffic.NewConnections([]traffic.Pair{pair})
	return func(d time.Duration) (float64, error) {
		bytes, err := conns.Stream(d)
		return float64(bytes) / (64 << 10), err
	}
}

func exchangesOver(pair traffic.Pair) timedWork {
	conns := traffic.NewConnections([]traffic.Pair{pair})
	return func(d time.Duration) (float64, error) {
		trips, err := conns.Exchange(d)
		return float64(len(trips)), err
	}
}

// warmCost runs work twice, and measures the second run. The first lets TCP open its window.
func (t *trial) warmCost(work timedWork) (sample, error) {
	turn := t.plan.stretch(10 * time.Millisecond)
	if _, err := work(turn); err != nil {
		return sample{}, err
	}
	return t.cost(func() (float64, error) { return work(turn) })
}

// socketHost returns the host in which an end has its sockets. For an end behind the tunnel,
// that host has a Geneve device, which takes the end's addresses and tunnel keys.
func (s *site) socketHost(e end) *lab.Host {
	if e.tunnel == nil {
		return e.station.host
	}
	if s.remote == nil {
		s.remote = s.Host("remote")
		// The device's UDP socket stays on the leaf, where it was made.
		s.Leaf.Sh("ip link add tunnel mtu 1500 type geneve external; ip link set tunnel netns /proc/%d/fd/%d", os.Getpid(), s.remote.NetNS())
	}
	s.remote.Sh(`ip -batch - <<E
		address flush dev tunnel
		link set tunnel address %[1]v up
		address add %[2]v dev tunnel
		neighbour replace %[3]v lladdr %[4]v dev tunnel
		route replace %[3]v encap ip id %[5]d src %[6]v dst %[7]v csum geneve_opts %[8]d:%[9]d:%08[10]x dev tunnel
E`, e.arrivalMAC, e.own[ipv4], e.peer[ipv4], e.dstMAC, e.tunnel.Datapath, e.tunnel.Src, e.tunnel.Dst,
		traffic.OVNOptionClass, traffic.OVNOptionType, e.tunnel.Option())
	return s.remote
}

// connect opens a connection from the client to the server's listener.
func (t *trial) connect(from *lab.Host, listener *net.TCPListener) (pair traffic.Pair, err error) {
	e := t.route[client]
	// The first SYN may be lost, and the second follows after a second.
	timeout := time.Second + t.plan.longestTrip()
	dialer := net.Dialer{Timeout: timeout, LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(e.own[ipv4], 0))}
	to := netip.AddrPortFrom(e.peer[ipv4], listener.Addr().(*net.TCPAddr).AddrPort().Port())
	var dialled net.Conn
	from.Do(func() { dialled, err = dialer.Dial("tcp4", to.String()) })
	if err != nil {
		return pair, err
	}
	defer dialled.Close()
	launch.Must(t.t, listener.SetDeadline(time.Now().Add(timeout)))
	accepted, err := listener.AcceptTCP()
	if err != nil {
		return pair, err
	}
	pair.From, err = traffic.Take(dialled.(*net.TCPConn), timeout)
	launch.Must(t.t, err)
	pair.To, err = traffic.Take(accepted, timeout)
	launch.Must(t.t, err)
	return pair, nil
}
