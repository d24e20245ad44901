// Package kernel owns the agent's devices, addresses, rules, routes, neighbours, sysctls and lines of
// rt_tables. Everything that it writes outlives the process.
//
// It works on a snapshot of the kernel, so that a pass need not read the kernel each time:
//
//   - read.go fills the snapshot, and watch.go marks it as stale when someone else changes the kernel.
//   - ownership.go decides which objects in the snapshot are the agent's.
//   - plan.go compares the snapshot with a State, and returns the steps that are needed.
//   - write.go carries out the steps, and updates the snapshot.
//
// The caller runs the steps, because other work must happen between them.
package kernel

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// Kernel manages the network namespace in which the process runs. One goroutine plans and writes,
// while Watch runs in another.
type Kernel struct {
	netlink *netlink.Handle
	sender  *nlsock.Sender
	files   tableFiles
	earlier wantedEarlier
	// surveyDue asks Watch for a new survey.
	surveyDue task.Signal

	// mu guards the fields below.
	mu   sync.Mutex
	have *snapshot
	// survey is nil until the first dump of all routes.
	survey *survey
	// stale is set if the kernel must be read again before the snapshot is used.
	stale bool
	// Of all devices and routing tables, only changes to these make the snapshot stale. So the taps
	// of VMs and the routes of FRR, which change all the time, cause no work.
	watchedDevices set[state.Device]
	watchedTables  set[state.Table]
	// bridgeOfTable has the tables that Observe has last given to the provider bridges.
	bridgeOfTable map[state.Table]state.Device
}

// Open connects to the kernel. It reads and writes nothing yet.
func Open() (*Kernel, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	err = handle.SetSocketTimeout(time.Minute)
	if err != nil {
		handle.Close()
		return nil, fmt.Errorf("set the netlink timeout: %w", err)
	}
	sender, err := nlsock.OpenSender(unix.NETLINK_ROUTE)
	if err != nil {
		handle.Close()
		return nil, err
	}
	return &Kernel{
		netlink: handle,
		sender:  sender,
		files:   systemTableFiles,
		earlier: wantedEarlier{
			bridges:   set[state.Bridge]{},
			addresses: set[state.Address]{},
			proxies:   set[state.Proxy]{},
		},
		have:           newSnapshot(),
		surveyDue:      task.NewSignal(),
		stale:          true,
		watchedDevices: set[state.Device]{},
		watchedTables:  set[state.Table]{},
		bridgeOfTable:  map[state.Table]state.Device{},
	}, nil
}

// Close closes the netlink sockets. It changes nothing in the kernel.
func (k *Kernel) Close() {
	k.netlink.Close()
	k.sender.Close()
}

// Forget discards the snapshot, so that the next call reads the kernel again.
func (k *Kernel) Forget() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stale = true
}

// watchDevice starts to watch a device. Until now its changes were ignored, so the snapshot may be
// out of date.
func (k *Kernel) watchDevice(device state.Device) {
	if !k.watchedDevices[device] {
		k.watchedDevices[device] = true
		k.stale = true
	}
}

// watchTable is like watchDevice, for a routing table.
func (k *Kernel) watchTable(table state.Table) {
	if !k.watchedTables[table] {
		k.watchedTables[table] = true
		k.stale = true
	}
}

// refresh reads the kernel if the snapshot is stale.
func (k *Kernel) refresh() error {
	if !k.stale {
		return nil
	}
	have, err := k.read()
	if err != nil {
		return err
	}
	k.have = have
	k.stale = false
	return nil
}

