package routeclass

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// So many classes are sure to have checksums that collide.
func TestEachSelectorHasTheAttributesOfItsRules(t *testing.T) {
	bgp := config.BGP{Routes: []config.RouteRule{{Kinds: []config.RouteKind{config.RouteTenant}, Attributes: state.Attributes{Communities: []uint32{7}}}}}
	for i := range 500 {
		bgp.Routes = append(bgp.Routes, config.RouteRule{Networks: []string{fmt.Sprint("net", i)}, Attributes: state.Attributes{MED: uint32(i + 1)}})
	}
	table := New(bgp)
	if !reflect.DeepEqual(table, New(bgp)) {
		t.Error("a second process would name the classes differently")
	}
	for _, network := range bgp.RouteNetworks() {
		for _, kind := range config.RouteKinds() {
			want := bgp.RouteAttributes(kind, network)
			plain := table.Attributes(table.ids[selector{kind, intent.NeutronNetwork(network), false}])
			low := table.Attributes(table.ids[selector{kind, intent.NeutronNetwork(network), true}])
			if !reflect.DeepEqual(*plain, want) {
				t.Fatalf("a %s route of %q has %+v, want %+v", kind, network, *plain, want)
			}
			if !slices.Equal(low.Communities, append(want.Communities, uint32(config.GracefulShutdown))) || low.MED <= want.MED || *low.LocalPreference != 0 {
				t.Fatalf("lowered, %+v becomes %+v", want, *low)
			}
		}
	}
}
