// Package kernel owns the agent's links, addresses, rules, routes, neighbours,
// sysctls and lines of rt_tables. It keeps a snapshot of the kernel, which
// notifications invalidate, and plans writes against it. Everything that it
// writes outlives the process.
package kernel

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// Kernel is the network namespace of the process. One goroutine plans and
// writes, while Watch runs in another.
type Kernel struct {
	netlink *netlink.Handle
	files   tableFiles
	earlier memory

	mu    sync.Mutex
	have  *snapshot
	stale bool
	// The snapshot follows only these devices and tables between reads, so
	// that the taps of VMs and the routes of FRR cause no work.
	watched       set[state.Device]
	watchedTables set[state.Table]
}

// Open connects to the kernel. It reads and writes nothing yet.
func Open() (*Kernel, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	if err := handle.SetSocketTimeout(time.Minute); err != nil {
		handle.Close()
		return nil, fmt.Errorf("set the netlink timeout: %w", err)
	}
	return &Kernel{
		netlink: handle,
		files:   systemTableFiles,
		earlier: memory{set[state.Bridge]{}, set[state.Address]{}, set[state.Proxy]{}},

		have:          newSnapshot(),
		stale:         true,
		watched:       set[state.Device]{},
		watchedTables: set[state.Table]{},
	}, nil
}

// Close frees the socket and changes nothing.
func (k *Kernel) Close() { k.netlink.Close() }

// Forget makes the next call read the kernel again.
func (k *Kernel) Forget() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stale = true
}

// follow adds to a watched set. What the snapshot holds of a new member may be old.
func follow[T comparable](k *Kernel, watched set[T], member T) {
	if !watched[member] {
		watched[member], k.stale = true, true
	}
}

func (k *Kernel) refresh() error {
	if !k.stale {
		return nil
	}
	have, err := k.read()
	if err != nil {
		return err
	}
	k.have, k.stale = have, false
	return nil
}

// Observe answers a query. It writes nothing.
func (k *Kernel) Observe(q state.Query) (state.Observed, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	names := append(append([]state.Device{}, q.Bridges...), q.Devices...)
	for _, name := range names {
		follow(k, k.watched, name)
	}
	if err := k.refresh(); err != nil {
		return state.Observed{}, err
	}
	seen := state.Observed{
		Devices:  map[state.Device]state.ObservedDevice{},
		Tables:   k.have.assignTables(q.Bridges, q.Reserved),
		Underlay: k.have.underlay(q.Announcer),
	}
	if q.Inherited {
		seen.Inherited = k.have.inherited(q.Announcer)
	}
	for _, name := range names {
		if l, ok := k.have.links[name]; ok {
			seen.Devices[name] = state.ObservedDevice{Kind: l.Kind, MAC: l.mac, Table: l.Table, NoIPv6: l.noIPv6, Addresses: k.have.firstAddresses[name]}
		}
	}
	return seen, nil
}

// Plan returns the writes that would make the kernel equal to want. It fails
// rather than plan on an incomplete view.
func (k *Kernel) Plan(want *state.State) (Plan, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, l := range want.Links {
		follow(k, k.watched, l.Name)
		if l.Peer != "" {
			follow(k, k.watched, l.Peer)
		}
		if l.VNI != 0 {
			follow(k, k.watchedTables, l.VNI.Table())
		}
	}
	follow(k, k.watchedTables, want.Claims.Table)
	for {
		if err := k.refresh(); err != nil {
			return Plan{}, err
		}
		plan, owner := makePlan(k.have, want, k.earlier)
		for device := range owner.devices {
			follow(k, k.watched, device)
		}
		for table := range owner.tables {
			follow(k, k.watchedTables, table)
		}
		if !k.stale {
			k.remember(want, plan)
			return plan, nil
		}
	}
}

// remember notes what is wanted, and drops the rest once it is cleaned up.
func (k *Kernel) remember(want *state.State, plan Plan) {
	if !want.Partial && len(plan.Unwire)+len(plan.Release) == 0 {
		clear(k.earlier.bridges)
		clear(k.earlier.addresses)
		clear(k.earlier.proxies)
	}
	maps.Copy(k.earlier.bridges, setOf(want.Bridges))
	maps.Copy(k.earlier.addresses, setOf(want.Addresses))
	maps.Copy(k.earlier.proxies, setOf(want.Proxies))
}

// Write carries out one step of the latest plan.
func (k *Kernel) Write(step Step) error {
	if step.Refused != nil {
		return step.Refused
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	err := k.write(step)
	if err != nil && !step.Minor() {
		k.stale = true
	}
	return err
}

// PlanWithdrawal returns the step that removes the address or the route that
// carries a, if it exists.
func (k *Kernel) PlanWithdrawal(a state.Announcement) (Step, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch a.By {
	case state.ByAddress:
		return Step{Op: state.Remove, Object: a.Address()}, k.have.addresses.has(a.Address())
	case state.ByRoute:
		return Step{Op: state.Remove, Object: a.Route()}, k.have.routes.get(keyOf(a.Route())) == plainRoute(a.Route())
	}
	return Step{}, false
}

// IsVRF reports whether a device was a VRF at the last look.
func (k *Kernel) IsVRF(device state.Device) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.have.links[device].Kind == state.KindVRF
}
