// Package connections checks that the flow cache leaves conntrack as true as it is without the cache.
// It plays connections of hand-made frames across a node, and looks at what arrives and at the node's
// entries. Every check must also pass without the cache, which shows that it asks for what the kernel does.
package connections

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"ovn-bgp-agent/test/lab"
)

// FirstPort is the lowest port that the connections use, at either end. The ends' own stacks must not
// answer them.
const FirstPort = 30000

// End is one end of a [Path]. Its arrays have IPv4 first, and then IPv6.
type End struct {
	Wire  *lab.Wire
	MAC   net.HardwareAddr
	Hops  [2]net.HardwareAddr
	Addrs [2]netip.Addr
}

// Path leads from a client across a node to a server. The node may translate the client's address. It lets
// only the client open connections, and drops what conntrack finds invalid and the replies of a connection
// with the mark 1. The sysctl nf_conntrack_acct must be on.
type Path struct {
	Node           *lab.Host
	Client, Server End
	// Cached says that the node runs the flow cache.
	Cached bool
	// Strict says that the packets meet the host's conntrack, which checks TCP's window. That of OVS does not.
	Strict bool
	// ReviewPeriod is the time in which the cache reviews all connections.
	ReviewPeriod time.Duration

	mu       sync.Mutex
	ports    uint16
	labels   int
	arrivals map[int]netip.AddrPort // The source with which each labelled frame has arrived.
}

// check is a test of one connection, which has not been opened yet.
type check struct {
	name string
	tcp  bool
	run  func(*Connection)
}

// runAll runs the checks in both families, all at the same time.
func (p *Path) runAll(t *testing.T, checks []check) {
	var running sync.WaitGroup
	for family, name := range []string{"IPv4", "IPv6"} {
		for _, check := range checks {
			running.Go(func() {
				t.Run(check.name+", "+name, func(t *testing.T) {
					c := p.Connection(t, family, check.tcp)
					check.run(c)
					c.ExpectDrops()
				})
			})
		}
	}
	running.Wait()
}

const labelFormat = "connection's frame %08d"

// newLabel returns a number and a payload that tell a frame from all others.
func (p *Path) newLabel() (int, []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.labels++
	return p.labels, fmt.Appendf(nil, labelFormat, p.labels)
}

// arrival reports whether a frame has arrived at either end, and from where.
func (p *Path) arrival(label int) (netip.AddrPort, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.arrivals == nil {
		p.arrivals = map[int]netip.AddrPort{}
	}
	for _, frame := range append(p.Client.Wire.Take(), p.Server.Wire.Take()...) {
		packet := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Lazy)
		if packet.TransportLayer() == nil {
			continue
		}
		port := packet.TransportLayer().TransportFlow().Src().Raw()
		addr, _ := netip.AddrFromSlice(packet.NetworkLayer().NetworkFlow().Src().Raw())
		if number, ok := labelOf(packet); ok {
			p.arrivals[number] = netip.AddrPortFrom(addr, uint16(port[0])<<8|uint16(port[1]))
		}
	}
	from, arrived := p.arrivals[label]
	return from, arrived
}

// optionLabel is a TCP option for experiments. It carries the label of a segment, which so needs no data.
const optionLabel = 253

func labelOf(packet gopacket.Packet) (number int, ok bool) {
	text := packet.TransportLayer().LayerPayload()
	if tcp, isTCP := packet.TransportLayer().(*layers.TCP); isTCP {
		for _, option := range tcp.Options {
			if option.OptionType == optionLabel {
				text = option.OptionData
			}
		}
	}
	_, err := fmt.Fscanf(bytes.NewReader(text), labelFormat, &number)
	return number, err == nil
}

// windowScale gives each side a window of 64 MiB.
const windowScale = 10

// frameOf puts the label into a packet, and the window scale into a SYN.
func frameOf(p lab.Packet, label []byte) []byte {
	if !p.TCP {
		p.Payload = label
		return p.Frame()
	}
	packet := gopacket.NewPacket(p.Frame(), layers.LayerTypeEthernet, gopacket.Default)
	tcp := packet.TransportLayer().(*layers.TCP) //nolint:forcetypeassert // The packet is TCP.
	tcp.Options = []layers.TCPOption{{OptionType: optionLabel, OptionData: label}}
	if tcp.SYN {
		scale := layers.TCPOption{OptionType: layers.TCPOptionKindWindowScale, OptionData: []byte{windowScale}}
		tcp.Options = append(tcp.Options, scale)
	}
	_ = tcp.SetNetworkLayerForChecksum(packet.NetworkLayer())

	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if err := gopacket.SerializePacket(buffer, options, packet); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}
