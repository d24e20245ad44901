package sb

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/task"
)

// This file reads the logical flows of a router with several gateways. intent.RouterFlow says why they are needed.

// stageKey is the key in a flow's external_ids that names its table.
const stageKey = "stage-name"

// flowsOfDatapath selects the flows of one router. The flows that name a port are never shared with another
// datapath, so none of them is in a datapath group.
func flowsOfDatapath(id string) ovsdb.Clause {
	return ovsdb.EqualsUUID(tableFlow, "logical_datapath", id)
}

// parseRouterFlow reads a flow that routes or translates packets, and reports whether the row is one.
func parseRouterFlow(r *flowRow) (_ intent.RouterFlow, valid bool) {
	switch r.ExternalIDs[stageKey] {
	case "lr_in_dnat":
		return parseTranslation(r.Match)
	case "lr_in_ip_routing", "lr_in_ip_routing_ecmp":
		return parseRoute(r.Match, r.Actions)
	}
	return intent.RouterFlow{}, false
}

// parseTranslation reads a match that starts with `ip && ip4.dst == IP && inport == "PORT"`.
func parseTranslation(match string) (_ intent.RouterFlow, valid bool) {
	_, rest, _ := strings.Cut(match, ".dst == ")
	address, _, _ := strings.Cut(rest, " ")
	ip, err := netip.ParseAddr(address)
	port := quotedAfter(match, "inport == ")
	return intent.RouterFlow{Port: port, Kind: intent.FlowTranslation, IP: ip}, err == nil && port != ""
}

// parseRoute reads a route whose actions set the next hop and the port, as in
// `reg0 = 192.0.2.1; ...; outport = "PORT";`. An IPv6 next hop goes to xxreg0.
func parseRoute(match, actions string) (_ intent.RouterFlow, valid bool) {
	port := quotedAfter(actions, "outport = ")
	if strings.Contains(actions, ".dst;") { // The next hop is the packet's own destination.
		return intent.RouterFlow{Port: port, Kind: intent.FlowSubnetRoute}, port != ""
	}

	// The match of an ECMP path has no address, so its next hop has to tell the family.
	family := netip.IPv4Unspecified()
	hasIPv6NextHop := strings.Contains(actions, "xxreg0 = ")
	if strings.Contains(match, "ip6.") || (hasIPv6NextHop && !strings.Contains(match, "ip4.")) {
		family = netip.IPv6Unspecified()
	}
	kind := intent.FlowOtherRoute
	if strings.HasSuffix(match, "/0") {
		kind = intent.FlowDefaultRoute
	}
	return intent.RouteFlow(port, kind, family), port != ""
}

// quotedAfter returns the quoted name that follows a prefix somewhere in a text, or "".
func quotedAfter(text, prefix string) string {
	_, rest, _ := strings.Cut(text, prefix)
	quoted, _ := strconv.QuotedPrefix(rest) // After an error the text is empty, and so is the name.
	name, _ := strconv.Unquote(quoted)
	return name
}

// flowKey turns a flow into the key of an index.
func flowKey(f intent.RouterFlow) string {
	return f.Port + " " + strconv.Itoa(int(f.Kind)) + " " + f.IP.String()
}

// putRouterFlow stores a flow, or deletes it.
func (t *topology) putRouterFlow(r *flowRow, deleted bool) {
	flow, valid := parseRouterFlow(r)
	t.routerFlows.Put(&driver.Row{Table: tableFlow, ID: r.UUID, Name: flowKey(flow)}, deleted || !valid)
}

func (t *topology) hasRouterFlow(f intent.RouterFlow) bool {
	return t.routerFlowsByKey.First(flowKey(f)) != nil
}

// needRouterFlows requires the logical flows of a router, if it has several gateways.
func (t *tables) needRouterFlows(n driver.Needs, router string) {
	if t.gatewaysOf(router, nil).Several() {
		n.Require(flowsOfDatapath(router))
	}
}

// RouterFlows is an ovsdb.Store that holds the logical flows of some routers, for the Northbound driver.
type RouterFlows struct {
	ovsdb.Replica[*wantedFlows]
	// routers holds the names of the routers.
	routers        atomic.Pointer[[]string]
	routersChanged task.Signal
}

// NewRouterFlows returns an empty RouterFlows, which calls changed after each load and each update.
func NewRouterFlows(changed func()) *RouterFlows {
	f := &RouterFlows{routersChanged: task.NewSignal()}
	f.New = func() *wantedFlows {
		return &wantedFlows{datapaths: map[string]string{}, flows: map[string]intent.RouterFlow{}}
	}
	f.Changed = func(*wantedFlows) { changed() }
	f.Select = func(w *wantedFlows) ovsdb.Needs { return w.needs(ovsdb.Value(f.routers.Load())) }
	f.Reselect = f.routersChanged
	return f
}

// Database implements ovsdb.Store.
func (*RouterFlows) Database() ovsdb.Database {
	return ovsdb.Database{Name: databaseName, Tables: []ovsdb.Table{
		{Name: tableDatapath, Model: &datapathRow{}, Rows: ovsdb.ByValue, Keys: datapathTable.Keys},
		{Name: tableFlow, Model: &flowRow{}, Rows: ovsdb.ByValue, Keys: flowTable.Keys},
	}}
}

// Want sets the names of the routers. The list must not be modified afterwards.
func (f *RouterFlows) Want(routers []string) {
	previous := f.routers.Swap(&routers)
	if !slices.Equal(routers, ovsdb.Value(previous)) {
		f.routersChanged.Send()
	}
}

// Snapshot returns the flows that have arrived, and the names of the wanted routers whose flows are all among them.
func (f *RouterFlows) Snapshot() (flows map[intent.RouterFlow]bool, complete []string) {
	f.Read(func(w *wantedFlows) {
		flows = make(map[intent.RouterFlow]bool, len(w.flows))
		for _, flow := range w.flows {
			flows[flow] = true
		}
		for _, router := range ovsdb.Value(f.routers.Load()) {
			if w.answered.CoverAll(w.needs([]string{router})) {
				complete = append(complete, router)
			}
		}
	})
	return flows, complete
}

// wantedFlows holds the rows of RouterFlows.
type wantedFlows struct {
	// datapaths holds the UUID of each router's datapath, by the router's name.
	datapaths map[string]string
	// flows is keyed by UUID.
	flows map[string]intent.RouterFlow
	// answered holds the conditions for which the server has sent all rows.
	answered ovsdb.Conditions
}

// Add stores or deletes a row, or notes that the server has answered new conditions.
func (w *wantedFlows) Add(change ovsdb.Change) {
	switch r := change.Row.(type) {
	case ovsdb.Answered:
		w.answered = r.Conditions
	case *datapathRow:
		name := r.ExternalIDs["name"]
		if !change.Deleted {
			w.datapaths[name] = r.UUID
		} else if w.datapaths[name] == r.UUID {
			delete(w.datapaths, name)
		}
	case *flowRow:
		delete(w.flows, r.UUID)
		if flow, valid := parseRouterFlow(r); valid && !change.Deleted {
			w.flows[r.UUID] = flow
		}
	}
}

// needs selects the flows of the routers with some names.
func (w *wantedFlows) needs(routers []string) (needs ovsdb.Needs) {
	for _, name := range routers {
		needs = append(needs, ovsdb.IncludesPairs(tableDatapath, "external_ids", "name", name))
		if id := w.datapaths[name]; id != "" {
			needs = append(needs, flowsOfDatapath(id))
		}
	}
	return needs
}
