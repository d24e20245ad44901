package oslo

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func dump(sections []Section) (lines []string) {
	for _, s := range sections {
		for _, e := range s.Entries {
			lines = append(lines, fmt.Sprintf("%d %s.%s=%s", e.Line, s.Name, e.Key, e.Value))
		}
	}
	return lines
}

var parseCases = []struct {
	name, file string
	want       []string
	badLines   []int
}{
	{"first separator splits", "[a]\nk = tcp:x=y\nj: b=c\n", []string{"2 a.k=tcp:x=y", "3 a.j=b=c"}, nil},
	{"sections fold except DEFAULT", "[OVN]\nk=1\n[DEFAULT]\nK=2\n[Default]\nk=3\n[ x ]\nk=4", []string{"2 ovn.k=1", "4 DEFAULT.K=2", "6 default.k=3", "8  x .k=4"}, nil},
	{"comments only in column one", "[a]\n# c\n; c\nk = x # c\n", []string{"4 a.k=x # c"}, nil},
	{"continuation", "[a]\nk = x\n  y\n\t# z\n\nj =\n 1", []string{"2 a.k=x\ny\n# z", "6 a.j=\n1"}, nil},
	{"quotes", "[a]\nk = ' x '\nj = \"x'\ni = \"\"x\"\"\nh = \"", []string{"2 a.k= x ", `3 a.j="x'`, `4 a.i="x"`, `5 a.h="`}, nil},
	{"blanks alone are no continuation", "[a] \n \t\nk=1 \n", []string{"3 a.k=1"}, nil},
	{"CRLF and byte order mark", "\ufeff[a]\r\nk=1\r\n\ufeff[b]\r\nk=2\r\n", []string{"2 a.k=1", "4 b.k=2"}, nil},
	{"CR", "[a]\rk=1\r", []string{"2 a.k=1"}, nil},
	{"non-ASCII comments", "# réseau 网络\n# r\xe9seau\n[a]\nk=1", []string{"4 a.k=1"}, nil},
	{"UTF-16LE", "\xff\xfe[\x00a\x00]\x00\n\x00k\x00=\x001\x00", []string{"2 a.k=1"}, nil},
	{"UTF-16BE", "\xfe\xff\x00[\x00a\x00]\x00\n\x00k\x00=\x001", []string{"2 a.k=1"}, nil},
	{"NUL", "[a]\nk=\x00", nil, []int{2}},
	{"keys before any section", "k=1\nj=2\n[a]\ni=3", []string{"4 a.i=3"}, []int{1}},
	{"every bad line", "[a]\nword\n= 1\nk=1\n# c\n  more\n", []string{"4 a.k=1"}, []int{2, 3, 6}},
	{"bad headers hide their keys", "[a]\n[b] # c\nk=1\n[]\n[c\n", nil, []int{2, 4, 5}},
}

func TestParse(t *testing.T) {
	for _, tt := range parseCases {
		t.Run(tt.name, func(t *testing.T) {
			sections, errs := Parse([]byte(tt.file))
			if diff := cmp.Diff(tt.want, dump(sections)); diff != "" {
				t.Errorf("entries (-want +got):\n%s", diff)
			}
			var lines []int
			for _, e := range errs {
				lines = append(lines, e.Line)
			}
			if !cmp.Equal(lines, tt.badLines) {
				t.Errorf("errors = %v, want them on lines %v", errs, tt.badLines)
			}
		})
	}
}

func TestBool(t *testing.T) {
	for text, want := range map[string]bool{"True": true, "YES": true, "on": true, "1": true, "false": false, "No": false, "OFF": false, "0": false} {
		if got, err := Bool(text); got != want || err != nil {
			t.Errorf("Bool(%q) = %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "t", "2", "enabled"} {
		if _, err := Bool(text); err == nil {
			t.Errorf("Bool(%q) succeeded", text)
		}
	}
}

func TestInt(t *testing.T) {
	for text, want := range map[string]int64{"10": 10, "+7": 7, "-7": -7, "1_0": 10, "010": 10, " 5 ": 5} {
		if got, err := Int(text); got != want || err != nil {
			t.Errorf("Int(%q) = %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"0x10", "1.0", "1,000", "_1", "1__0", "1_", "5s", "99999999999999999999"} {
		if _, err := Int(text); err == nil || errors.Is(err, ErrNoValue) {
			t.Errorf("Int(%q) = %v, want a syntax error", text, err)
		}
	}
	if _, err := Int(""); !errors.Is(err, ErrNoValue) {
		t.Errorf("Int of nothing = %v, want ErrNoValue", err)
	}
}

func TestList(t *testing.T) {
	for text, want := range map[string][]string{
		"": nil, ",,": nil, "a, b ,,": {"a", "b"}, "a,,b": {"a", "", "b"},
		"a,\nb": {"a", "b"}, "a\nb": {"a\nb"}, "['a', 'b']": {"['a'", "'b']"},
	} {
		if got := List(text); !cmp.Equal(got, want) {
			t.Errorf("List(%q) = %q, want %q", text, got, want)
		}
	}
}

func bracket(section, name string) (string, error) { return "<" + section + "|" + name + ">", nil }

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{
		"$a/b": "<|a>/b", "${a}b": "<|a>b", "${OVN.a}": "<ovn|a>", "$DEFAULT.a": "<DEFAULT|a>",
		"$$a": "$a", `\$a`: "$a", "a$": "a$", "$1": "$1", "${a": "${a", "$$$a": "$<|a>",
	} {
		if got, err := Expand(text, bracket); got != want || err != nil {
			t.Errorf("Expand(%q) = %q, %v, want %q", text, got, err, want)
		}
	}
	huge := func(_, _ string) (string, error) { return strings.Repeat("x", maxExpansion/2), nil }
	if _, err := Expand("$a$a$a", huge); err == nil {
		t.Error("a value may grow without bound")
	}
}

// FuzzParse checks that the way an editor saves a file does not change its meaning.
func FuzzParse(f *testing.F) {
	for _, tt := range parseCases {
		f.Add(tt.file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		text := decode([]byte(file))
		want, wantErrs := Parse([]byte(file))
		got, gotErrs := Parse([]byte("\ufeff" + strings.ReplaceAll(text, "\n", " \r\n")))
		if !cmp.Equal(got, want) || !cmp.Equal(gotErrs, wantErrs) {
			t.Errorf("saved for Windows: %v, %v; before: %v, %v", got, gotErrs, want, wantErrs)
		}
	})
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"1_0", "-5", "a, b,,", `${a.b}$$\$`, "True"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := Int(text); err == nil {
			if again, _ := Int(strconv.FormatInt(n, 10)); again != n {
				t.Errorf("Int(%q) = %d, which reads back as %d", text, n, again)
			}
		}
		for _, item := range List(text) {
			if strings.Contains(item, ",") || item != strings.TrimSpace(item) {
				t.Errorf("List(%q) has the item %q", text, item)
			}
		}
		if got, err := Expand(strings.ReplaceAll(text, "$", `\$`), bracket); got != text || err != nil {
			t.Errorf("escaped %q expands to %q, %v", text, got, err)
		}
	})
}
