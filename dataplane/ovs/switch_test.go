package ovs

import (
	"errors"
	"net/netip"
	"os/exec"
	"reflect"
	"slices"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovsdb/remote"
	"ovn-bgp-agent/pkg/task"
)

// syncedSwitch returns a Switch whose bridge is equal to want, and that can run no program.
func syncedSwitch(t testing.TB, want Want) (*Switch, *watchedBridge) {
	t.Setenv("PATH", t.TempDir())
	b := &watchedBridge{name: want.Bridge, reread: task.NewSignal(), synced: want.clone()}
	s := New(func() {})
	s.bridges[want.Bridge] = b
	return s, b
}

func TestSyncRunsAProgramOnlyAfterAChange(t *testing.T) {
	for name, change := range map[string]func(*Switch, *watchedBridge, *Want){
		"Reread":       func(s *Switch, _ *watchedBridge, _ *Want) { s.Reread() },
		"ForgetLayout": func(s *Switch, _ *watchedBridge, _ *Want) { s.ForgetLayout() },
		"drift": func(_ *Switch, b *watchedBridge, _ *Want) {
			b.store(bridgeFlows{barrier: installedBarrier{cookieMark: "drop"}}, nil, 0)
		},
		"a prefix, changed in place": func(_ *Switch, _ *watchedBridge, want *Want) {
			want.Barrier.Closed[0] = netip.MustParsePrefix("192.0.2.2/32")
		},
	} {
		want := barrierWant("192.0.2.1/32")
		s, b := syncedSwitch(t, want)
		b.store(b.flows, nil, 0)
		if _, err := s.Sync(t.Context(), want); err != nil {
			t.Errorf("before %s: %v", name, err)
		}
		change(s, b, &want)
		for range 2 { // A Sync that has failed is tried again.
			if _, err := s.Sync(t.Context(), want); !errors.Is(err, exec.ErrNotFound) {
				t.Errorf("after %s: got %v, want a try to run ovs-ofctl", name, err)
			}
		}
	}
}

// changeEachField changes one field after another, in structs and in the first item of lists,
// and calls changed after each.
func changeEachField(v reflect.Value, path string, changed func(path string)) {
	switch {
	case v.Kind() == reflect.Struct && v.Type().PkgPath() != "net/netip":
		for i := range v.NumField() {
			changeEachField(v.Field(i), path+"."+v.Type().Field(i).Name, changed)
		}
		return
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		changed(path)
		changeEachField(v.Index(0), path+"[0]", changed)
		return
	case v.Kind() == reflect.Array:
		v.Index(0).SetUint(1)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString("x")
	case v.CanUint():
		v.SetUint(1)
	case v.Type() == reflect.TypeFor[netip.Addr]():
		v.Set(reflect.ValueOf(netip.MustParseAddr("192.0.2.1")))
	default:
		v.Set(reflect.ValueOf(netip.MustParsePrefix("192.0.2.0/24")))
	}
	changed(path)
}

// A field that equal or clone forgot would have Sync miss a change of it.
func TestEveryFieldOfAWantCounts(t *testing.T) {
	var want Want
	synced := want.clone()
	changeEachField(reflect.ValueOf(&want).Elem(), "Want", func(path string) {
		if synced.equal(want) {
			t.Errorf("a change of %s goes unnoticed", path)
		}
		synced = want.clone()
		if !synced.equal(want) {
			t.Errorf("after a change of %s, the clone differs", path)
		}
	})
}

func TestOnlyTheDefaultSocketHasAFallback(t *testing.T) {
	for _, text := range []string{"unix:" + t.TempDir() + "/absent.sock", "tcp:192.0.2.1:6640"} {
		configured, err := remote.Parse(text)
		if got := serversOf(configured); err != nil || !slices.Equal(got.Members, configured.Members) {
			t.Errorf("%s becomes %v, %v", text, got, err)
		}
	}
}

func BenchmarkUnchangedSync(b *testing.B) {
	want := barrierWant()
	ip := netip.MustParseAddr("198.18.0.0")
	for range 50_000 {
		ip = ip.Next().Next()
		want.Barrier.Closed = append(want.Barrier.Closed, state.HostPrefix(ip))
	}
	s, _ := syncedSwitch(b, want)
	for b.Loop() {
		if _, err := s.Sync(b.Context(), want); err != nil {
			b.Fatal(err)
		}
	}
}
