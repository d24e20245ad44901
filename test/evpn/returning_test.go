//go:build lab && full

package evpn

import (
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
)

// The VNI returns at a later moment of the removal of its lines from FRR in each round.
func TestGuestAVNIReturnsWhileItsLinesAreRemoved(t *testing.T) {
	f := newFabric(t)
	flat := f.ProviderNetwork(lab.NetworkSpec{Name: "flat", Subnets: providerSubnets})
	vm := f.addRouter("red", flat, tenantSubnets, f.red)
	f.start(evpnDriver, "")

	for delay := time.Duration(0); delay < time.Second; delay += 100 * time.Millisecond {
		f.annotateRouter("red", "vni", "", "as", "")
		f.waitText("the devices", func() string { return f.node.Sh("ip -br link") }, nil, "vrf-1001")
		time.Sleep(delay)
		f.annotateRouter("red", "vni", "1001", "as", "64999")
		f.waitRoutes(f.red, vm.Addrs()...)
		f.agent.WaitReady()
	}
	f.exchange(f.red, vm)
}
