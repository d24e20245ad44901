package main

import (
	"context"
	"fmt"
	"io"
	"net/netip"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/pkg/status"
)

func newExplainCommand() *cobra.Command {
	var ip netip.Addr
	return question[status.Explanation]{
		ask:  func(ctx context.Context, c status.Client) (status.Explanation, error) { return c.Explain(ctx, ip) },
		text: printExplanation,
		good: func(x status.Explanation) bool { return x.Announced },
	}.attach(&cobra.Command{
		Use:   "explain IP",
		Short: "Show why an address is or is not announced by this node",
		Long: `Show why an address is or is not announced by this node: its rows in OVN, its
objects in the kernel, OVS and the fast path, and what the peers were sent.

The exit status is 0 if it is announced, 1 if it is not, and 3 if no agent is running.`,
		Example: "  ovn-bgp-agent explain 192.0.2.10",
		Args: cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) (err error) {
			if p, err := netip.ParsePrefix(args[0]); err == nil {
				ip = p.Addr() // As status prints it.
				return nil
			}
			if ip, err = netip.ParseAddr(args[0]); err != nil {
				return fmt.Errorf("%q is not an IP address", args[0])
			}
			return nil
		}),
	})
}

func printExplanation(w io.Writer, x status.Explanation) error {
	t := newTable(w)
	switch {
	case !x.Announced:
		t.row("%s is NOT announced here: %s", x.IP, x.Cause)
	case x.Prefix.IsSingleIP():
		t.row("%s is announced here.", x.IP)
	default:
		t.row("%s is announced here, as part of %s.", x.IP, x.Prefix)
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
	}
	return t.Flush()
}
