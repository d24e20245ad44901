package controlplane

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

// This file measures what it costs the embedded speaker to follow a peer that
// offers many routes.

// importRate is how many times a second the peer offers or withdraws one more route.
const importRate = 5

const importingPeer = `[peer:bird]
address = 192.0.2.1
remote_as = 64500
import_prefixes = 10.0.0.0/8+
`

const birdConfig = `router id 192.0.2.1;
protocol device {}
protocol static many { ipv4; %s }
protocol static one { ipv4; disabled; route 10.0.0.0/8 unreachable; }
protocol bgp { local as 64500; neighbor 192.0.2.2 as %d; direct; passive; ipv4 { import none; export all; next hop self; }; }
`

func (s *site) imports(t lab.T, opts options, run *Run) {
	l := lab.New(t)
	node, bird := s.newNode(l, lab.NodeSpec{}, s.db.Remote()), l.Host("bird")
	lab.Link(node.Host, "eth2", bird, "node")
	node.AddAddress("eth2", "192.0.2.2/24")
	bird.AddAddress("node", "192.0.2.1/24")
	var routes strings.Builder
	for i := range opts.imports {
		fmt.Fprintf(&routes, "route %s/32 unreachable;\n", netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}))
	}
	bird.WriteFile("/run/bird.conf", fmt.Sprintf(birdConfig, &routes, lab.NodeAS))
	bird.Start("bird", "-f", "-c", "/run/bird.conf", "-s", "/run/bird.ctl")

	tr := &trial{site: s, t: t, opts: opts, run: run, node: node, usage: trackUsage(t, node)}
	spec := tr.agentSpec()
	spec.Config += importingPeer
	spec.NoWait = false
	tr.agent = node.StartAgent(spec)
	l.Until("the imported routes", func() bool {
		tr.settle()
		return strings.Count(node.Run("ip", "route", "show", "proto", fmt.Sprint(state.LearnedProtocol)), " via ") == opts.imports
	})

	update := func(times int) {
		start := time.Now()
		for i := range times {
			bird.Run("birdc", "-s", "/run/bird.ctl", [...]string{"enable one", "disable one"}[i%2])
			time.Sleep(time.Until(start.Add(time.Duration(i+1) * time.Second / importRate)))
		}
		tr.settle()
	}
	updates := 2 * max(1, int(opts.churn.Seconds()*importRate/2))
	// The first series of updates is not measured, because the fast path catches up with
	// the first routes only after a pause.
	update(updates)
	var before, after status.Status
	tr.agent.Status(&before)
	cpu := tr.usage.cpu()
	update(updates)
	run.ImportCPU = &Figure{Value: 100 * (tr.usage.cpu() - cpu).Seconds() * importRate / float64(updates)}
	tr.agent.Status(&after)
	// An agent that lags merges updates. It would have needed more CPU time to keep up.
	run.ImportCPU.AtLeast = after.Writes-before.Writes < uint64(updates) //nolint:gosec // It is positive.
}
