package dataplane

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ovn-bgp-agent/bench/dataplane/result"
)

func TestFlagsNarrowBothRigs(t *testing.T) {
	o, err := parseOptions(strings.Fields("--guest --sizes 5000,10,10 --rounds 3 --slice 5ms --arms floor,ebpf " +
		"--measure hook,tcp --families ipv6 --directions in --rp-filter 0 --cpu 0"))
	if err != nil {
		t.Fatal(err)
	}
	native := plan{
		Sizes: []int{10, 5000}, Rounds: 3, Slice: 5 * time.Millisecond,
		Arms: []result.Arm{result.EBPF, result.Floor}, Measures: []measure{measureTCP, measureHook},
		Families: []result.Family{result.IPv6}, Directions: []result.Direction{result.Inbound},
	}
	guest := native
	guest.Guest, guest.Sizes, guest.Measures, guest.CPU = true, []int{10}, []measure{measureTCP}, anyCPU
	if diff := cmp.Diff([]plan{native, guest}, o.plans); diff != "" {
		t.Errorf("plans (-want +got):\n%s", diff)
	}
}

func TestTheDefaultIsEverythingNatively(t *testing.T) {
	o, err := parseOptions(nil)
	if err != nil {
		t.Fatal(err)
	}
	want := nativeDefaults
	want.Arms, want.Measures, want.Families, want.Directions = result.Arms, measures, result.Families, result.Directions
	want.RPFilter, want.CPU = 1, anyCPU
	if diff := cmp.Diff([]plan{want}, o.plans); diff != "" {
		t.Errorf("plans (-want +got):\n%s", diff)
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--sizes 0":                     "--sizes has 0",
		"--sizes 10,16001":              "--sizes has 16001",
		"--sizes ten":                   "--sizes",
		"--guest --sizes 5000":          "none for the guest",
		"--rounds 0":                    "--rounds is 0",
		"--slice 0":                     "--slice is 0s",
		"--slice 1h":                    "--slice is 1h",
		"--arms xdp":                    `"xdp" is not one of classic,`,
		"--families=":                   `"" is not one of`,
		"--rp-filter 3":                 "--rp-filter is 3",
		"--cpu -1":                      "--cpu is -1",
		"--native=false":                "nothing to measure",
		"--measure hook --arms classic": "needs the arm ebpf",
		"10":                            `unexpected argument "10"`,
		"--fast":                        "--fast",
	} {
		if _, err := parseOptions(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the error is %v, want one with %q", args, err, want)
		}
	}
}

func TestSample(t *testing.T) {
	list := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}
	for n, want := range map[int][]int{1: {5}, 2: {2, 7}, 5: {1, 3, 5, 7, 9}, 10: list, 11: list} {
		if got := sample(list, n); !slices.Equal(got, want) {
			t.Errorf("sample of %d = %v, want %v", n, got, want)
		}
	}
}

func TestSubnetsAreApartAndLargeEnough(t *testing.T) {
	for i := range result.Arms {
		for family, subnet := range subnets(i) {
			last := subnet.Addr()
			for range 10 + maxAddresses { // The lab gives out addresses from the tenth.
				last = last.Next()
			}
			if !last.Less(neverExposed(subnet)) {
				t.Errorf("%v is too small", subnet)
			}
			for j := range i {
				if other := subnets(j)[family]; other.Overlaps(subnet) {
					t.Errorf("%v overlaps %v", subnet, other)
				}
			}
		}
	}
}
