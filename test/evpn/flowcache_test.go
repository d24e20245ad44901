//go:build lab && full

package evpn

import (
	"fmt"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestGuestAShaperTakesOnlyItsVNIFromTheFlowCache(t *testing.T) {
	f := newFabric(t)
	var red, blue site
	lab.Parallel(func() { red = f.addSite("red", 0, f.red) }, func() { blue = f.addSite("blue", 123, f.blue) })
	f.start(lab.DriverNB, vrfMethod)
	cache := func() string { return fmt.Sprintf("%+v", f.status().Dataplane.FlowCache) }
	f.waitText("the cache", cache, []string{"Active:true", "{Device:vxlan-1001 Role:uplink LeftOut:}", "{Device:vxlan-1002 Role:uplink LeftOut:}"})
	f.exchange(f.red, red.vm)
	f.exchange(f.blue, blue.vm)
	f.expectCached(f.red, red.vm.Addrs()...)

	f.node.Sh("tc qdisc add dev br-1001 root tbf rate 1gbit burst 1m limit 1m")
	f.waitText("the cache", cache, []string{"{Kind:routed LeftOut:br-1001 has the qdisc tbf}"})
	before := f.status().Dataplane.FlowCache.Packets["hit"]
	f.red.client.Transfer(red.vm.IPv4, 1<<20)
	if hits := f.status().Dataplane.FlowCache.Packets["hit"] - before; hits != 0 {
		t.Errorf("%d packets went past the shaper", hits)
	}
	f.expectCached(f.blue, blue.vm.Addrs()...)
}
