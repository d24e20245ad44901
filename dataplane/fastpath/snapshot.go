package fastpath

import (
	"errors"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/fastpath/host"
	"ovn-bgp-agent/dataplane/firewall"
	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
)

// This file reads the host into the snapshot, from which plan.go works. The snapshot is divided into
// parts, so that a refresh reads only those that may have changed. Such a part is called stale.

// part is a set of jobs for a refresh, a bit for each. Most are the reading of one part
// of the snapshot.
type part uint16

const (
	partLinks part = 1 << iota
	partSysctls
	partRules
	partLocalTable
	partMainTable
	partBridgeTables
	partIPsec
	partNftables
	partIptablesLegacy

	// partFilters checks the tc filters, the agent's and those of others. It is the first job
	// that reads nothing into the snapshot.
	partFilters
	// partPlan makes a new plan, even if no read has found a change.
	partPlan
	// partBulkRules and partBulkPlan are partRules and partPlan at the pace of bulk work.
	partBulkRules
	partBulkPlan

	noParts   part = 0
	allParts       = partBulkPlan<<1 - 1
	planParts      = partPlan | partBulkPlan
	// polledParts can change without an event.
	polledParts = partLinks | partSysctls | partIptablesLegacy
	// bulkParts change thousands of times in a burst, and can wait a little.
	bulkParts = partMainTable | partBridgeTables | partBulkRules | partBulkPlan
)

// snapshot is a copy of what the host's forwarding depends on.
type snapshot struct {
	links      map[int]host.Link
	sysctls    host.Sysctls
	rules      map[host.Rule]struct{}
	localTable []nlsock.Route
	mainTable  []nlsock.Route
	// mainTableThinned is set if mainTable lacks learned routes (maintable.go). checksSource is set while an uplink
	// has rp_filter on, so that fewer may be left out.
	mainTableThinned bool
	checksSource     bool
	// readAhead, if set, serves as the next reading of the main table.
	readAhead *mainTableReading
	// mainTableVersion grows whenever a dump or an event changes the main table in a way that may
	// change the plan.
	mainTableVersion uint64
	bridgeRoutes     map[bridgeRoute]struct{}
	ipsec            []host.Policy
	nftables         []firewall.Finding
	iptablesLegacy   []firewall.Finding

	// rulesReadAt is the time of the last dump of rules that may have missed one. A dump
	// for partBulkRules that finds no difference does not count: it confirms the one before.
	rulesReadAt time.Time

	// complete holds the parts whose last read succeeded, or was only interrupted after
	// an earlier one had succeeded.
	complete part
	// failures holds the error of each part whose read has failed.
	failures map[part]error
}

// bridgeRoute is a route in the table of a provider bridge.
type bridgeRoute struct {
	table state.Table
	to    netip.Prefix
	// device and hasGateway are set only for a plain route.
	device     int
	hasGateway bool
	// rejects is set for an unreachable, prohibit or blackhole route.
	rejects bool
}

func newBridgeRoute(route nlsock.Route) bridgeRoute {
	result := bridgeRoute{table: route.Table, to: route.To}
	result.rejects = route.Type == unix.RTN_UNREACHABLE || route.Type == unix.RTN_PROHIBIT ||
		route.Type == unix.RTN_BLACKHOLE
	if isPlain(route) {
		result.device = route.OnlyHop().Device
		result.hasGateway = route.OnlyHop().HasGateway()
	}
	return result
}

// isPlain reports whether a route is what "ip route add TO [via GATEWAY] dev DEVICE" makes.
// The agent's own routes in a bridge's table are of that kind.
func isPlain(route nlsock.Route) bool {
	const defaultMetric6 = 1024
	isStaticUnicast := route.Type == unix.RTN_UNICAST && route.Protocol == unix.RTPROT_BOOT
	hasUsualMetric := route.Metric == 0 || route.Metric == defaultMetric6 && route.To.Addr().Is6()
	hasPlainHop := route.OnlyHop().Device != 0 && route.NexthopID == 0 && !route.HasForeignGateway()
	hasOptions := route.Selective || route.Source.IsValid() || route.Encapsulates || route.HasOtherOptions
	return isStaticUnicast && hasUsualMetric && hasPlainHop && !hasOptions
}

func (s *snapshot) isComplete(p part) bool { return s.complete&p != 0 }

