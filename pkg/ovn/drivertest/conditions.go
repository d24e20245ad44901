package drivertest

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// A Churn adds one more thing to a case, such as a router or a floating IP. The number n tells it from the others.
type Churn func(c Case, n int) Case

const (
	// maxWait is the number of round trips after which the Intent must show a change.
	maxWait = 14
	// churnLifetime is the number of round trips for which the things of a Churn stay.
	churnLifetime = maxWait + 2
)

// CheckConditions is a property test that a driver requests all the rows that it needs, and is right while they are
// on their way. It compares a driver that gets only the rows that it requests with one that has the whole database.
//
// The database changes from one random case to another, often before the rows of the last have arrived. Some of the
// churns add something at every round trip, so that the conditions never settle. At times the driver gets a new
// download, or is replaced as by a restart of the agent. See observer for what must hold throughout.
func CheckConditions(t *testing.T, newDriver func() driver.Driver, cases []Case, churns ...Churn) {
	t.Helper()
	for _, c := range cases {
		checkArrival(t, newDriver, c)
	}

	useFixedSeed(t)
	rapid.Check(t, func(t *rapid.T) {
		s := &scenario{t: t, newDriver: newDriver, driver: newDriver(), observer: newObserver(t)}
		s.server = Serve(s.driver, nil)

		// Most runs have no churn. They are quicker, and so try more pairs of cases.
		caseCount := 20
		if len(churns) > 0 && rapid.IntRange(0, 3).Draw(t, "has churn") == 3 {
			s.churns = rapid.SliceOfN(rapid.SampledFrom(churns), 1, 2).Draw(t, "churns")
			caseCount = 4
		}
		for range caseCount {
			s.run(drawCase(t, cases))
		}
	})
}

// checkArrival checks each Intent while the rows of a case reach a running driver that had none of them. Random
// runs may miss a case.
func checkArrival(t *testing.T, newDriver func() driver.Driver, c Case) {
	d := Load(newDriver(), c.Rows)
	o := newObserver(t)
	o.caseName = c.Name
	before, err := d.Intent(intent.Chassis{ID: "another"}, c.policy())
	o.setTruth(before, err)
	o.check(before, err)

	o.setTruth(c.intentOf(Load(newDriver(), c.Rows)))
	d.Follow(c.chassis(), c.policy())
	for server := Serve(d, c.Rows); server.Step(); o.roundTrip() {
		o.check(c.intentOf(d))
	}
}

// scenario is one run of CheckConditions.
type scenario struct {
	t         *rapid.T
	newDriver func() driver.Driver
	driver    driver.Driver
	server    *Server
	observer  *observer

	churns []Churn
	// churned counts what each of the churns has added.
	churned int
	// current is the case with the churns' additions, and want the result of a driver that has all its rows.
	current Case
	want    intent.Intent
	wantErr error
}

// run replaces the database with a case, and takes a random number of round trips.
func (s *scenario) run(c Case) {
	s.observer.startCase(c.Name)
	s.change(c)

	switch rapid.IntRange(0, 15).Draw(s.t, "interruption") {
	case 14:
		s.server.Reload(rapid.IntRange(0, 4).Draw(s.t, "round trips of the download"))
	case 15:
		s.driver = s.newDriver()
		s.server = Serve(s.driver, s.current.Rows)
		s.observer.restart()
	}

	for trips := rapid.IntRange(0, 2*maxWait).Draw(s.t, "round trips"); trips >= 0; trips-- {
		got, err := s.observe()
		conditionsChanged := s.server.Step()
		s.observer.roundTrip()

		switch {
		case len(s.churns) > 0:
			if rapid.Bool().Draw(s.t, "a pass between the answer and the next change") {
				_, _ = s.observe() // The observer has checked the result.
			}
			s.change(c)
		case conditionsChanged:
		case !reflect.DeepEqual(got, s.want) || !errors.Is(err, s.wantErr):
			s.t.Fatalf("%s:\nrequested rows %+v, %v\nwhole database %+v, %v", c.Name, got, err, s.want, s.wantErr)
		default:
			s.observer.settled()
			return
		}
	}
}

// change sets the database to a case, with the next addition of each churn.
func (s *scenario) change(c Case) {
	s.churned++
	for i, churn := range s.churns {
		for n := max(0, s.churned-churnLifetime); n < s.churned; n++ {
			c = churn(c, n%100+100*i)
		}
	}

	s.current = c
	s.want, s.wantErr = c.intentOf(Load(s.newDriver(), c.Rows))
	s.observer.setTruth(s.want, s.wantErr)
	s.server.Replace(c.Rows)
}

func (s *scenario) observe() (intent.Intent, error) {
	got, err := s.current.intentOf(s.driver)
	s.observer.check(got, err)
	return got, err
}

// Bind returns the case with one more port that is bound here and up, if it has Southbound bindings.
func (c Case) Bind(port string) Case {
	if c.Bound == nil {
		return c
	}
	c.Bound = new(*c.Bound)
	position, _ := slices.BinarySearchFunc(c.Bound.Ports, port, func(b intent.Binding, port string) int {
		return strings.Compare(b.Port, port)
	})
	c.Bound.Ports = slices.Insert(slices.Clone(c.Bound.Ports), position, intent.Binding{Port: port, Up: true})
	return c
}

// CheckIndependence checks that the change from one case to another shows at once, although the rows of something
// that a churn has added just before never arrive.
func CheckIndependence(t *testing.T, newDriver func() driver.Driver, before, after Case, churn Churn) {
	t.Helper()
	d := newDriver()
	server := Serve(d, nil)
	var in intent.Intent
	var err error
	for i, c := range []Case{before, churn(before, 0), churn(after, 0)} {
		d.Follow(c.chassis(), c.policy())
		server.Replace(c.Rows)
		if i == 0 {
			server.Settle()
		}
		in, err = c.intentOf(d)
		if err != nil {
			t.Fatal(err)
		}
	}

	want, err := after.intentOf(Load(newDriver(), after.Rows))
	if err != nil {
		t.Fatal(err)
	}
	if diff := Diff(Lines(want), in); diff != "" {
		t.Error(diff)
	}
	if !server.Step() {
		t.Error("the churn has called for no rows")
	}
}
