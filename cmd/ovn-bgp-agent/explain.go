package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/pkg/cloudid"
	"ovn-bgp-agent/pkg/status"
)

// explainSubject is the argument of explain. Exactly one field is set.
type explainSubject struct {
	ip netip.Addr
	id string
}

// explanation is the agent's answer about an address or about a Neutron resource. Exactly one
// field is set.
type explanation struct {
	address  *status.Explanation
	resource *status.ResourceExplanation
}

func newExplainCommand() *cobra.Command {
	var subject explainSubject
	cmd := &cobra.Command{
		Use:   "explain IP|ID",
		Short: "Show why an address is or is not announced by this node",
		Long: `Show why an address is or is not announced by this node: its rows in OVN, its
objects in the kernel, OVS and the fast path, and what the peers were sent.

Given the ID of a Neutron port, floating IP or router, or of a load balancer, it
explains each of that resource's addresses.

The exit status is 0 if an address is announced, 1 if none is, and 3 if no agent is running.`,
		Example: "  ovn-bgp-agent explain 192.0.2.10\n  ovn-bgp-agent explain 0b8f3c52-6f0e-4d1a-9d35-7c1e2a4b9f60",
		Args:    cobra.MatchAll(cobra.ExactArgs(1), subject.parse),
	}
	query := agentQuery[explanation]{
		send:      subject.explain,
		printText: printExplanation,
		succeeded: explanation.anyAnnounced,
	}
	query.attachTo(cmd)
	return cmd
}

// parse sets the subject from the command's only argument.
func (s *explainSubject) parse(_ *cobra.Command, args []string) error {
	arg := args[0]
	// A prefix is accepted, so that an address can be pasted from the output of status.
	if prefix, err := netip.ParsePrefix(arg); err == nil {
		s.ip = prefix.Addr()
		return nil
	}
	if ip, err := netip.ParseAddr(arg); err == nil {
		s.ip = ip
		return nil
	}
	if id, ok := cloudid.UUID(arg); ok {
		s.id = id
		return nil
	}
	return fmt.Errorf("%q is not an IP address, nor the UUID of a resource", arg)
}

// explain asks the running agent about the subject.
func (s *explainSubject) explain(ctx context.Context, c status.Client) (explanation, error) {
	if s.ip.IsValid() {
		address, err := c.Explain(ctx, s.ip)
		return explanation{address: &address}, err
	}
	resource, err := c.ExplainResource(ctx, s.id)
	return explanation{resource: &resource}, err
}

// MarshalJSON encodes whichever field is set. It uses printJSON, because json.Marshal would
// escape the characters that are special in HTML.
func (x explanation) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	var err error
	if x.address != nil {
		err = printJSON(&text, x.address)
	} else {
		err = printJSON(&text, x.resource)
	}
	return text.Bytes(), err
}

// addresses returns one explanation for each address in each of its VNIs.
func (x explanation) addresses() []status.Explanation {
	if x.address != nil {
		return x.address.InEachVNI()
	}
	var all []status.Explanation
	for _, address := range x.resource.Addresses {
		all = append(all, address.InEachVNI()...)
	}
	return all
}

func (x explanation) anyAnnounced() bool {
	return slices.ContainsFunc(x.addresses(), func(a status.Explanation) bool { return a.Announced })
}

func printExplanation(w io.Writer, x explanation) error {
	t := newTable(w)
	if x.resource != nil {
		t.row("%s", withNote(describeResource(x.resource.Resource), x.resource.Cause))
	}
	for i, address := range x.addresses() {
		if x.resource != nil || i > 0 {
			t.row("")
		}
		printAddress(t, address)
	}
	return t.Flush()
}

// printAddress prints whether an address is announced, and then each object that it depends on.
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
			t.row("\t\t- Neutron's %s", describeResource(s.Neutron))
		}
	}
}
