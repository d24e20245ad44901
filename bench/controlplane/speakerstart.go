package controlplane

import (
	"fmt"
	"time"

	"ovn-bgp-agent/test/lab"
)

// This file measures a cold start with the embedded speaker. It needs no address on bgp-nic, for each of which
// the kernel walks all the others. So the time is until a peer has put every route into its own kernel.

const (
	listeningPeer = `[peer:leaf]
address = 192.0.2.5
remote_as = 64501
`
	leafConfig = `router id 192.0.2.5;
protocol device {}
protocol kernel { ipv4 { export all; }; }
protocol bgp { local as 64501; neighbor 192.0.2.6 as %d; direct; passive; graceful restart; ipv4 { import all; export none; }; }
`
)

// newSpeakerTrial returns a trial on a node without FRR. It watches a BIRD that takes the node's routes, and that
// the agent must have as its listeningPeer.
func (s *site) newSpeakerTrial(t lab.T, l *lab.Lab, opts options, run *Run) *trial {
	node := s.newNode(l, lab.NodeSpec{}, s.db.Remote())
	leaf := l.Host("listener")
	lab.Link(node.Host, "eth3", leaf, "node")
	node.AddAddress("eth3", "192.0.2.6/30")
	leaf.AddAddress("node", "192.0.2.5/30")
	tr := &trial{site: s, t: t, opts: opts, run: run, node: node, writer: dial(t, s.db), watcher: watchHostRoutes(t, leaf)}
	startBIRD(leaf, fmt.Sprintf(leafConfig, lab.NodeAS))
	l.Until("the leaf to listen", func() bool { return leaf.Run("ss", "-Hltn", "sport", "179") != "" })
	tr.usage = trackUsage(t, node.Host)
	return tr
}

func (s *site) speakerStarts(t lab.T, opts options, run *Run) {
	var starts, cpus []Figure
	for range opts.starts {
		within(t, func(t lab.T) {
			tr := s.newSpeakerTrial(t, lab.New(t), opts, run)
			tr.writer.transact() // Once the server answers, it has cleaned up after the previous client.
			spec := tr.agentSpec()
			spec.Config += listeningPeer
			starts = append(starts, tr.timed(s.cloud.exposed(run.Case.tenants()), true, func() time.Time {
				start := time.Now()
				tr.node.StartAgent(spec)
				return start
			}))
			cpus = append(cpus, Figure{Value: tr.usage.cpu().Seconds()})
		})
	}
	run.SpeakerStart = quantile(starts, 0.5)
	run.SpeakerStartCPU = quantile(cpus, 0.5)
}
