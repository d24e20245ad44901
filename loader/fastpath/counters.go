package fastpath

import (
	"fmt"
	"strings"
	"sync"

	"github.com/cilium/ebpf/btf"

	"ovn-bgp-agent/loader"
)

// verdicts returns the members of enum verdict in bpf/fastpath/verdict.h, which indexes the
// counters. Reading them from the object's BTF keeps the counters' names in one place.
var verdicts = sync.OnceValues(func() ([]btf.EnumValue, error) {
	spec, err := loadBpf()
	if err != nil {
		return nil, err
	}
	var enum *btf.Enum
	if err := spec.Types.TypeByName("verdict", &enum); err != nil {
		return nil, fmt.Errorf("find the counters' names: %w", err)
	}
	return enum.Values, nil
})

// Counters returns the numbers of packets since [Load]: those that were forwarded, by
// direction, and those that were passed to the kernel, by reason. Every name is always present.
func (p *Programs) Counters() (forwarded, passed map[string]uint64, err error) {
	all, err := verdicts()
	if err != nil {
		return nil, nil, err
	}

	forwarded = map[string]uint64{}
	passed = map[string]uint64{}
	byPrefix := map[string]map[string]uint64{"forwarded": forwarded, "passed": passed}
	for _, verdict := range all {
		// For example, PASSED_NOT_IP becomes passed["not_ip"].
		prefix, name, _ := strings.Cut(strings.ToLower(verdict.Name), "_")
		counters, counted := byPrefix[prefix]
		if !counted {
			continue
		}
		counters[name], err = loader.ReadCounter(p.objects.Counters, uint32(verdict.Value))
		if err != nil {
			return nil, nil, fmt.Errorf("read the counter %s: %w", name, err)
		}
	}
	return forwarded, passed, nil
}
