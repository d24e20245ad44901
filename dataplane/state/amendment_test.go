package state

import (
	"encoding/json"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func exposing(hosts ...int) *State {
	s := &State{Claims: Claims{Underlay: true}}
	for _, n := range hosts {
		ip := netip.AddrFrom4([4]byte{198, 18, byte(n >> 8), byte(n)})
		to := HostPrefix(ip)
		s.Routes, s.Rules = append(s.Routes, Route{To: to}), append(s.Rules, Rule{To: to})
		s.Neighbours, s.Announcements = append(s.Neighbours, Neighbour{IP: ip}), append(s.Announcements, Announcement{Prefix: to})
		s.FastPath.Entries = append(s.FastPath.Entries, FastEntry{Prefix: to})
		s.Peering.Routes = append(s.Peering.Routes, LearnedRoute{To: to})
	}
	slices.SortFunc(s.Peering.Routes, func(a, b LearnedRoute) int { return a.To.Compare(b.To) })
	return s
}

func TestDiffHasExactlyWhatComesAndGoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		last, next := random.Perm(12)[:random.IntN(12)], random.Perm(12)[:random.IntN(12)]
		if random.IntN(2) == 0 {
			slices.Sort(last)
			slices.Sort(next)
		}
		only := func(a, b []int) Exposure {
			s := exposing(slices.DeleteFunc(slices.Clone(a), func(n int) bool { return slices.Contains(b, n) })...)
			return Exposure{s.Routes, s.Neighbours, s.Rules, s.Announcements, s.FastPath.Entries, s.Peering.Routes}
		}
		got, ok := Diff(exposing(last...), exposing(next...))
		if diff := cmp.Diff(Amendment{Old: only(last, next), New: only(next, last)}, got, cmpopts.EquateComparable(netip.Prefix{}, netip.Addr{})); diff != "" || !ok {
			t.Fatalf("from %v to %v: %v (-want +got):\n%s", last, next, ok, diff)
		}
	}
}

func TestDiffReplacesALearnedRouteWithOtherHops(t *testing.T) {
	last, next := exposing(1, 2, 3), exposing(1, 2, 3)
	next.Peering.Routes[1].Hops = []Hop{{Gateway: netip.IPv6Loopback()}}
	want := Amendment{Old: Exposure{Learned: last.Peering.Routes[1:2]}, New: Exposure{Learned: next.Peering.Routes[1:2]}}
	if got, ok := Diff(last, next); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("Diff = %+v, %v", got, ok)
	}
}

// A field that is added to State later must not slip past Diff.
func TestDiffSeesEveryFieldOfAState(t *testing.T) {
	var walk func(path string, field reflect.Value, next *State)
	walk = func(path string, field reflect.Value, next *State) {
		if field.Type() == reflect.TypeFor[netip.Addr]() {
			field.Set(reflect.ValueOf(netip.IPv6Loopback()))
		} else if field.Kind() == reflect.Struct {
			for about, inner := range field.Fields() {
				walk(path+"."+about.Name, inner, next)
			}
			return
		}
		defer field.SetZero()
		switch field.Kind() {
		case reflect.Slice:
			field.Set(reflect.MakeSlice(field.Type(), 1, 1))
		case reflect.Bool:
			field.SetBool(true)
		case reflect.String:
			field.SetString("x")
		case reflect.Uint32:
			field.SetUint(1)
		}
		change, ok := Diff(&State{}, next)
		if unseen, want := ok && reflect.ValueOf(change).IsZero(), !reflect.ValueOf(next.LocalOVN).IsZero(); unseen != want {
			t.Errorf("%s: unseen = %v, want %v", path, unseen, want)
		}
	}
	next := new(State)
	walk("State", reflect.ValueOf(next).Elem(), next)
}

func TestDiffLeavesToApply(t *testing.T) {
	many := make([]int, maxAmended+1)
	for i := range many {
		many[i] = i
	}
	for name, next := range map[string]*State{
		"many addresses":        exposing(many...),
		"a table's default":     exposing().With(Exposure{Routes: []Route{{To: IPv6.Default()}}}),
		"the rule for a bridge": exposing().With(Exposure{Rules: []Rule{{To: IPv4.Default()}}}),
	} {
		_, coming := Diff(exposing(), next)
		if _, going := Diff(next, exposing()); coming || going {
			t.Errorf("%s: amended when coming %v, when going %v", name, coming, going)
		}
	}
}

func TestVPNPrefixIsAKeyInJSON(t *testing.T) {
	p := netip.MustParsePrefix("2001:db8::/64")
	want := map[VPNPrefix]int{{Prefix: p}: 1, {VNI: 7, Prefix: p}: 2}
	var got map[VPNPrefix]int
	text, err := json.Marshal(want)
	if err != nil || json.Unmarshal(text, &got) != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v became %s and then %v: %v", want, text, got, err)
	}
}