// Observe answers the parts of a query that concern the kernel's objects. It writes nothing.
func (k *Kernel) Observe(q state.Query) (state.Observed, error) {
	k.mu.Lock()
	defer k.mu.Unlock()

	devices := slices.Concat(q.Bridges, q.Devices)
	for _, name := range devices {
		k.watchDevice(name)
	}
	err := k.refresh()
	if err != nil {
		return state.Observed{}, err
	}

	seen := state.Observed{
		Devices:  map[state.Device]state.ObservedDevice{},
		Tables:   k.have.assignTables(q.Bridges, q.ReservedTable),
		Underlay: k.have.underlay(q.BGPNIC),
		Drained:  k.have.drained,
	}
	clear(k.bridgeOfTable)
	for bridge, table := range seen.Tables {
		k.bridgeOfTable[table] = bridge
	}
	if q.Inherited {
		seen.Inherited = k.have.inherited(q.BGPNIC)
	}
	for _, name := range devices {
		l, exists := k.have.links[name]
		if !exists {
			continue
		}
		seen.Devices[name] = state.ObservedDevice{
			Kind:        l.Kind,
			MAC:         l.mac,
			Table:       l.Table,
			NoIPv6:      l.noIPv6,
			Addresses:   k.have.firstAddresses[name],
			SharesTable: k.have.isShared(seen.Tables[name], name),
		}
	}
	return seen, nil
}

// Plan returns the writes that would make the kernel equal to want. It fails if it cannot read the
// kernel completely, since a plan from a part of it could be wrong.
func (k *Kernel) Plan(want *state.State) (Plan, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.watchWanted(want)

	// Planning can reveal devices and tables of the agent's that were not watched, such as those of a
	// former bridge. The snapshot may be out of date on those, so it is read and planned again.
	for {
		err := k.refresh()
		if err != nil {
			return Plan{}, err
		}
		plan, owned := makePlan(k.have, want, k.earlier)
		for device := range owned.bridgeOfDevice {
			k.watchDevice(device)
		}
		for table := range owned.bridgeOfTable {
			k.watchTable(table)
		}
		if !k.stale {
			k.rememberWanted(want, plan)
			return plan, nil
		}
	}
}

// watchWanted watches the devices that a State lists, and the tables of its VRFs.
func (k *Kernel) watchWanted(want *state.State) {
	for _, l := range want.Links {
		k.watchDevice(l.Name)
		if l.Peer != "" {
			k.watchDevice(l.Peer)
		}
		if l.VNI != 0 {
			k.watchTable(l.VNI.Table())
		}
	}
	k.watchTable(want.Claims.Table)
}

// rememberWanted adds a State's objects to those that were wanted earlier. It forgets the older ones
// once a complete State leaves nothing to remove.
func (k *Kernel) rememberWanted(want *state.State, plan Plan) {
	nothingToRemove := len(plan.Unwire) == 0 && len(plan.Release) == 0
	if nothingToRemove && !want.Partial {
		clear(k.earlier.bridges)
		clear(k.earlier.addresses)
		clear(k.earlier.proxies)
	}
	maps.Copy(k.earlier.bridges, setOf(want.Bridges))
	maps.Copy(k.earlier.addresses, setOf(want.Addresses))
	maps.Copy(k.earlier.proxies, setOf(want.Proxies))
}

// Write carries out steps of the latest plan in their order, and returns the error of each.
func (k *Kernel) Write(steps ...Step) []error {
	// The watcher gets the lock after so many steps, so that their events do not pile up.
	const stepsAtOnce = 64
	errs := make([]error, len(steps))
	for start := 0; start < len(steps); start += stepsAtOnce {
		end := min(start+stepsAtOnce, len(steps))
		k.writeLocked(steps[start:end], errs[start:end])
	}
	return errs
}

func (k *Kernel) writeLocked(steps []Step, errs []error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.writeInOrder(steps, errs)
	for i, step := range steps {
		if errs[i] != nil && step.Refused == nil && !step.Minor() {
			k.stale = true // The kernel may not be as the snapshot says.
		}
	}
}

// PlanWithdrawal returns the step that removes the address or the route by which FRR announces a
// prefix, and whether that object exists.
func (k *Kernel) PlanWithdrawal(a state.Announcement) (step Step, exists bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch a.By {
	case state.ByAddress:
		return removal(a.Address()), k.have.addresses.has(a.Address())
	case state.ByRoute:
		return removal(a.Route()), k.have.hasRoute(a.Route())
	}
	return Step{}, false
}

// IsVRF reports whether a device was a VRF when the kernel was last read.
func (k *Kernel) IsVRF(device state.Device) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.have.links[device].Kind == state.KindVRF
}
