package privsep

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/rpc"
	"net/rpc/jsonrpc"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"ovn-bgp-agent/dataplane/state"
)

// recordingHost takes Apply, with two turns, and Trace. Any other call that gets
// through panics.
type recordingHost struct {
	Host
	delegate func(state.Turn) bool
	applied  []*state.State
	// answers holds what the turns returned.
	answers []bool
	// traced lets a Trace end.
	traced chan struct{}
}

func (h *recordingHost) SetDelegate(delegate func(state.Turn) bool) { h.delegate = delegate }

func (h *recordingHost) Apply(_ context.Context, want *state.State) (state.Result, error) {
	h.applied = append(h.applied, want)
	for _, phase := range []state.Phase{state.PhaseWithdraw, state.PhaseAnnounce} {
		h.answers = append(h.answers, h.delegate(state.Turn{Phase: phase}))
	}
	return state.Result{Changes: []state.Change{{Op: state.Add}}}, nil
}

func (h *recordingHost) Trace(context.Context, state.TraceQuery) (state.Trace, error) {
	<-h.traced
	return state.Trace{Stage: state.Sent}, nil
}

func remoteOf(client *rpc.Client, delegate func(state.Turn) bool) *remote {
	r := &remote{delegate: delegate}
	r.helper.Store(&process{client: client})
	return r
}

func TestTheAgentTakesItsTurnsInAPassOfTheHelper(t *testing.T) {
	host := new(recordingHost)
	var phases []state.Phase
	result, err := remoteOf(dialHelper(t, host), func(turn state.Turn) bool {
		phases = append(phases, turn.Phase)
		return turn.Phase == state.PhaseAnnounce
	}).Apply(t.Context(), &state.State{})
	if got := fmt.Sprint(phases, host.answers, len(result.Changes), err); got != "[withdraw announce] [false true] 1 <nil>" {
		t.Errorf("the turns, their answers, the changes and the error are %s", got)
	}
}

func TestATurnFailsOnceTheAgentHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := new(recordingHost)
		client := dialHelper(t, host)
		if err := client.Call(serviceName+".Apply", &state.State{}, new(Progress)); err != nil {
			t.Fatal(err)
		}
		client.Close()
		if synctest.Wait(); !slices.Equal(host.answers, []bool{false, false}) {
			t.Errorf("the turns returned %v", host.answers)
		}
	})
}

func TestAnAbandonedTraceNeitherEndsNorBlocksTheHelper(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := &recordingHost{traced: make(chan struct{})}
		r := remoteOf(dialHelper(t, host), func(state.Turn) bool { return true })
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
		{"Apply", `{"sysctls":[{"device":"../all","switch":"proxy_arp"}]}`, `Sysctls: item 1: Device: device name "../all"`},
		{"Apply", `{"sysctls":[{"device":"br-ex","switch":"forwarding"}]}`, `"forwarding" is not one of`},
		{"Apply", `{"bridges":[{"name":"br-ex"},{"name":"--help"}]}`, "Bridges: item 2: Name"},
		{"Apply", `{"frr":{"as":1,"leak":{"vrf":"a\nb"}}}`, "FRR: Leak: VRF"},
		{"Apply", `{"frr":{"as":1,"router_id":"fe80::1%two words"}}`, "must not have a zone"},
		{"Apply", `{"routes":[{"table":254,"to":"0.0.0.0/0","device":"eth0"}]}`, "table 254 belongs to the system"},
		{"Apply", `{"links":[{"name":"x","kind":"tun"}]}`, `"tun" is not one of`},
		{"Apply", `{"links":[{"name":"x","kind":"vlan","vlan":5000}]}`, "5000 is not a VLAN"},
		{"Apply", `{"rules":[{"to":"everywhere"}]}`, "everywhere"},
		{"Amend", `{"new":{"routes":[{"table":254,"to":"192.0.2.1/32"}]}}`, "New: Routes: item 1: Table"},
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

	good := &state.State{Sysctls: []state.Sysctl{{Device: "br-ex.100", Switch: state.ProxyARP}}}
	if _, err := remoteOf(client, func(state.Turn) bool { return true }).Apply(t.Context(), good); err != nil {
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
