package cloudid

import (
	"slices"
	"strings"
	"testing"
)

const (
	dashed = "0b8f3c52-6f0e-4d1a-9d35-7c1e2a4b9f60"
	plain  = "0b8f3c526f0e4d1a9d357c1e2a4b9f60"
	hashed = plain + plain
)

func TestEverySpellingGivesTheSameID(t *testing.T) {
	for _, form := range []string{dashed, plain, "{" + dashed + "}", "{" + plain + "}", "urn:uuid:" + dashed} {
		for _, text := range []string{form, strings.ToUpper(form)} {
			got, ok := UUID(text)
			if got != dashed || !ok {
				t.Errorf("UUID(%q) = %q, %v", text, got, ok)
			}
			got, ok = Project(text)
			if got != plain || !ok {
				t.Errorf("Project(%q) = %q, %v", text, got, ok)
			}
		}
	}
}

func TestOnlyAProjectMayHaveTheLongForm(t *testing.T) {
	got, ok := Project(strings.ToUpper(hashed))
	if got != hashed || !ok {
		t.Errorf("Project = %q, %v", got, ok)
	}
	got, ok = UUID(hashed)
	if got != hashed || ok {
		t.Errorf("UUID = %q, %v", got, ok)
	}
}

func TestOtherTextIsLeftAsItIs(t *testing.T) {
	for _, text := range []string{
		"", "Demo", "{", "{}", plain[1:], plain + "0", dashed[:35] + "g", dashed[:34] + "é",
		"{" + dashed, "[" + dashed + "]", dashed + " " + dashed, strings.Repeat("-", 36),
	} {
		for name, parse := range map[string]func(string) (string, bool){"UUID": UUID, "Project": Project} {
			got, ok := parse(text)
			if got != text || ok {
				t.Errorf("%s(%q) = %q, %v", name, text, got, ok)
			}
		}
	}
}

func TestSpellingsStartWithTheGivenOne(t *testing.T) {
	upper := strings.ToUpper
	for id, want := range map[string][]string{
		dashed: {dashed, plain, upper(plain), upper(dashed)},
		plain:  {plain, upper(plain), dashed, upper(dashed)},
		hashed: {hashed, upper(hashed)},
		"vm":   {"vm"},
	} {
		if got := Spellings(id); !slices.Equal(got, want) {
			t.Errorf("Spellings(%q) = %q, want %q", id, got, want)
		}
	}
}
