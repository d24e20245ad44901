package privsep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/rpc"
	"net/rpc/jsonrpc"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/loader/flowcache"
)

// recordingHost takes Apply, WriteLearned and Trace. Any other call that gets through panics.
type recordingHost struct {
	Host
	applied []*state.State
	learned []state.LearnedWrite
	// failure is what Apply and WriteLearned return.
	failure error
	// traced lets a Trace end.
	traced chan struct{}
}

func (h *recordingHost) Apply(_ context.Context, want *state.State) (state.Result, error) {
	h.applied = append(h.applied, want)
	return state.Result{}, h.failure
}

func (h *recordingHost) WriteLearned(writes []state.LearnedWrite) (state.LearnedResult, error) {
	h.learned = writes
	return state.LearnedResult{}, h.failure
}

func (h *recordingHost) Trace(context.Context, state.TraceQuery) (state.Trace, error) {
	<-h.traced
	return state.Trace{Stage: state.Sent}, nil
}

func remoteOf(client *rpc.Client) *remote {
	r := new(remote)
	r.helper.Store(&process{client: client})
	return r
}

func TestTheHelperGetsEachRequestWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	host := new(recordingHost)
	r := remoteOf(dialHelper(t, host))
	for round := range 200 {
		want := new(state.State)
		var learned []state.LearnedWrite
		for i := range byte(8) {
			if random.IntN(3) == 0 {
				continue
			}
			ip := netip.AddrFrom4([4]byte{192, 0, 2, i})
			to := state.HostPrefix(ip)
			want.Routes = append(want.Routes, state.Route{To: to})
			want.Neighbours = append(want.Neighbours, state.Neighbour{IP: ip})
			want.Rules = append(want.Rules, state.Rule{To: to})
			want.Announcements = append(want.Announcements, state.Announcement{Prefix: to})
			want.FastPath.Entries = append(want.FastPath.Entries, state.FastEntry{Prefix: to})
			want.Flows = append(want.Flows, state.Flow{InPort: state.OFPort(i)})
			want.Barrier.Closed = append(want.Barrier.Closed, to)
			want.Barrier.Limits = append(want.Barrier.Limits, state.RateLimit{IPs: []netip.Addr{ip}, Rate: random.Uint32N(2)})
			write := state.LearnedWrite{Op: state.Add, Routes: state.LearnedRoutes{Hops: []state.Hop{{Gateway: ip}}}}
			write.Routes.To.Append(to)
			learned = append(learned, write)
		}
		host.failure = []error{nil, nil, errors.New("broken")}[random.IntN(3)]
		_, errState := r.Apply(t.Context(), want)
		_, errLearned := r.WriteLearned(learned)
		if want := fmt.Sprint(host.failure); fmt.Sprint(errState) != want || fmt.Sprint(errLearned) != want {
			t.Fatalf("round %d: the errors are %v and %v, want %v", round, errState, errLearned, host.failure)
		}
		if got := host.applied[round]; !reflect.DeepEqual(got, want) || !reflect.DeepEqual(host.learned, learned) {
			t.Fatalf("round %d: got %+v and %+v, want %+v and %+v", round, got, host.learned, want, learned)
		}
	}
}

func TestAPatchHoldsOnlyWhatIsNew(t *testing.T) {
	var old []int
	for i := range 1000 {
		old = append(old, i)
	}
	for name, tt := range map[string]struct {
		next []int
		sent int
	}{
		"the same":          {old, 0},
		"nothing":           {nil, 0},
		"scattered changes": {slices.Concat([]int{-1}, old[:10], old[20:500], []int{-2, -3}, old[501:]), 3},
		"a long gap":        {old[900:], 100},
	} {
		p := makePatch(old, tt.next, same)
		sent := 0
		for _, r := range p {
			sent += len(r.New)
		}
		if got, err := p.apply(old); err != nil || !slices.Equal(got, tt.next) || sent != tt.sent {
			t.Errorf("%s: sent %d items, want %d; the result is %v, %v", name, sent, tt.sent, got, err)
		}
	}
}

func TestAnAbandonedTraceNeitherEndsNorBlocksTheHelper(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := &recordingHost{traced: make(chan struct{})}
		r := remoteOf(dialHelper(t, host))
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			if trace, err := r.Trace(ctx, state.TraceQuery{}); err != nil || trace.Stage != state.Sent {
				t.Errorf("Trace = %+v, %v", trace, err)
			}
		}()
		synctest.Wait()
		cancel()
		synctest.Wait()
		if _, err := r.Apply(t.Context(), &state.State{}); err != nil {
			t.Errorf("Apply: %v", err)
		}
		close(host.traced)
		synctest.Wait()
	})
}

