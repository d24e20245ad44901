package replay

import (
	"fmt"
	"net/netip"

	"ovn-bgp-agent/test/lab"
)

const transferSize = 1 << 20

// transfer sends real TCP to and fro on each path, which makes GSO frames and checksums that
// are left to the device. These differ from run to run, so only the content is checked.
func (k *take) transfer() {
	if !k.cached() {
		return
	}
	for _, p := range k.paths {
		var err error
		// A segment that is larger than all before it misses, so a slow start may miss a lot.
		for _, size := range []int{transferSize, 4 * transferSize} {
			k.flushConntrack(k.nodes...)
			before := k.hits()
			if err = k.transferOn(p, size); err != nil {
				break
			}
			if err = k.checkBulkHit(p, size, k.hits().minus(before)); err == nil {
				break
			}
		}
		if err != nil {
			k.problem("%s: %v", p.name, err)
		}
	}
}

func (k *take) transferOn(p *path, size int) error {
	defer func() {
		for _, e := range k.ends {
			e.wire.Take()
		}
	}()
	client, server := k.Client, p.server
	if p.client != nil {
		client = p.client.vm.Host
	}
	if p.leadsOutside() {
		server = netip.MustParseAddr(lab.ClientIPv4)
		if p.server.Is6() {
			server = netip.MustParseAddr(lab.ClientIPv6)
		}
	}
	return client.TryTransfer(server, size)
}

// checkBulkHit tells from conntrack's counters how much of the data took the slow path.
// The count of hits alone could be that of the acknowledgements.
func (k *take) checkBulkHit(p *path, size int, hits count) error {
	for _, n := range p.nodes {
		if hits[n.index] == 0 {
			return fmt.Errorf("a transfer had no hit on %s", n.Name)
		}
		for _, f := range k.conntrack(n) {
			if f.Forward.DstPort == lab.EchoPort && max(f.Forward.Bytes, f.Reverse.Bytes) > uint64(size)*2/3 {
				return fmt.Errorf("of %d bytes each way, %d and %d took the slow path on %s, beside %d hits",
					size, f.Forward.Bytes, f.Reverse.Bytes, n.Name, hits[n.index])
			}
		}
	}
	return nil
}
