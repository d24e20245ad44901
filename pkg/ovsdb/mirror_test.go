//go:build lab

package ovsdb

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"ovn-bgp-agent/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

type testSwitch struct {
	UUID  string   `ovsdb:"_uuid"`
	Name  string   `ovsdb:"name"`
	Ports []string `ovsdb:"ports"`
}

type testPort struct {
	UUID      string            `ovsdb:"_uuid"`
	Name      string            `ovsdb:"name"`
	Type      string            `ovsdb:"type"`
	Addresses []string          `ovsdb:"addresses"`
	Up        *bool             `ovsdb:"up"`
	Tag       *int              `ovsdb:"tag"`
	Options   map[string]string `ovsdb:"options"`
}

type testDHCP struct {
	UUID string `ovsdb:"_uuid"`
	CIDR string `ovsdb:"cidr"`
}

// content is three tables of the Northbound schema, by UUID.
type content struct {
	Switches map[string]testSwitch
	Ports    map[string]testPort
	DHCP     map[string]testDHCP
	// Owners has the answers to ReferrerOf.
	Owners map[string]string
}

func newContent() content {
	return content{map[string]testSwitch{}, map[string]testPort{}, map[string]testDHCP{}, map[string]string{}}
}

func (c content) Add(change Change) {
	switch r := change.Row.(type) {
	case *testSwitch:
		put(c.Switches, r.UUID, *r, change.Deleted)
	case *testPort:
		put(c.Ports, r.UUID, *r, change.Deleted)
	case *testDHCP:
		put(c.DHCP, r.UUID, *r, change.Deleted)
	case *Referrer:
		put(c.Owners, r.UUID, r.Owner, change.Deleted)
	}
}

func put[R any](table map[string]R, id string, row R, deleted bool) {
	table[id] = row
	if deleted {
		delete(table, id)
	}
}

// mirror is a Store that copies rows.
type mirror struct {
	portsWhere []Match
	portKeys   map[string][]string
	// needs, if set, chooses the ports, and is asked again after a signal on reselect.
	needs    func(content) Conditions
	reselect chan struct{}
	// inspect sees every state that a pass could see.
	inspect func(content)

	mu   sync.Mutex
	rows content
}

func (m *mirror) Database() Database {
	ports := Fixed
	if m.needs != nil {
		ports = ByPattern
	}
	return Database{Name: "OVN_Northbound", Tables: []Table{
		{Name: "Logical_Switch", Model: &testSwitch{}},
		{
			Name: "Logical_Switch_Port", Model: &testPort{}, Where: m.portsWhere, Optional: map[string]string{"tag": "VLANs"},
			Keys: m.portKeys, Rows: ports,
			Parents: Parents{NamedIn: "options", Key: "switch", Table: "Logical_Switch", ListedIn: "ports"},
		},
		{Name: "DHCP_Options", Model: &testDHCP{}, DisabledWithout: "DHCP"},
	}}
}

type mirrorLoader struct {
	content
	m *mirror
}

func (m *mirror) Load() Loader { return mirrorLoader{newContent(), m} }

func (l mirrorLoader) Needs() Needs {
	if l.m.needs == nil {
		return nil
	}
	return slices.Collect(maps.Keys(l.m.needs(l.content)))
}

func (m *mirror) Needs() Needs { return mirrorLoader{m.content(), m}.Needs() }

func (m *mirror) NeedsChanged() <-chan struct{} { return m.reselect }

func (l mirrorLoader) Commit() {
	l.m.mu.Lock()
	l.m.rows = l.content
	l.m.mu.Unlock()
	l.m.Apply(nil)
}

func (m *mirror) Apply(batch []Change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, change := range batch {
		m.rows.Add(change)
	}
	if m.inspect != nil {
		m.inspect(m.rows)
	}
}

func (m *mirror) content() content {
	m.mu.Lock()
	defer m.mu.Unlock()
	return content{maps.Clone(m.rows.Switches), maps.Clone(m.rows.Ports), maps.Clone(m.rows.DHCP), maps.Clone(m.rows.Owners)}
}

func (m *mirror) switchNames() string {
	var names []string
	for _, s := range m.content().Switches {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// follower is a running Conn.
type follower struct {
	*Conn
	*mirror
	lab  *lab.Lab
	stop func()
}

func start(t *testing.T, l *lab.Lab, m *mirror, opts Options) *follower {
	t.Helper()
	conn, err := New(m, opts)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { conn.Run(ctx) })
	stop := func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return &follower{conn, m, l, stop}
}

func (f *follower) waitSwitches(want string) {
	f.lab.Eventually("switches "+want, func() error {
		if status, got := f.Status(), f.switchNames(); !status.Connected || got != want {
			return fmt.Errorf("switches = %q, status = %+v", got, status)
		}
		return nil
	})
}

func (f *follower) waitError(want string) {
	f.lab.Eventually("the error "+want, func() error {
		if status := f.Status(); status.Connected || !strings.Contains(status.Error, want) {
			return fmt.Errorf("status = %+v", status)
		}
		return nil
	})
}

func diffContent(want, got content) error {
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)); diff != "" {
		return fmt.Errorf("(-want +got):\n%s", diff)
	}
	return nil
}
