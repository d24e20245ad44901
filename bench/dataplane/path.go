package dataplane

import (
	"fmt"
	"regexp"
	"strconv"

	"ovn-bgp-agent/bench/dataplane/result"
	"ovn-bgp-agent/bench/launch"
)

// flowCookie selects the flows that give frames the bridge's MAC.
const flowCookie = "cookie=999/-1"

// pathCounters are the counters of a node that tell which path its frames took.
type pathCounters struct {
	// routed counts the frames that the kernel has forwarded.
	routed int
	// upcalls counts the frames that were handed to ovs-vswitchd, whose time is not measured.
	upcalls int
}

var missedLookups = regexp.MustCompile(`lookups:.* missed:(\d+)`)

func (l *lane) counters() pathCounters {
	forwarded := l.node.Forwarded()
	t := pathCounters{routed: int(forwarded.IPv4 + forwarded.IPv6)}
	if !l.wholePath {
		return t
	}
	shown := l.node.Run("ovs-dpctl", "show")
	match := missedLookups.FindStringSubmatch(shown)
	if match == nil {
		l.t.Fatalf("%s: ovs-dpctl shows no count of missed lookups: %s", l.arm, shown)
	}
	var err error
	t.upcalls, err = strconv.Atoi(match[1])
	launch.Must(l.t, err)
	return t
}

func (t pathCounters) since(before pathCounters) pathCounters {
	return pathCounters{routed: t.routed - before.routed, upcalls: t.upcalls - before.upcalls}
}

// check returns an error if the frames did not take the path that their arm is meant to measure.
func (t pathCounters) check(arm result.Arm, delivered int) error {
	// Neighbour discovery and the like add a few packets.
	strays := 10 + delivered/100
	byKernel := arm == result.Classic || arm == result.Bridge
	switch {
	case t.upcalls > strays:
		return fmt.Errorf("%s: %d of %d frames missed OVS's kernel datapath", arm, t.upcalls, delivered)
	case byKernel && t.routed < delivered-strays:
		return fmt.Errorf("%s: the kernel forwarded only %d of %d frames", arm, t.routed, delivered)
	case !byKernel && t.routed > strays:
		return fmt.Errorf("%s: %d of %d frames fell back to the kernel", arm, t.routed, delivered)
	}
	return nil
}

// checkFlows ends the run unless the agent's flows are absent in the arm noflows, and
// present in the others.
func (l *lane) checkFlows() {
	if !l.wholePath || l.agent == nil {
		return
	}
	if flows := l.node.OFCtl("--no-stats", "dump-flows", bridge, flowCookie); (flows == "") != (l.arm == result.NoFlows) {
		l.t.Fatalf("%s: the cookie-999 flows are %q", l.arm, flows)
	}
}
