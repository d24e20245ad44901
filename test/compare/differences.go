package compare

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/tools/txtar"
)

// A difference is a section of the calling package's testdata/differences.txtar. Its name
// is "TITLE: SCENARIO...", and then " in VERSION" if only that Python agent shows it.
type difference struct {
	title, version string
	scenarios      []string
	lines          []string
}

func readDifferences(t *testing.T) (all []difference) {
	t.Helper()
	archive, err := txtar.ParseFile("testdata/differences.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range archive.Files {
		title, where, _ := strings.Cut(f.Name, ": ")
		scenarios, version, _ := strings.Cut(where, " in ")
		all = append(all, difference{title, version, strings.Fields(scenarios), strings.Split(strings.TrimSpace(string(f.Data)), "\n")})
	}
	return all
}

// ExpectDifferences fails unless the two states differ by just the lines that
// are listed for the scenario.
func ExpectDifferences(t *testing.T, scenario string, theirs, ours []string) {
	t.Helper()
	var want, got []string
	for _, d := range readDifferences(t) {
		if slices.Contains(d.scenarios, scenario) && (d.version == "" || d.version == OriginalVersion()) {
			want = append(want, d.lines...)
		}
	}
	for _, line := range Minus(theirs, ours) {
		got = append(got, "- "+line)
	}
	for _, line := range Minus(ours, theirs) {
		got = append(got, "+ "+line)
	}
	if unlisted := Minus(got, want); len(unlisted) > 0 {
		t.Errorf("%s: differences that are not listed:\n%s", scenario, strings.Join(unlisted, "\n"))
	}
	if absent := Minus(want, got); len(absent) > 0 {
		t.Errorf("%s: listed differences that are not there:\n%s", scenario, strings.Join(absent, "\n"))
	}
}

// ExpectDocumented requires that the bold rows of a section of docs/migrating.md are the differences.
func ExpectDocumented(t *testing.T, heading string) {
	page, err := os.ReadFile("../../docs/migrating.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	documented, tested := map[string]bool{}, map[string]bool{}
	for _, m := range regexp.MustCompile(`(?m)^\| \*\*(.+?)\*\*`).FindAllStringSubmatch(section, -1) {
		documented[m[1]] = true
	}
	for _, d := range readDifferences(t) {
		tested[d.title] = true
	}
	if diff := cmp.Diff(tested, documented); diff != "" {
		t.Errorf("the manual differs from the test data (-tested +documented):\n%s", diff)
	}
}