func dialHelper(t *testing.T, host Host) *rpc.Client {
	ours, theirs := net.Pipe()
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := serve(host, "test", theirs); err != nil {
			t.Error(err)
		}
	})
	client := jsonrpc.NewClient(ours)
	t.Cleanup(func() { client.Close(); wg.Wait() })
	return client
}

func TestHelperRefusesWhatIsNotOfItsTypes(t *testing.T) {
	host := new(recordingHost)
	client := dialHelper(t, host)
	for _, tt := range []struct{ method, request, want string }{
		{"Apply", `{"rest":{"sysctls":[{"device":"../all","switch":"proxy_arp"}]}}`, `Sysctls: item 1: Device: device name "../all"`},
		{"Apply", `{"rest":{"sysctls":[{"device":"br-ex","switch":"forwarding"}]}}`, `"forwarding" is not one of`},
		{"Apply", `{"rest":{"bridges":[{"name":"br-ex"},{"name":"--help"}]}}`, "Bridges: item 2: Name"},
		{"Apply", `{"rest":{"frr":{"as":1,"leak":{"vrf":"a\nb"}}}}`, "FRR: Leak: VRF"},
		{"Apply", `{"rest":{"frr":{"as":1,"router_id":"fe80::1%two words"}}}`, "must not have a zone"},
		{"Apply", `{"rest":{"routes":[{"table":254,"to":"0.0.0.0/0","device":"eth0"}]}}`, "table 254 belongs to the system"},
		{"Apply", `{"rest":{"links":[{"name":"x","kind":"tun"}]}}`, `"tun" is not one of`},
		{"Apply", `{"rest":{"links":[{"name":"x","kind":"vlan","vlan":5000}]}}`, "5000 is not a VLAN"},
		{"Apply", `{"rest":{"flow_cache":{"mode":"always","flows":1024}}}`, `"always" is not a mode`},
		{"Apply", `{"rest":{"flow_cache":{"mode":"auto","flows":4000001}}}`, "flows are not between"},
		{"Apply", `{"rest":{"rules":[{"to":"everywhere"}]}}`, "everywhere"},
		{"Apply", `{"routes":[{"new":[{"table":254,"to":"192.0.2.1/32"}]}]}`, "Routes: item 1: New: item 1: Table"},
		{"Apply", `{"rules":[{"from":0,"to":1}]}`, "are not in the last list"},
		{"WriteLearned", `[{"routes":{"hops":[{"device":"a/b"}]}}]`, "Hops: item 1: Device"},
		{"WriteLearned", `[{"routes":{"to":"BAoAAAEY"}}]`, "not a list of prefixes"},
		{"WriteLearned", `[{"op":"flush"}]`, "is not one of"},
		{"Observe", `{"devices":["a/b"]}`, "Devices: item 1"},
		{"Configure", `{"mode":"xdp"}`, `"xdp" is not one of`},
		{"Configure", `{"mode":"auto","lease":-1}`, "is negative"},
		{"Run", `["true"]`, "can't find method"},
	} {
		err := client.Call(serviceName+"."+tt.method, json.RawMessage(tt.request), new(json.RawMessage))
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s %s: got %v, want an error with %q", tt.method, tt.request, err, tt.want)
		}
	}

	good := &state.State{Sysctls: []state.Sysctl{{Device: "br-ex.100", Name: state.ProxyARP}}}
	good.FlowCache = state.FlowCacheWant{Mode: state.FlowCacheAuto, Flows: flowcache.MaxFlows}
	if _, err := remoteOf(client).Apply(t.Context(), good); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(host.applied, []*state.State{good}) {
		t.Errorf("the host was given %+v, want only the good request", host.applied)
	}
}

// A type of string without a rule would be refused, and only with a helper.
func TestEveryRequestIsOfClosedTypes(t *testing.T) {
	var walk func(path string, typ reflect.Type)
	walk = func(path string, typ reflect.Type) {
		if _, ok := rules[typ]; ok {
			return
		}
		switch typ.Kind() {
		case reflect.String, reflect.Interface:
			t.Errorf("%s: %s has no rule", path, typ)
		case reflect.Map:
			walk(path, typ.Key())
			walk(path, typ.Elem())
		case reflect.Pointer, reflect.Slice, reflect.Array:
			walk(path, typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				if field.Tag.Get("json") == "-" {
					continue
				} else if !field.IsExported() {
					t.Errorf("%s.%s does not cross the boundary", path, field.Name)
				}
				walk(path+"."+field.Name, field.Type)
			}
		}
	}
	for method := range reflect.TypeFor[*service]().Methods() {
		walk(method.Name, method.Type.In(1))
	}
}
