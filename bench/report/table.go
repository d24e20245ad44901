// Package report shows a benchmark's progress and results.
package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Table has some columns of labels, aligned left, and then columns of
// figures, aligned right. Each row is as long as the header.
type Table struct {
	Title  string
	Header []string
	Labels int
	Rows   [][]string
}

// Add appends a row.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// Text renders the table for a terminal.
func (t Table) Text() string {
	rows := append([][]string{t.Header}, t.Rows...)
	widths := make([]int, len(t.Header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var b strings.Builder
	fmt.Fprintln(&b, t.Title)
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			width := widths[i]
			if i < t.Labels {
				width = -width
			}
			fmt.Fprintf(&line, "  %*s", width, cell)
		}
		fmt.Fprintln(&b, strings.TrimRight(line.String(), " "))
	}
	return b.String()
}

// Markdown renders the table for a page of the manual.
func (t Table) Markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s:\n\n| %s |\n", t.Title, strings.Join(t.Header, " | "))
	fmt.Fprintf(&b, "|%s%s\n", strings.Repeat("---|", t.Labels), strings.Repeat("--:|", len(t.Header)-t.Labels))
	for _, row := range t.Rows {
		fmt.Fprintf(&b, "| %s |\n", strings.Join(row, " | "))
	}
	return b.String()
}

// Count writes a whole number with commas.
func Count(n int) string {
	if n < 0 {
		return "-" + Count(-n)
	}
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}

// Figure writes a measurement to three significant digits, because further
// digits would differ from run to run.
func Figure(v float64) string {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64) // This rounds, and cannot fail.
	if v == 0 || math.Abs(v) >= 100 {
		return Count(int(v))
	}
	return strconv.FormatFloat(v, 'f', 2-int(math.Floor(math.Log10(math.Abs(v)))), 64)
}
