package kernel

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/task"
)

// This file keeps a pass from waiting for the dump of a large main table, of which a snapshot needs little.
// The pass takes that little from the last dump. Another follows beside the passes, and counts as drift if
// it has found something else.

// largeTable is the number of routes whose dump takes about as long as the rest of a snapshot.
const largeTable = 5000

// survey is what a dump of all routing tables has found.
type survey struct {
	// tables has the tables that have routes, apart from the main one.
	tables set[state.Table]
	// direct has the routes of the main table that have no gateway. viaGateway has one route for each gateway.
	direct     []nlsock.Route
	viaGateway map[gatewayUse]nlsock.Route
	isLarge    bool
}

type gatewayUse struct {
	gateway   netip.Addr
	device    int
	isDefault bool
}

// surveyRoutes dumps every table, and passes on the routes that are not in the main one.
func surveyRoutes(each func(nlsock.Route)) (*survey, error) {
	s := &survey{tables: set[state.Table]{}, viaGateway: map[gatewayUse]nlsock.Route{}}
	mainRoutes := 0
	err := nlsock.EachRoute(nlsock.AllTables, func(r nlsock.Route) {
		if r.Table != unix.RT_TABLE_MAIN {
			s.tables[r.Table] = true
			each(r)
			return
		}
		mainRoutes++
		s.addMainRoute(r)
	})
	s.isLarge = mainRoutes >= largeTable
	return s, err
}

func (s *survey) addMainRoute(r nlsock.Route) {
	if !slices.ContainsFunc(r.Hops, nlsock.Hop.HasGateway) && !isIPv6LinkLocal(r.To) {
		s.direct = append(s.direct, r)
	}
	for _, hop := range r.Hops {
		use := gatewayUse{gateway: hop.Gateway, device: hop.Device, isDefault: r.To.Bits() == 0}
		if _, known := s.viaGateway[use]; hop.HasGateway() && !known {
			s.viaGateway[use] = r
		}
	}
}

func (s *survey) equal(o *survey) bool {
	anyRoute := func(_, _ nlsock.Route) bool { return true }
	return maps.Equal(s.tables, o.tables) &&
		slices.EqualFunc(s.direct, o.direct, nlsock.Route.Equal) &&
		maps.EqualFunc(s.viaGateway, o.viaGateway, anyRoute)
}

// eachRoute passes on the routes that a snapshot may need.
func (k *Kernel) eachRoute(each func(nlsock.Route)) error {
	if k.survey == nil || !k.survey.isLarge {
		fresh, err := surveyRoutes(each)
		if err != nil {
			return err
		}
		k.survey = fresh
	} else {
		k.surveyDue.Send()
		tables := maps.Clone(k.survey.tables)
		maps.Copy(tables, k.watchedTables)
		for table := range tables {
			if table == nlsock.AllTables || table == unix.RT_TABLE_MAIN {
				continue
			}
			if err := nlsock.EachRoute(table, each); err != nil {
				return err
			}
		}
	}

	for _, r := range k.survey.direct {
		each(r)
	}
	for _, r := range k.survey.viaGateway {
		each(r)
	}
	return nil
}

// renewSurveys dumps the tables whenever a snapshot has relied on the last survey, until ctx ends. It then
// rests for as long as that took.
func (w watcher) renewSurveys(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.surveyDue:
		}
		started := time.Now()
		dump := func() (*survey, error) { return surveyRoutes(func(nlsock.Route) {}) }
		fresh, err := nlsock.Consistent("routes", dump)
		w.check(func() bool {
			// After an error, the next pass dumps the tables itself, and reports what goes wrong.
			differs := err != nil || w.survey == nil || !fresh.equal(w.survey)
			w.survey = fresh
			return differs
		})
		task.Sleep(ctx, time.Since(started))
	}
}

// noteManyRoutes is called when the embedded speaker has written a large batch.
func (w watcher) noteManyRoutes() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.survey != nil {
		w.survey.isLarge = true
	}
}
