package datapath

type flowID string

// graph links the flows by their recirculations.
type graph struct {
	flows map[flowID]flow
	// special holds the flows that have an extra.
	special map[flowID]flow
	// exits counts the flows that leave a stage by each exit.
	exits map[stage]map[exit]int
}

func newGraph() graph {
	return graph{flows: map[flowID]flow{}, special: map[flowID]flow{}, exits: map[stage]map[exit]int{}}
}

// put replaces a flow. One without exits is removed.
func (g graph) put(id flowID, f flow) {
	old := g.flows[id]
	for _, e := range old.exits {
		if g.exits[old.stage][e]--; g.exits[old.stage][e] == 0 {
			delete(g.exits[old.stage], e)
		}
	}
	if len(g.exits[old.stage]) == 0 {
		delete(g.exits, old.stage)
	}
	delete(g.flows, id)
	delete(g.special, id)
	if len(f.exits) == 0 {
		return
	}
	if g.flows[id] = f; f.extra != None {
		g.special[id] = f
	}
	if g.exits[f.stage] == nil {
		g.exits[f.stage] = map[exit]int{}
	}
	for _, e := range f.exits {
		g.exits[f.stage][e]++
	}
}

// extras blames the tap that a special flow's packets come from, or else every tap
// that they can reach.
func (g graph) extras(isTap func(Port) bool) map[Port]Extra {
	found, passed := map[Port]Extra{}, map[stage]Extra{}
	var follow func(in Port, e exit, extra Extra)
	follow = func(in Port, e exit, extra Extra) {
		if to := Port(e.to); !e.recirc && isTap(to) {
			found[to] = max(found[to], extra)
		} else if next := (stage{in, e.to}); e.recirc && passed[next] < extra {
			passed[next] = extra
			for e := range g.exits[next] {
				follow(in, e, extra)
			}
		}
	}
	for _, f := range g.special {
		if isTap(f.in) {
			found[f.in] = max(found[f.in], f.extra)
			continue
		}
		for _, e := range f.exits {
			follow(f.in, e, f.extra)
		}
	}
	return found
}
