package databases

import (
	"log/slog"
	"slices"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovn/sb"
	"ovn-bgp-agent/pkg/vswitch"
)

// routerFlows fetches the Southbound logical flows that the Northbound driver asks for in Intent.WantedFlows.
//
// A monitor of Logical_Flow costs the server a scan of its largest table, and most nodes never need one. So the
// flows have a connection of their own, which is opened when the first router is wanted.
type routerFlows struct {
	store *sb.RouterFlows
	conn  *Connection
	// complete holds the routers whose flows the last call of read has returned in full.
	complete []string
	changed  func()
	// deadline ends the wait for the first flows. It is zero until the connection has been opened.
	deadline time.Time
}

// flowsTimeout is how long the first Intent waits for the flows. Any tenant can give a router several gateways,
// so that wait must be short. It only spares such a router's addresses a withdrawal at each start of the agent.
const flowsTimeout = time.Second

func newRouterFlows(log *slog.Logger, changed func()) *routerFlows {
	store := sb.NewRouterFlows(changed)
	return &routerFlows{store: store, conn: NewConnection(store, log, changed), changed: changed}
}

// read returns the flows that have arrived. While the server is lost or silent they are kept, and marked as old.
func (f *routerFlows) read() (flows map[intent.RouterFlow]bool) {
	flows, f.complete = f.store.Snapshot()
	if len(flows) == 0 {
		return nil
	}
	if current, _ := f.conn.conn.Load().Current(); !current {
		flows[intent.RouterFlow{Kind: intent.FlowsOutOfDate}] = true
	}
	return flows
}

// want requests the flows of some routers. It reports whether the last read lacked any that are worth a wait.
func (f *routerFlows) want(cfg config.Config, local vswitch.Snapshot, routers []string) (pending bool) {
	f.store.Want(routers)
	endpoint := bindingsEndpoint(cfg, local)
	if len(routers) == 0 || endpoint.Remote == "" {
		return false
	}
	// The bindings have the same endpoint, and report what is wrong with it.
	if err := f.conn.Use(endpoint); err != nil {
		return false
	}
	if f.deadline.IsZero() {
		f.deadline = time.Now().Add(flowsTimeout)
		time.AfterFunc(flowsTimeout, f.changed)
	}
	return !slices.Equal(routers, f.complete) && !f.conn.unreachable() && time.Now().Before(f.deadline)
}

func (f *routerFlows) close() { f.conn.Close() }
