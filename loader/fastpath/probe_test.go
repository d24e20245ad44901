//go:build lab

package fastpath

import (
	"os"
	"testing"

	"ovn-bgp-agent/test/lab"
)

func TestProbeOfTheFIBLookup(t *testing.T) {
	const neverDefined = 1 << 30
	for flags, want := range map[int32]bool{
		fibDirect:              true,
		fibDirect | fibTableID: lab.Kernel(os.Getenv("LAB_KERNEL")) != lab.Linux510,
		neverDefined:           false,
	} {
		if got, err := knowsFIBFlags(flags); got != want || err != nil {
			t.Errorf("flags %#x: known is %t (%v), want %t", flags, got, err, want)
		}
	}
}
