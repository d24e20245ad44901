package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/pkg/config"
)

// newManCommand returns the subcommand that prints one manual page for all commands. Cobra's
// own generator would write a page for each.
func newManCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man",
		Short:  "Print the manual page",
		Hidden: true,
		Args:   cobra.NoArgs,
		Run:    func(cmd *cobra.Command, _ []string) { printManPage(cmd.OutOrStdout(), cmd.Root()) },
	}
}

// roffEscaper turns plain text into roff, the markup of manual pages.
var roffEscaper = strings.NewReplacer(
	`\`, `\e`,
	"-", `\-`,
	// An empty line starts a paragraph. Each new line begins with the zero-width \&, so that
	// roff does not take a leading dot or apostrophe for a request.
	"\n\n", "\n.PP\n\\&",
	"\n", "\n\\&",
)

func printManPage(w io.Writer, root *cobra.Command) {
	name := roffEscaper.Replace(root.Name())
	title := strings.ToUpper(root.Name())
	source := root.Name() + " " + version
	fmt.Fprintf(w, ".TH %s 8 \"\" %q \"System Manager's Manual\"\n", title, source)
	fmt.Fprintf(w, ".SH NAME\n%s \\- %s\n", name, roffEscaper.Replace(root.Short))
	fmt.Fprintf(w, ".SH SYNOPSIS\n.B %s\n[\\fIcommand\\fR] [\\fIflags\\fR]\n.SH DESCRIPTION\n", name)
	printManSection(w, root)

	fmt.Fprintln(w, ".SH COMMANDS")
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() {
			fmt.Fprintf(w, ".SS %s\n", roffEscaper.Replace(cmd.Use))
			printManSection(w, cmd)
		}
	}

	configFile := roffEscaper.Replace("/etc/ovn-bgp-agent/bgp-agent.conf")
	socket := roffEscaper.Replace(config.DefaultStatusSocket)
	fmt.Fprintf(w, ".SH FILES\n.TP\n%s\nThe configuration.\n.TP\n%s\nWhere the running agent answers.\n",
		configFile, socket)
	fmt.Fprintln(w, ".SH SEE ALSO\n.BR vtysh (1),\n.BR ovs\\-ofctl (8),\n.BR ovn\\-nb (5)")
}

// printManSection prints the description and the flags of one command.
func printManSection(w io.Writer, cmd *cobra.Command) {
	description := cmp.Or(cmd.Long, cmd.Short+".")
	fmt.Fprintln(w, roffEscaper.Replace(description))

	flags := strings.TrimRight(cmd.LocalFlags().FlagUsagesWrapped(72), "\n")
	if flags != "" {
		fmt.Fprintf(w, ".PP\n.nf\n%s\n.fi\n", roffEscaper.Replace(flags))
	}
}
