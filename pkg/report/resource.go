package report

import (
	"context"
	"net/netip"

	"ovn-bgp-agent/pkg/cloudid"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
)

// findResource returns the resource that has an ID in any spelling, and its addresses.
// It asks the database first, since the rows at hand may be only some of the resource's.
// If that fails, it returns the error together with what the rows at hand say.
func (n Node) findResource(ctx context.Context, id string) (intent.Resource, []netip.Addr, error) {
	spellings := cloudid.Spellings(id)
	var failure error
	for _, spelling := range spellings {
		q, err := n.Sources.Inquire(ctx, driver.Subject{ID: spelling})
		if err != nil {
			failure = err
			break
		}
		found, addresses := q.Find(spelling)
		if found.Kind != "" {
			return found, addresses, nil
		}
	}
	for _, spelling := range spellings {
		found, addresses := n.Driver.Find(spelling)
		if found.Kind != "" {
			return found, addresses, failure
		}
	}
	return intent.Resource{}, nil, failure
}