// read reads some parts from the host. It reports whether anything that the plan depends
// on has changed, and which parts must be tried again.
func (s *snapshot) read(parts part, opts Options, bridges []state.FastBridge) (changed bool, toRetry part) {
	if opts.BypassFirewall {
		parts &^= partNftables | partIptablesLegacy
	}
	onlyConfirmsRules := parts&partBulkRules != 0 && parts&partRules == 0
	if onlyConfirmsRules {
		parts |= partRules
	}

	for p := partLinks; p < partFilters; p <<= 1 {
		if parts&p == 0 {
			continue
		}
		differs, err := s.readUninterrupted(p, bridges)
		confirmed := onlyConfirmsRules && !differs && err == nil
		if p == partRules && !confirmed {
			s.rulesReadAt = time.Now()
		}
		if err != nil {
			toRetry |= p
		}
		outcomeChanged := s.noteOutcome(p, err)
		changed = changed || differs || outcomeChanged
	}
	return changed, toRetry
}

// noteOutcome records whether a part could be read, and reports whether that is news.
func (s *snapshot) noteOutcome(p part, err error) (changed bool) {
	if err == nil {
		changed = !s.isComplete(p)
		s.complete |= p
		delete(s.failures, p)
		return changed
	}
	if errors.Is(err, nlsock.ErrInterrupted) && s.isComplete(p) {
		return false // A busy host is no reason to stand down. The last copy serves until the retry.
	}

	changed = s.failures[p] == nil
	s.complete &^= p
	if s.failures == nil {
		s.failures = map[part]error{}
	}
	s.failures[p] = err
	return changed
}

// readUninterrupted repeats an interrupted dump a few times. It does not pause between the
// attempts, because a pass may be waiting for the lock.
func (s *snapshot) readUninterrupted(p part, bridges []state.FastBridge) (differs bool, err error) {
	const maxAttempts = 4
	for range maxAttempts {
		differs, err = s.readPart(p, bridges)
		if !errors.Is(err, nlsock.ErrInterrupted) {
			break
		}
	}
	return differs, err
}

func (s *snapshot) readPart(p part, bridges []state.FastBridge) (differs bool, err error) {
	switch p {
	case partLinks:
		return update(&s.links, host.Links, maps.Equal)
	case partSysctls:
		return update(&s.sysctls, host.ReadSysctls, deepEqual)
	case partRules:
		return update(&s.rules, host.Rules, maps.Equal)
	case partLocalTable:
		return updateTable(&s.localTable, unix.RT_TABLE_LOCAL)
	case partMainTable:
		return s.updateMainTable()
	case partBridgeTables:
		read := func() (map[bridgeRoute]struct{}, error) { return readBridgeRoutes(bridges) }
		return update(&s.bridgeRoutes, read, maps.Equal)
	case partIPsec:
		return update(&s.ipsec, host.Policies, slices.Equal)
	case partNftables:
		return update(&s.nftables, firewall.Nftables, deepEqual)
	default:
		return update(&s.iptablesLegacy, firewall.Legacy, deepEqual)
	}
}

// update replaces a value with a fresh reading. If the read fails it keeps the old value,
// because a failed read is not an empty set.
func update[T any](value *T, read func() (T, error), equal func(T, T) bool) (differs bool, err error) {
	fresh, err := read()
	if err != nil {
		return false, err
	}
	differs = !equal(*value, fresh)
	*value = fresh
	return differs, nil
}

func updateTable(routes *[]nlsock.Route, table state.Table) (differs bool, err error) {
	read := func() ([]nlsock.Route, error) { return nlsock.ListRoutes(table) }
	equal := func(a, b []nlsock.Route) bool { return slices.EqualFunc(a, b, nlsock.Route.Equal) }
	return update(routes, read, equal)
}

func (s *snapshot) updateMainTable() (differs bool, err error) {
	reading := s.readAhead
	s.readAhead = nil
	if reading == nil {
		reading = new(readMainTable(s.checksSource))
	}
	if reading.err != nil {
		return false, reading.err
	}
	differs = !slices.EqualFunc(s.mainTable, reading.routes, nlsock.Route.Equal)
	if differs {
		s.mainTableVersion++
	}
	s.mainTable = reading.routes
	s.mainTableThinned = reading.thinned
	return differs, nil
}

func deepEqual[T any](a, b T) bool { return reflect.DeepEqual(a, b) }

func readBridgeRoutes(bridges []state.FastBridge) (map[bridgeRoute]struct{}, error) {
	all := map[bridgeRoute]struct{}{}
	for _, bridge := range bridges {
		routes, err := nlsock.ListRoutes(bridge.Table)
		if err != nil {
			return nil, err
		}
		for _, route := range routes {
			all[newBridgeRoute(route)] = struct{}{}
		}
	}
	return all, nil
}
