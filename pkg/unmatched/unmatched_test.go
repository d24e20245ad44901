package unmatched

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/databases"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/task"
)

func expectFaults(t *testing.T, faults []state.Fault, want ...string) {
	t.Helper()
	var got []string
	for _, f := range faults {
		got = append(got, f.Object+": "+f.Cause)
		if !f.Minor {
			t.Errorf("the fault of %s is not minor", f.Object)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("faults (-want +got):\n%s", diff)
	}
}

func TestPhysnets(t *testing.T) {
	var cfg config.Config
	cfg.Admission.Deny.Physnets = []state.Physnet{"public", "Public", "strage", "strage", "other"}
	chassis := intent.Chassis{ID: "node", Mappings: []intent.Mapping{{Physnet: "public"}, {Physnet: "storage"}}}
	const cause = ": this node's ovn-bridge-mappings has no such physical network; "
	expectFaults(t, Physnets(cfg.NamedPhysnets(), chassis),
		"deny_physnets Public"+cause+"did you mean public?",
		"deny_physnets strage"+cause+"did you mean storage?",
		"deny_physnets other"+cause+"it has public, storage")
	expectFaults(t, Physnets(cfg.NamedPhysnets(), intent.Chassis{}))
}

// fakeDatabase has a port for each of some projects.
type fakeDatabase struct {
	projects []string
	failure  error
	// searches counts all, and largest those of one transaction.
	searches, largest int
}

func (db *fakeDatabase) Search(_ context.Context, searches ...ovsdb.Search) error {
	if db.failure != nil {
		return db.failure
	}
	db.searches += len(searches)
	db.largest = max(db.largest, len(searches))
	for _, search := range searches {
		if slices.Contains(db.projects, search.Where.Pairs()[0][1]) {
			search.Found(nil)
		}
	}
	return nil
}

func projects(count int) (ids []string) {
	for i := range count {
		ids = append(ids, fmt.Sprintf("a%031x", i))
	}
	return ids
}

func denying(projects ...string) (cfg config.Config) {
	cfg.Admission.Deny.Projects = projects
	return cfg
}

func showing(project string) intent.Intent {
	return intent.Intent{Addresses: []intent.Address{{Origin: intent.Origin{Project: intent.Project(project)}}}}
}

func noPort(project string) string {
	return "deny_projects " + project + ": OVN has no port in this project"
}

func TestIDsAreAskedForInSmallBatches(t *testing.T) {
	ids := projects(3 * batchSize)
	here, inUpperCase, absent := ids[0], ids[1], ids[2]
	db := &fakeDatabase{projects: slices.Concat(ids[3:], []string{strings.ToUpper(inUpperCase)})}
	faults, err := IDs(t.Context(), db, denying(ids...), showing(here))
	if err != nil {
		t.Fatal(err)
	}
	expectFaults(t, faults, noPort(absent))
	// The first three cost no search, two and four, and each of the others one.
	if want := 6 + len(ids[3:]); db.searches != want || db.largest > batchSize {
		t.Errorf("there were %d searches, up to %d at once; want %d, up to %d", db.searches, db.largest, want, batchSize)
	}
}

func TestAFailedLookupBlamesNoID(t *testing.T) {
	db := &fakeDatabase{failure: errors.New("broken")}
	faults, err := IDs(t.Context(), db, denying(projects(1)...), intent.Intent{})
	if !errors.Is(err, db.failure) {
		t.Errorf("the error is %v", err)
	}
	expectFaults(t, faults)
}

// watched is a Watcher of an empty database, on a fake clock.
type watched struct {
	*Watcher
	db   *fakeDatabase
	news task.Signal
}

func withWatcher(t *testing.T, test func(*testing.T, watched)) {
	synctest.Test(t, func(t *testing.T) {
		w := watched{db: new(fakeDatabase), news: task.NewSignal()}
		w.Watcher = NewWatcher(w.db, slog.New(slog.DiscardHandler), w.news.Send)
		defer w.Reset()
		test(t, w)
	})
}

// settled returns the faults once the inquiry has ended or is resting.
func (w watched) settled(cfg config.Config, v databases.View) []state.Fault {
	w.Faults(cfg, v)
	synctest.Wait()
	return w.Faults(cfg, v)
}

const asOf = ", as of the last start or reload"

var loaded = databases.View{Loaded: true}

func TestWatcherAsksOnceWhenTheViewIsComplete(t *testing.T) {
	withWatcher(t, func(t *testing.T, w watched) {
		id := projects(1)[0]
		expectFaults(t, w.settled(denying(id), databases.View{}))
		expectFaults(t, w.settled(denying(id), loaded), noPort(id)+asOf)
		<-w.news

		w.db.searches = 0
		time.Sleep(2 * lastRetry)
		expectFaults(t, w.settled(denying(id), loaded), noPort(id)+asOf)
		expectFaults(t, w.settled(denying(id), databases.View{Loaded: true, Intent: showing(id)}))
		if w.db.searches > 0 {
			t.Errorf("there were %d more searches", w.db.searches)
		}
	})
}

func TestWatcherKeepsItsAnswerUntilAReloadHasAnother(t *testing.T) {
	withWatcher(t, func(t *testing.T, w watched) {
		ids := projects(2)
		expectFaults(t, w.settled(denying(ids...), loaded), noPort(ids[0])+asOf, noPort(ids[1])+asOf)

		w.Reset()
		w.db.failure = errors.New("broken")
		expectFaults(t, w.settled(denying(ids[0]), loaded), noPort(ids[0])+asOf)

		w.Reset()
		*w.db = fakeDatabase{projects: ids}
		expectFaults(t, w.settled(denying(ids[0]), loaded))
	})
}

// flakyDatabase is empty, and fails its first transaction.
type flakyDatabase struct{ tried bool }

func (db *flakyDatabase) Search(context.Context, ...ovsdb.Search) error {
	if db.tried {
		return nil
	}
	db.tried = true
	return errors.New("broken")
}

func TestWatcherRepeatsAFailedLookup(t *testing.T) {
	withWatcher(t, func(t *testing.T, w watched) {
		w.Watcher.db = new(flakyDatabase)
		id := projects(1)[0]
		expectFaults(t, w.settled(denying(id), loaded))
		<-w.news
		expectFaults(t, w.Faults(denying(id), loaded), noPort(id)+asOf)
	})
}

func TestWatcherLeavesALongListToCheck(t *testing.T) {
	withWatcher(t, func(t *testing.T, w watched) {
		expectFaults(t, w.settled(denying(projects(maxWatchedIDs+1)...), loaded))
		if w.db.searches > 0 {
			t.Errorf("there were %d searches", w.db.searches)
		}
	})
}
