package replay

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"ovn-bgp-agent/test/lab"
)

// An ending is the last that a connection sends.
type ending struct {
	name    string
	tcpOnly bool
	frames  []turn
}

type turn struct {
	direction
	shape
}

// reset is off by that much from the sequence number that the other side expects.
func reset(offset int32) shape {
	return shape{name: fmt.Sprint("a reset off by ", offset), packet: func(p *lab.Packet) {
		p.Flags, p.Payload = lab.RST, nil
		p.Seq += uint32(offset)
	}}
}

var (
	ack, fin = segment(lab.ACK), segment(lab.ACK | lab.FIN)

	endings = []ending{
		{"falls silent", false, []turn{{request, small}, {reply, ack}, {request, ack}}},
		{"falls silent after data", false, []turn{{request, ack}, {reply, small}}},
		{"is closed", true, []turn{{request, fin}, {reply, fin}, {request, ack}}},
		{"is half closed", true, []turn{{reply, fin}, {request, ack}}},
		{"is reset by the client", true, []turn{{reply, ack}, {request, reset(0)}}},
		{"is reset by the server", true, []turn{{request, ack}, {reply, reset(0)}}},
		{"gets an old reset", true, []turn{{reply, ack}, {request, reset(-100_000)}, {request, ack}, {reply, ack}}},
		{"gets an inexact reset", true, []turn{{reply, ack}, {request, reset(1000)}, {request, sized(gatewayMTU)}, {reply, ack}}},
	}
)

// An entryKey names a connection's entries on a node, in the host's zone or in OVN's.
// OVN's zones are not told apart, since it may number them anew.
type entryKey struct {
	connection, node string
	host             bool
}

// An entry is what conntrack holds of a connection that has ended.
type entry struct {
	state string
	// The entry goes between these times after the connection's last frame.
	earliest, latest time.Duration
}

func (e entry) String() string {
	return fmt.Sprintf("%s for %.0f to %.0f s", e.state, e.earliest.Seconds(), e.latest.Seconds())
}

// An endedConnection knows between which times its last frame was sent.
type endedConnection struct {
	name     string
	from, to time.Time
}

// endConnections has connections end in each way after some seconds of hits, and compares
// when conntrack will forget them.
func (k *take) endConnections() {
	// After two seconds conntrack takes UDP for a stream. The rest shows a timeout that hits did not renew.
	const busyTime = 4 * time.Second
	// The guard corrects conntrack once a connection's flows have expired from the cache.
	const correctionDelay = 6 * time.Second
	var all []*connection
	groups := make([][]*connection, len(endings))
	for i, e := range endings {
		paths := k.pathsLike("uplink")
		k.random.Shuffle(len(paths), func(a, b int) { paths[a], paths[b] = paths[b], paths[a] })
		others := k.pathsLike("tap to t")
		groups[i] = k.newConnections(append(paths[:2], others[k.random.IntN(len(others))]))
		groups[i] = slices.DeleteFunc(groups[i], func(c *connection) bool { return e.tcpOnly && !c.tcp })
		all = append(all, groups[i]...)
	}
	k.open(all)
	k.phase = "before the end"
	k.heat(all, sized(gatewayMTU))
	k.keepSending(all, func() { time.Sleep(busyTime) })
	for range 3 {
		k.exchange(all, sized(gatewayMTU), request, reply)
	}
	ended := map[*connection]endedConnection{}
	for i, e := range endings {
		k.phase = e.name
		var from time.Time
		for _, t := range e.frames {
			from = time.Now()
			k.exchange(groups[i], t.shape, t.direction)
		}
		for _, c := range groups[i] {
			ended[c] = endedConnection{fmt.Sprintf("%v, port %d, which %s", c, c.sides[request].local.Port(), e.name), from, time.Now()}
		}
	}

	if k.cached() {
		time.Sleep(correctionDelay)
	}
	var differences []string
	for range 20 {
		k.entries = k.readEntries(all, ended)
		if !k.cached() {
			break
		}
		if differences = k.compareEntries(ended); len(differences) == 0 {
			break
		}
		time.Sleep(300 * time.Millisecond)
	}
	if len(k.entries) == 0 {
		k.problem("conntrack has none of the connections")
	}
	k.problems = append(k.problems, differences...)
}

var tcpStates = []string{"NONE", "SYN_SENT", "SYN_RECV", "ESTABLISHED", "FIN_WAIT", "CLOSE_WAIT", "LAST_ACK", "TIME_WAIT", "CLOSE", "SYN_SENT2"}

func (k *take) readEntries(conns []*connection, ended map[*connection]endedConnection) map[entryKey][]entry {
	entries := map[entryKey][]entry{}
	for _, n := range k.nodes {
		before := time.Now()
		flows := k.conntrack(n)
		after := time.Now()
		for _, f := range flows {
			c := connectionOf(f, conns)
			if c == nil {
				continue
			}
			// The kernel rounds down to whole seconds.
			left := time.Duration(f.TimeOut) * time.Second
			e := entry{
				state:    fmt.Sprintf("%s>%s mark %#x", f.Forward.SrcIP, f.Forward.DstIP, f.Mark),
				earliest: before.Add(left).Sub(ended[c].to), latest: after.Add(left + time.Second).Sub(ended[c].from),
			}
			if tcp, ok := f.ProtoInfo.(*netlink.ProtoInfoTCP); ok {
				e.state += " " + tcpStates[tcp.State]
			}
			key := entryKey{ended[c].name, n.Name, inHostZone(f)}
			entries[key] = append(entries[key], e)
		}
	}
	for _, list := range entries {
		slices.SortFunc(list, func(a, b entry) int { return cmp.Or(cmp.Compare(a.state, b.state), cmp.Compare(a.latest, b.latest)) })
	}
	return entries
}

func (k *take) compareEntries(ended map[*connection]endedConnection) (differences []string) {
	// The guard can set only whole seconds.
	const slack = time.Second
	for _, c := range ended {
		for _, n := range k.nodes {
			for _, host := range []bool{false, true} {
				key := entryKey{c.name, n.Name, host}
				// An entry that may have gone by now proves nothing, whether it is there or not.
				mayBeGone := func(e entry) bool { return e.earliest-slack < time.Since(c.from) }
				got, want := k.entries[key], k.reference.entries[key]
				if len(got) != len(want) {
					got, want = slices.DeleteFunc(slices.Clone(got), mayBeGone), slices.DeleteFunc(slices.Clone(want), mayBeGone)
				}
				if !slices.EqualFunc(got, want, func(a, b entry) bool {
					return a.state == b.state && a.earliest <= b.latest+slack && b.earliest <= a.latest+slack
				}) {
					differences = append(differences, fmt.Sprintf("conntrack of %s (host's zone: %t) for %s:\n\twith the cache %v\n\twithout        %v",
						n.Name, host, c.name, got, want))
				}
			}
		}
	}
	slices.Sort(differences)
	return differences
}
