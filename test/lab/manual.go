package lab

import (
	"os"
	"strings"
)

// ManualPage is the text of a page of the manual. Tests take configurations from it, so that
// what the manual shows is known to work.
type ManualPage struct {
	t    T
	Text string
}

// ReadManual reads a page of docs/. It is for the tests in a folder directly under test/.
func ReadManual(t T, name string) ManualPage {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + name)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return ManualPage{t: t, Text: string(text)}
}

// After returns what follows the first line that starts with some text, up to the end of its code block.
func (p ManualPage) After(start string) string {
	p.t.Helper()
	_, rest, found := strings.Cut(p.Text, "\n"+start)
	if !found {
		p.t.Fatalf("the page has no line that starts with %q", start)
	}
	block, _, _ := strings.Cut(rest, "```")
	return block
}

// Block returns the code block that starts with a comment.
func (p ManualPage) Block(comment string) string {
	p.t.Helper()
	return comment + p.After(comment)
}
