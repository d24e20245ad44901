package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/pkg/config"
)

// newManCommand prints one page for all commands, where cobra's own generator
// would write a page for each.
func newManCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man",
		Short:  "Print the manual page",
		Hidden: true,
		Args:   cobra.NoArgs,
		Run:    func(cmd *cobra.Command, _ []string) { printManPage(cmd.OutOrStdout(), cmd.Root()) },
	}
}

var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n\n", "\n.PP\n\\&", "\n", "\n\\&")

func printManPage(w io.Writer, root *cobra.Command) {
	describe := func(cmd *cobra.Command) {
		text := cmd.Long
		if text == "" {
			text = cmd.Short + "."
		}
		fmt.Fprintln(w, roff.Replace(text))
		if flags := cmd.LocalFlags().FlagUsagesWrapped(72); flags != "" {
			fmt.Fprintf(w, ".PP\n.nf\n%s\n.fi\n", roff.Replace(strings.TrimRight(flags, "\n")))
		}
	}
	name := roff.Replace(root.Name())
	fmt.Fprintf(w, ".TH %s 8 \"\" %q \"System Manager's Manual\"\n", strings.ToUpper(root.Name()), root.Name()+" "+version)
	fmt.Fprintf(w, ".SH NAME\n%s \\- %s\n", name, roff.Replace(root.Short))
	fmt.Fprintf(w, ".SH SYNOPSIS\n.B %s\n[\\fIcommand\\fR] [\\fIflags\\fR]\n.SH DESCRIPTION\n", name)
	describe(root)
	fmt.Fprintln(w, ".SH COMMANDS")
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() {
			fmt.Fprintf(w, ".SS %s\n", roff.Replace(cmd.Use))
			describe(cmd)
		}
	}
	fmt.Fprintf(w, ".SH FILES\n.TP\n%s\nThe configuration.\n.TP\n%s\nWhere the running agent answers.\n",
		roff.Replace("/etc/ovn-bgp-agent/bgp-agent.conf"), roff.Replace(config.DefaultStatusSocket))
	fmt.Fprintln(w, ".SH SEE ALSO\n.BR vtysh (1),\n.BR ovs\\-ofctl (8),\n.BR ovn\\-nb (5)")
}
