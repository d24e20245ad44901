//go:build lab

package lab_test

import (
	"os"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestGuestHasTheKernelFeatures(t *testing.T) {
	h := lab.New(t).Host("a")
	h.Sh(`ip link add vrf0 type vrf table 10
		ip link add dummy0 master vrf0 type dummy
		ip link add dummy0.7 link dummy0 type vlan id 7
		ip link add geneve0 type geneve external`)
	if !lab.KernelDatapath() {
		t.Error("the kernel has no OVS datapath")
	}
	if _, err := os.Stat("guest_test.go"); err != nil {
		t.Errorf("the working directory is lost: %v", err)
	}
}
