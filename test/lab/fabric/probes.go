package fabric

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/test/lab"
)

const probePort = 9000

// probes sends single datagrams, and looks where they arrive. Nothing answers them, so
// each direction is judged by itself.
type probes struct {
	site *Site
	// senders are bound to a source address, and receivers to a destination.
	senders, receivers map[endpoint]int
	sent               int
}

// An endpoint is an address on a host. The leaves have their addresses in common.
type endpoint struct {
	host *lab.Host
	addr netip.Addr
}

func newProbes(s *Site) *probes {
	p := &probes{site: s, senders: map[endpoint]int{}, receivers: map[endpoint]int{}}
	open := func(h *lab.Host, addrs []netip.Addr) {
		for _, addr := range addrs {
			p.senders[endpoint{h, addr}] = p.socket(h, netip.AddrPortFrom(addr, 0))
			p.receivers[endpoint{h, addr}] = p.socket(h, netip.AddrPortFrom(addr, probePort))
		}
	}
	open(s.node.Host, nodeAddresses)
	if s.vm != nil {
		open(s.vm, vmAddresses)
	}
	for _, u := range s.uplinks {
		open(u.leaf.Host, slices.Concat(internetAddresses, serviceAddresses))
	}
	return p
}

func (p *probes) socket(h *lab.Host, local netip.AddrPort) (fd int) {
	domain := unix.AF_INET6
	if local.Addr().Is4() {
		domain = unix.AF_INET
	}
	h.Do(func() {
		var err error
		fd, err = unix.Socket(domain, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		if err == nil {
			p.site.t.Cleanup(func() { unix.Close(fd) })
			err = unix.Bind(fd, sockaddr(local))
		}
		if err != nil {
			p.site.t.Fatalf("%s: open a socket at %v: %v", h.Name, local, err)
		}
	})
	return fd
}

func sockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

// A probe is one datagram. It must reach one of the hosts.
type probe struct {
	from endpoint
	// device, if set, is the uplink that the datagram must take.
	device string
	to     netip.Addr
	hosts  []*lab.Host
}

// plan has a probe from each working leaf to each of the node's addresses, and from the
// node over each next hop of its routes. The VM cannot choose, and may reach either leaf.
func (p *probes) plan(onNode table) (plan []probe) {
	s := p.site
	for family := range families {
		for route, to := range map[netip.Prefix]netip.Addr{defaultRoutes[family]: internetAddresses[family], serviceRoutes[family]: serviceAddresses[family]} {
			var leaves []*lab.Host
			for _, u := range s.uplinks {
				if slices.Contains(onNode[route], u.device()) {
					leaves = append(leaves, u.leaf.Host)
					plan = append(plan, probe{endpoint{s.node.Host, nodeAddresses[family]}, u.device(), to, []*lab.Host{u.leaf.Host}})
				}
			}
			if s.vm != nil && len(leaves) > 0 {
				plan = append(plan, probe{from: endpoint{s.vm, vmAddresses[family]}, to: to, hosts: leaves})
			}
		}
		for _, u := range s.uplinks {
			if !u.works() {
				continue
			}
			from := endpoint{u.leaf.Host, serviceAddresses[family]}
			plan = append(plan, probe{from: from, to: nodeAddresses[family], hosts: []*lab.Host{s.node.Host}})
			if s.vm != nil {
				plan = append(plan, probe{from: from, to: vmAddresses[family], hosts: []*lab.Host{s.vm}})
			}
		}
	}
	return plan
}

// send sends all probes, and returns an error unless they all arrive in time.
func (p *probes) send(onNode table, wait time.Duration) error {
	// Each datagram has a text of its own, so that a late one cannot pass for another.
	underway := map[string]probe{}
	for _, pr := range p.plan(onNode) {
		p.sent++
		text := fmt.Sprint(p.sent)
		underway[text] = pr
		fd := p.senders[pr.from]
		err := unix.BindToDevice(fd, pr.device)
		if err == nil {
			err = unix.Sendto(fd, []byte(text), 0, sockaddr(netip.AddrPortFrom(pr.to, probePort)))
		}
		if err != nil {
			return fmt.Errorf("%v: %w", pr, err)
		}
	}

	var sockets []unix.PollFd
	for _, fd := range p.receivers {
		sockets = append(sockets, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	deadline := time.Now().Add(wait)
	for {
		left := time.Until(deadline)
		p.receive(underway)
		if len(underway) == 0 {
			return nil
		}
		if left <= 0 {
			return fmt.Errorf("these packets are lost: %v", slices.Collect(maps.Values(underway)))
		}
		timeout := unix.NsecToTimespec(left.Nanoseconds())
		_, _ = unix.Ppoll(sockets, &timeout, nil) // After a signal, the loop waits again.
	}
}

// receive takes the probes that have arrived at the right host out of underway.
func (p *probes) receive(underway map[string]probe) {
	buffer := make([]byte, 32)
	for at, fd := range p.receivers {
		for {
			n, err := unix.Read(fd, buffer)
			if err != nil {
				break
			}
			text := string(buffer[:n])
			if slices.Contains(underway[text].hosts, at.host) {
				delete(underway, text)
			}
		}
	}
}

func (pr probe) String() string {
	text := fmt.Sprintf("from %v on %s to %v", pr.from.addr, pr.from.host.Name, pr.to)
	if pr.device != "" {
		text += " over " + pr.device
	}
	return text
}
