package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"ovn-bgp-agent/pkg/printable"
	"ovn-bgp-agent/pkg/status"
)

// addOutput gives a command the flag --json, and returns the function that prints the
// command's result as text or as JSON. That function returns exitFailure if succeeded rejects
// the result.
func addOutput[T any](cmd *cobra.Command, printText func(io.Writer, T) error, succeeded func(T) bool) func(T) error {
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.ValidArgsFunction = cobra.NoFileCompletions

	return func(result T) error {
		write := printText
		if *asJSON {
			write = printJSON
		}
		if err := write(cmd.OutOrStdout(), result); err != nil {
			return err
		}
		if !succeeded(result) {
			return exitFailure
		}
		return nil
	}
}

// printJSON prints a value as indented JSON that is safe to show on a terminal.
func printJSON[T any](w io.Writer, value T) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(w, escapeUnprintableJSON(text.String()))
	return err
}

// escapeUnprintableJSON rewrites unprintable characters as JSON's \u escapes. The encoder
// leaves some of them in strings, such as the C1 controls, and a terminal would act on those.
func escapeUnprintableJSON(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if r == '\n' || !printable.NeedsEscape(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.String()
}

// table prints text whose tab-separated cells are aligned in columns. A line without tabs
// ends a block of columns. The caller must call Flush at the end.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table {
	const padding = 2
	return table{tabwriter.NewWriter(w, 0, 0, padding, ' ', 0)}
}

// row prints one line, formatted as by fmt.Printf. It escapes the arguments, because they may
// hold a tenant's text. So only the format can start a new cell or line.
func (t table) row(format string, args ...any) {
	for i, arg := range args {
		text := fmt.Sprint(arg)
		if strings.ContainsFunc(text, printable.NeedsEscape) {
			args[i] = printable.Escape(text)
		}
	}
	fmt.Fprintf(t, format+"\n", args...)
}

// describeResource gives the kind, the ID and the name of a Neutron resource. The name is
// quoted, because it is a tenant's text and may hold anything.
func describeResource(r status.Resource) string {
	escapedID := strings.Trim(strconv.Quote(r.ID), `"`)
	text := strings.TrimSpace(r.Kind + " " + escapedID)
	if r.Name != "" {
		text += " " + strconv.Quote(r.Name)
	}
	return text
}

// withNote returns "text: note", or only the text if the note is empty.
func withNote(text, note string) string {
	if note == "" {
		return text
	}
	return text + ": " + note
}

// countOf returns a number with the right form of a noun, such as "1 pass" or "2 passes".
func countOf(n int, singular, plural string) string {
	if n == 1 {
		return "1 " + singular
	}
	return fmt.Sprintf("%d %s", n, plural)
}

// formatCounts lists the counts that are not zero, sorted by name: "announced 3, held 1".
func formatCounts(counts map[string]uint64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] > 0 {
			parts = append(parts, fmt.Sprintf("%s %d", name, counts[name]))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}
