package privsep

import (
	"context"
	"encoding/json"
	"net"
	"net/rpc"
	"net/rpc/jsonrpc"
	"reflect"
	"strings"
	"sync"
	"testing"

	"ovn-bgp-agent/dataplane/state"
)

// recordingHost takes Apply. Any other call that gets through panics.
type recordingHost struct {
	Host
	applied []*state.State
}

func (h *recordingHost) Apply(_ context.Context, want *state.State) (state.Result, error) {
	h.applied = append(h.applied, want)
	return state.Result{}, nil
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
	if err := client.Call(serviceName+".Apply", good, new(state.Result)); err != nil {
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
				if !field.IsExported() {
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
