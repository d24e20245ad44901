package main

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/pkg/cloudid"
	"ovn-bgp-agent/pkg/status"
)

// explanation is that of an address or of a resource, whichever was asked for.
type explanation struct {
	address  *status.Explanation
	resource *status.ResourceExplanation
}

func (x explanation) MarshalJSON() ([]byte, error) {
	if x.address != nil {
		return marshalJSON(x.address)
	}
	return marshalJSON(x.resource)
}

func (x explanation) addresses() (all []status.Explanation) {
	if x.address != nil {
		return x.address.InEachVNI()
	}
	for _, address := range x.resource.Addresses {
		all = append(all, address.InEachVNI()...)
	}
	return all
}

func newExplainCommand() *cobra.Command {
	var ip netip.Addr
	var id string
	return question[explanation]{
		ask: func(ctx context.Context, c status.Client) (explanation, error) {
			if ip.IsValid() {
				x, err := c.Explain(ctx, ip)
				return explanation{address: &x}, err
			}
			x, err := c.ExplainResource(ctx, id)
			return explanation{resource: &x}, err
		},
		text: printExplanation,
		good: func(x explanation) bool {
			return slices.ContainsFunc(x.addresses(), func(a status.Explanation) bool { return a.Announced })
		},
	}.attach(&cobra.Command{
		Use:   "explain IP|ID",
		Short: "Show why an address is or is not announced by this node",
		Long: `Show why an address is or is not announced by this node: its rows in OVN, its
objects in the kernel, OVS and the fast path, and what the peers were sent.

Given the ID of a Neutron port, floating IP or router, or of a load balancer, it
explains each of that resource's addresses.

The exit status is 0 if an address is announced, 1 if none is, and 3 if no agent is running.`,
		Example: "  ovn-bgp-agent explain 192.0.2.10\n  ovn-bgp-agent explain 0b8f3c52-6f0e-4d1a-9d35-7c1e2a4b9f60",
		Args: cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) (err error) {
			if p, err := netip.ParsePrefix(args[0]); err == nil {
				ip = p.Addr() // As status prints it.
				return nil
			}
			if ip, err = netip.ParseAddr(args[0]); err == nil {
				return nil
			}
			var isID bool
			id, isID = cloudid.UUID(args[0])
			if !isID {
				return fmt.Errorf("%q is not an IP address, nor the UUID of a resource", args[0])
			}
			return nil
		}),
	})
}

func printExplanation(w io.Writer, x explanation) error {
	t := newTable(w)
	if x.resource != nil {
		t.row("%s", withNote(describe(x.resource.Resource), x.resource.Cause))
	}
	for i, address := range x.addresses() {
		if x.resource != nil || i > 0 {
			t.row("")
		}
		printAddress(t, address)
	}
	return t.Flush()
}

func printAddress(t table, x status.Explanation) {
	subject := x.IP.String()
	if x.VNI != 0 {
		subject += " in VNI " + x.VNI.String()
	}
	switch {
	case !x.Announced:
		t.row("%s is NOT announced here: %s", subject, x.Cause)
	case x.Prefix.IsSingleIP():
		t.row("%s is announced here.", subject)
	default:
		t.row("%s is announced here, as part of %s.", subject, x.Prefix)
	}
	if len(x.Steps) > 0 {
		t.row("\nLAYER\tOK\tOBJECT")
	}
	for _, s := range x.Steps {
		ok := "no"
		if s.OK {
			ok = "yes"
		}
		t.row("%s\t%s\t%s", s.Layer, ok, withNote(s.Object, s.Detail))
		if s.Neutron.ID != "" {
			t.row("\t\t- Neutron's %s", describe(s.Neutron))
		}
	}
}
