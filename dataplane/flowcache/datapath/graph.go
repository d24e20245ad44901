package datapath

// This file follows packets through the datapath's flows, to find the taps that each side effect
// concerns. A packet may match several flows, because OVS recirculates it, as after conntrack.
//
// A stage is an input port with a recirculation ID, and each flow matches in one stage. An exit is an
// output of a flow, or its recirculation to the next stage. A side effect is anything that a flow does
// besides rewriting and forwarding. flow.go defines all three.

// flowID identifies a flow in the datapath; see idOf.
type flowID string

// graph holds the flows that can deliver a cacheable packet, linked by their recirculations.
type graph struct {
	flows map[flowID]flow
	// withEffect holds those of the flows that have a side effect.
	withEffect map[flowID]flow
	// exits has for each stage the exits of its flows, and how many times each occurs.
	exits map[stage]map[exit]int
}

func newGraph() graph {
	return graph{
		flows:      map[flowID]flow{},
		withEffect: map[flowID]flow{},
		exits:      map[stage]map[exit]int{},
	}
}

// put adds a flow, or replaces the one with the same ID. A flow without exits is not kept.
func (g graph) put(id flowID, f flow) {
	g.remove(id)
	if len(f.exits) == 0 {
		return
	}

	g.flows[id] = f
	if f.effect != None {
		g.withEffect[id] = f
	}
	if g.exits[f.stage] == nil {
		g.exits[f.stage] = map[exit]int{}
	}
	for _, e := range f.exits {
		g.exits[f.stage][e]++
	}
}

// remove removes a flow, if the graph has it.
func (g graph) remove(id flowID) {
	f, known := g.flows[id]
	if !known {
		return
	}
	delete(g.flows, id)
	delete(g.withEffect, id)

	counts := g.exits[f.stage]
	for _, e := range f.exits {
		counts[e]--
		if counts[e] == 0 {
			delete(counts, e)
		}
	}
	if len(counts) == 0 {
		delete(g.exits, f.stage)
	}
}

// sideEffects assigns the flows' side effects to taps. If a flow's packets come from a tap, its
// side effect is that tap's. Otherwise it is that of every tap that those packets can reach.
func (g graph) sideEffects(isTap func(Port) bool) map[Port]SideEffect {
	byTap := map[Port]SideEffect{}
	// visited has the greatest side effect that has been carried into each stage. It ends the
	// search where recirculations form a loop.
	visited := map[stage]SideEffect{}

	// follow carries a side effect through an exit, and on to the taps behind it.
	var follow func(inPort Port, e exit, effect SideEffect)
	follow = func(inPort Port, e exit, effect SideEffect) {
		if !e.recirc {
			outPort := Port(e.to)
			if isTap(outPort) {
				byTap[outPort] = max(byTap[outPort], effect)
			}
			return
		}

		next := stage{inPort: inPort, recircID: e.to}
		if visited[next] >= effect {
			return
		}
		visited[next] = effect
		for nextExit := range g.exits[next] {
			follow(inPort, nextExit, effect)
		}
	}

	for _, f := range g.withEffect {
		inPort := f.stage.inPort
		if isTap(inPort) {
			byTap[inPort] = max(byTap[inPort], f.effect)
			continue
		}
		for _, e := range f.exits {
			follow(inPort, e, f.effect)
		}
	}
	return byTap
}
