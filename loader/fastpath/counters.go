package fastpath

import (
	"fmt"
	"strings"
	"sync"

	"github.com/cilium/ebpf/btf"

	"ovn-bgp-agent/loader/fastpath/object"
)

// verdicts is the C enum that indexes the counters, so their names have one source.
var verdicts = sync.OnceValues(func() ([]btf.EnumValue, error) {
	spec, err := object.LoadFastPath()
	if err != nil {
		return nil, err
	}
	var enum *btf.Enum
	if err := spec.Types.TypeByName("verdict", &enum); err != nil {
		return nil, fmt.Errorf("find the counters' names: %w", err)
	}
	return enum.Values, nil
})

// Counters returns the packets redirected, by direction, and those left to the
// kernel, by reason, since [Load]. Every name is always present.
func (p *Programs) Counters() (forwarded, passed map[string]uint64, err error) {
	names, err := verdicts()
	if err != nil {
		return nil, nil, err
	}
	forwarded, passed = map[string]uint64{}, map[string]uint64{}
	groups := map[string]map[string]uint64{"forwarded": forwarded, "passed": passed}
	var perCPU []uint64
	for _, verdict := range names {
		group, name, _ := strings.Cut(strings.ToLower(verdict.Name), "_")
		if groups[group] == nil {
			continue
		}
		if err := p.objects.Counters.Lookup(uint32(verdict.Value), &perCPU); err != nil {
			return nil, nil, fmt.Errorf("read the counter %s: %w", name, err)
		}
		for _, n := range perCPU {
			groups[group][name] += n
		}
	}
	return forwarded, passed, nil
}
