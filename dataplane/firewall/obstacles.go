package firewall

import (
	"cmp"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// Obstacles says what keeps the flow cache from skipping netfilter. Each string names a rule, as the subject
// of a sentence, or is empty.
type Obstacles struct {
	// Forward is on the way of the packets that the host routes or bridges.
	Forward string
	// TunnelIn is on the way of the Geneve packets that the host receives, and TunnelOut of those that it sends.
	TunnelIn, TunnelOut string
	// Devices holds what is at the ingress or the egress of single devices, by their names. It is right for a
	// device in any role.
	Devices ByDevice
	// Ends is the part of Devices that matters for a tap or an uplink. The egress chain of such a device still
	// sees the cached packets, so it is an obstacle only if it would rewrite them a second time.
	Ends ByDevice
	// ReadsState is set if a rule on the forwarding way acts on the state of a connection, or does NAT.
	ReadsState bool
}

// ByDevice holds obstacles by the name of a device. A name that ends in "*" is a prefix.
type ByDevice map[string]string

// Of returns the obstacle of one device, or "".
func (b ByDevice) Of(device string) string {
	obstacle := b[device]
	for length := len(device); obstacle == "" && len(b) > 0 && length >= 0; length-- {
		obstacle = b[device[:length]+"*"]
	}
	return obstacle
}

func (b *ByDevice) note(devices []string, obstacle string) {
	if obstacle == "" {
		return
	}
	if *b == nil {
		*b = ByDevice{}
	}
	for _, device := range devices {
		(*b)[device] = cmp.Or((*b)[device], obstacle)
	}
}

// CacheInspector finds the obstacles, and remembers what it has read of nftables, whose rule set may be huge.
// The zero value is ready to use.
type CacheInspector struct {
	nftables *nftSnapshot
}

// ForgetNftables must be called after every notification of nftables, and when some may have been lost.
// Even an element of a set can decide which rules a packet reaches.
func (c *CacheInspector) ForgetNftables() { c.nftables = nil }

// Obstacles inspects nftables, iptables-legacy and the other users of netfilter's hooks. It reads no rule
// of a NAT chain. An error that wraps nlsock.ErrInterrupted means that the rules changed meanwhile. After any
// error, nothing is known to be free of obstacles.
func (c *CacheInspector) Obstacles() (Obstacles, error) {
	nftables := c.nftables
	c.ForgetNftables() // What has failed is not remembered.
	if nftables == nil || nftables.isVolatile {
		nftables = readNftables(ruleSet{dump: dumpFromKernel})
	}
	var i inspection
	legacy, legacyErr := i.legacyChains()
	i.inspectChains(slices.Concat(nftables.chains, legacy))
	err := cmp.Or(nftables.err, legacyErr, i.inspectHooks())
	if err != nil {
		return Obstacles{}, err
	}
	c.nftables = nftables
	return i.found, nil
}

// inspection is the state of one search for obstacles.
type inspection struct {
	found Obstacles
	// mayBeUntracked holds the IP protocols of which a rule may exempt packets from connection tracking.
	mayBeUntracked [256]bool
}

// hookedChain is a base chain of either kind of table.
type hookedChain struct {
	baseChain
	source chainSource
	id     chainID
}

func (i *inspection) legacyChains() ([]hookedChain, error) {
	var chains []hookedChain
	for _, family := range legacyFamilies {
		names, err := family.tableNames()
		if errors.Is(err, errMayHaveNAT) {
			i.found.ReadsState = true
		} else if err != nil {
			return nil, err
		}
		for _, name := range names {
			t, err := family.readTable(name, name != "nat")
			if err != nil {
				return nil, err
			}
			chains = append(chains, t.hookedChains()...)
		}
	}
	return chains, nil
}

// way is one of the ways through the host that cached packets skip.
type way struct {
	obstacle *string
	traffic  []traffic
}

func (w way) note(obstacle string) { *w.obstacle = cmp.Or(*w.obstacle, obstacle) }

// forwarded is the traffic that the host routes, and that any device may carry.
var forwarded = []traffic{anyTCP, anyUDP}

// waysThrough returns the ways that pass a hook of IP or of a bridge.
func (i *inspection) waysThrough(family uint8, hook uint32) []way {
	forward := way{&i.found.Forward, forwarded}
	in := way{&i.found.TunnelIn, []traffic{geneve}}
	out := way{&i.found.TunnelOut, []traffic{geneve}}
	switch family {
	case unix.NFPROTO_ARP:
		return nil
	case unix.NFPROTO_BRIDGE: // The host may route, and end tunnels, on a bridge's own device.
		return []way{forward, in, out}
	}
	return map[uint32][]way{
		unix.NF_INET_PRE_ROUTING:  {forward, in},
		unix.NF_INET_LOCAL_IN:     {in},
		unix.NF_INET_FORWARD:      {forward},
		unix.NF_INET_LOCAL_OUT:    {out},
		unix.NF_INET_POST_ROUTING: {forward, out},
	}[hook]
}

func (c baseChain) isOnDevices() bool {
	return c.table.family == unix.NFPROTO_NETDEV || c.hook == hookInetIngress
}

func (c baseChain) seesFrames() bool {
	return c.isOnDevices() || c.table.family == unix.NFPROTO_BRIDGE
}

// mayPrecedeConntrack reports whether the chain may see a packet before connection tracking does.
func (c baseChain) mayPrecedeConntrack() bool {
	const conntrackPriority = -200
	tracksHere := c.hook == unix.NF_INET_PRE_ROUTING || c.hook == unix.NF_INET_LOCAL_OUT
	return c.seesFrames() || tracksHere && c.priority <= conntrackPriority
}

func (i *inspection) inspectChains(chains []hookedChain) {
	// The early chains come first, because they decide whether the others can see an untracked packet.
	for _, early := range []bool{true, false} {
		for _, c := range chains {
			if c.mayPrecedeConntrack() == early {
				i.inspectChain(c)
			}
		}
	}
}

func (i *inspection) inspectChain(c hookedChain) {
	if c.isOnDevices() {
		obstacle, met := i.walkSamples(c, forwarded, needsEveryPacket)
		atEnd := obstacle
		if c.hook == unix.NF_NETDEV_EGRESS {
			atEnd, _ = i.walkSamples(c, forwarded, rewrites)
		}
		i.found.Devices.note(c.devices, cmp.Or(obstacle, atEnd))
		i.found.Ends.note(c.devices, atEnd)
		i.found.ReadsState = i.found.ReadsState || met&readsState != 0
		return
	}

	for _, way := range i.waysThrough(c.table.family, c.hook) {
		isForward := way.obstacle == &i.found.Forward
		if c.isNAT {
			i.found.ReadsState = i.found.ReadsState || isForward && c.hasRules
			continue
		}
		obstacle, met := i.walkSamples(c, way.traffic, needsEveryPacket)
		way.note(obstacle)
		i.found.ReadsState = i.found.ReadsState || isForward && met&readsState != 0
	}
}

// walkSamples returns the first obstacle that some traffic meets in a base chain, and the traits of all
// steps that it reaches.
func (i *inspection) walkSamples(c hookedChain, all []traffic, forbidden traits) (obstacle string, met traits) {
	for _, t := range all {
		for _, state := range i.statesAt(c, t) {
			for _, s := range samplesOf(t, state, c.table.family, c.seesFrames()) {
				w := newWalk(c.source, &s, forbidden)
				obstacle = cmp.Or(obstacle, w.obstacle(c.id, c.hasDropPolicy))
				met |= w.met
				if w.met&untracks != 0 {
					i.mayBeUntracked[t.protocol()] = true
				}
			}
		}
	}
	return obstacle, met
}

// statesAt returns the states in which a chain may see the cached packets of some traffic.
func (i *inspection) statesAt(c hookedChain, t traffic) []connectionState {
	switch {
	case c.mayPrecedeConntrack():
		return append(t.trackedStates(), stateUntracked, stateInvalid)
	case i.mayBeUntracked[t.protocol()]:
		return append(t.trackedStates(), stateUntracked)
	}
	return t.trackedStates()
}
