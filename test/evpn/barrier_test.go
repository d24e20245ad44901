//go:build lab && full

package evpn

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// expectDenied has vm_deny_prefixes close a VNI's client to a VM, and not the reverse.
func (f *fabric) expectDenied(v *vpn, vm *lab.VM, driver, config string) {
	f.exchange(v, vm)
	f.start(driver, config+fmt.Sprintf("vm_deny_prefixes = %v, %v\n", v.addrs[0], v.addrs[1]))
	sink := f.Sink(v.client, vm.Host)
	vm.Probe(v.addrs...)
	for _, ip := range vm.Addrs() {
		v.client.Transfer(ip, 10_000)
	}
	v.client.Probe(vm.IPv4)
	sink.ExpectOnly(lab.Arrival(v.client, vm.IPv4, vm.Host))
}

func TestGuestDeniedPrefixesHoldInAProviderNetworksVNI(t *testing.T) {
	f := newFabric(t)
	blue := f.addSite("blue", 123, f.blue)
	f.start(lab.DriverNB, vrfMethod)
	f.expectDenied(f.blue, blue.vm, lab.DriverNB, vrfMethod)
}

// With this driver the host routes what a flat network sends outside any VNI.
func TestGuestTenantRoutersReachNoInfrastructure(t *testing.T) {
	f := newFabric(t)
	flat := f.ProviderNetwork(lab.NetworkSpec{Name: "flat", Subnets: providerSubnets})
	red, outsider := f.addRouter("red", flat, tenantSubnets, f.red), flat.VM("outsider", f.node)
	f.start(evpnDriver, "")

	client := netip.MustParseAddr(lab.ClientIPv4)
	sink := f.Sink(f.node.Host, f.Leaf.Host, f.Client)
	f.Eventually("the probe that may pass", func() error {
		outsider.Probe(f.node.IPv4, f.node.IPv6, netip.MustParseAddr(endpoint), f.node.LeafIPv4, f.node.LeafIPv6, client)
		arrived := sink.Take()
		if others := slices.DeleteFunc(slices.Clone(arrived), func(p string) bool { return p == lab.Arrival(outsider.Host, client, f.Client) }); len(others) > 0 {
			t.Fatalf("these probes arrived: %q", others)
		}
		if len(arrived) == 0 {
			return errors.New("none has arrived")
		}
		return nil
	})
	f.expectDenied(f.red, red, evpnDriver, "")
}
