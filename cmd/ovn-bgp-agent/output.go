package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/printable"
	"ovn-bgp-agent/pkg/status"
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

// printJSON also escapes what JSON may leave as it is and a terminal acts on, such
// as the C1 controls.
func printJSON[T any](w io.Writer, value T) error {
	var plain, escaped strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range plain.String() {
		if r == '\n' || !printable.Not(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, escaped.String())
	return err
}

// marshalJSON is for a MarshalJSON method, whose result printJSON indents anew.
func marshalJSON[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	err := printJSON(&text, value)
	return text.Bytes(), err
}

// describe quotes the name, which is a tenant's text and may hold anything.
func describe(r status.Resource) string {
	text := strings.TrimSpace(r.Kind + " " + strings.Trim(strconv.Quote(r.ID), `"`))
	if r.Name != "" {
		text += " " + strconv.Quote(r.Name)
	}
	return text
}

// table aligns tab-separated cells. A line without tabs ends a block.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

// row escapes its arguments, which may hold a tenant's text. Only the format can
// start a cell or a line.
func (t table) row(format string, args ...any) {
	for i, arg := range args {
		if text := fmt.Sprint(arg); strings.ContainsFunc(text, printable.Not) {
			args[i] = printable.Escape(text)
		}
	}
	fmt.Fprintf(t, format+"\n", args...)
}

func (t table) changes(changes []state.Change) {
	if len(changes) > 0 {
		t.row("\nCHANGE\tOBJECT")
	}
	for _, c := range changes {
		t.row("%s\t%s", c.Op, c.Object)
	}
}

func (t table) refused(refused []status.Refused, all bool) {
	if len(refused) > 0 {
		t.row("\nREFUSED\tKIND\tROW\tREASON")
	}
	for i, r := range refused {
		if i == shortList && !all {
			t.row("%d more are refused; --all lists them.", len(refused)-i)
			return
		}
		t.row("%s\t%s\t%s\t%s", state.VPNPrefix{VNI: r.VNI, Prefix: r.Prefix}, r.Kind, r.Row, r.Detail)
	}
}

func (t table) unserved(networks []status.UnservedNetwork, all bool) {
	if len(networks) > 0 {
		t.row("\nUNSERVED NETWORK\tREASON")
	}
	for i, n := range networks {
		if i == shortList && !all {
			t.row("%d more are not served; --all lists them.", len(networks)-i)
			return
		}
		t.row("%s\t%s", n.ID, n.Detail)
	}
}

// closed shortens the list for each reason, since a cloud has a tunnel endpoint for each chassis.
func (t table) closed(list []status.Closed, all bool) {
	if len(list) > 0 {
		t.row("\nFOR VMS\tPREFIX\tREASON")
	}
	shown, hidden := map[string]int{}, 0
	for _, c := range list {
		shown[c.Reason]++
		switch {
		case shown[c.Reason] > shortList && !all:
			hidden++
		case c.Open:
			t.row("open\t%s\t%s", c.Prefix, c.Reason)
		default:
			t.row("closed\t%s\t%s", c.Prefix, c.Reason)
		}
	}
	if hidden > 0 {
		t.row("%d more are alike; --all lists them.", hidden)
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
