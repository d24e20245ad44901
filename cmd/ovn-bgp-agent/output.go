package main

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/dataplane/state"
)

// addOutput gives a command the flag --json. The returned function prints a
// result, and fails if good, which may be nil, rejects it.
func addOutput[T any](cmd *cobra.Command, text func(io.Writer, T) error, good func(T) bool) func(T) error {
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	return func(result T) error {
		write := text
		if *asJSON {
			write = printJSON
		}
		err := write(cmd.OutOrStdout(), result)
		if err == nil && good != nil && !good(result) {
			return exitFailure
		}
		return err
	}
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// table aligns tab-separated cells. A line without tabs ends a block.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(format string, args ...any) { fmt.Fprintf(t, format+"\n", args...) }

func (t table) changes(changes []state.Change) {
	if len(changes) > 0 {
		t.row("\nCHANGE\tOBJECT")
	}
	for _, c := range changes {
		t.row("%s\t%s", c.Op, c.Object)
	}
}

func (t table) faults(faults []state.Fault) {
	if len(faults) > 0 {
		t.row("\nFAULT\tCAUSE")
	}
	for _, f := range faults {
		t.row("%s\t%s", f.Object, f.Cause)
	}
}

// withNote adds a note to a word, if there is one.
func withNote(word, note string) string {
	if note == "" {
		return word
	}
	return word + ": " + note
}

// count puts a number before a noun whose plural is given too.
func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
