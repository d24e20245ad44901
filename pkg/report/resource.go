package report

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"ovn-bgp-agent/pkg/cloudid"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovn/driver"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/reconcile"
	"ovn-bgp-agent/pkg/status"
)

// ExplainResource explains each address of the Neutron resource that has an ID.
func (n Node) ExplainResource(ctx context.Context, out *reconcile.Outcome, id string) status.ResourceExplanation {
	found, addresses, inquiryErr := n.findResource(ctx, id)
	id = cmp.Or(found.ID, id) // The rows may spell the ID differently from the caller.
	x := status.ResourceExplanation{Resource: Resource(found), Addresses: []status.Explanation{}}
	x.ID = id

	switch {
	case found.Kind == "":
		x.Cause = n.whyNoResource(out, inquiryErr)
	case len(addresses) == 0:
		x.Cause = "it has no address in use"
	}
	for _, ip := range addresses {
		inAllVNIs := n.Explain(ctx, out, ip)
		x.Addresses = append(x.Addresses, narrowToResource(inAllVNIs, id))
	}
	return x
}

// whyNoResource says why no row was found for an ID.
func (n Node) whyNoResource(out *reconcile.Outcome, inquiryErr error) string {
	noRow := "no row of " + n.Driver.Database().Name + " that the agent reads has this ID"
	if out.Config.Driver != config.DriverNB {
		noRow += "; it holds no ID of a floating IP, so ask for the address"
	}
	return cmp.Or(whyIncomplete(out), n.describeInquiryError(inquiryErr), noRow)
}

// narrowToResource picks the VNI in which an address is exposed for the resource with an ID,
// since another tenant may have the same address in another VNI. If there is no such VNI, it
// returns the whole explanation.
func narrowToResource(x status.Explanation, id string) status.Explanation {
	exposesResource := func(s status.Step) bool { return s.OK && s.Neutron.ID == id }
	narrowed := x
	for _, inVNI := range x.InEachVNI() {
		if slices.ContainsFunc(inVNI.Steps, exposesResource) {
			narrowed = inVNI
		}
	}
	return narrowed
}

// findResource returns the resource that has an ID, in any of its spellings, and the resource's
// addresses. The resource is zero if there is none.
//
// It asks the database first, because the driver monitors only the rows that this node needs,
// which may be only some of the resource's. If the database cannot be asked, it returns that
// error together with whatever the monitored rows say.
func (n Node) findResource(ctx context.Context, id string) (intent.Resource, []netip.Addr, error) {
	spellings := cloudid.Spellings(id)
	var inquiryErr error
	for _, spelling := range spellings {
		inquiry, err := n.Sources.Inquire(ctx, driver.Subject{ID: spelling})
		if err != nil {
			inquiryErr = err
			break
		}
		found, addresses := inquiry.Find(spelling)
		if found.Kind != "" {
			return found, addresses, nil
		}
	}

	for _, spelling := range spellings {
		found, addresses := n.Driver.Find(spelling)
		if found.Kind != "" {
			return found, addresses, inquiryErr
		}
	}
	return intent.Resource{}, nil, inquiryErr
}
