package kernel

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestParseTableNames(t *testing.T) {
	for _, tc := range []struct {
		name, text string
		want       tableNames
	}{
		{"tabs, spaces and no last newline", "255\tlocal\n  200   br-ex", tableNames{{255, "local", false}, {200, "br-ex", false}}},
		{"CRLF", "# ovn-bgp-agent\r\n200 br-ex\r\n", tableNames{{200, "br-ex", true}}},
		{"hexadecimal", "0xc8 br-ex\n", tableNames{{200, "br-ex", false}}},
		{"the largest table", "4294967295 top\n4294967296 over\n", tableNames{{4294967295, "top", false}}},
		{"comments", "#1 inr.ruhep\n# 2 two\n3 three # mine\n", tableNames{{3, "three", false}}},
		{"a bad line does not hide the rest", "br-ex 200\n-1 x\n7\n\n8 eight\n", tableNames{{8, "eight", false}}},
		{"the mark counts for one line", tableMark + "\n1 a\n2 b\n" + tableMark + "\n\n3 c\n", tableNames{{1, "a", true}, {2, "b", false}, {3, "c", false}}},
	} {
		if got := parseTableNames(tc.text); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %+v, want %+v", tc.name, got, tc.want)
		}
	}
}

func writeTableFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestFirstEntryKeepsTheSystemsNamesAndDropIns(t *testing.T) {
	dir := t.TempDir()
	files := tableFiles{path: dir + "/etc/rt_tables", defaults: []string{dir + "/missing", dir + "/share/rt_tables"}}
	writeTableFile(t, files.defaults[1], "254 main\n")
	writeTableFile(t, files.path+".d/mine.conf", "7 mine\n")
	writeTableFile(t, files.path+".d/README", "8 ignored\n")
	if err := files.add(tableName{table: 252, name: "br-ex"}); err != nil {
		t.Fatal(err)
	}
	want := tableNames{{254, "main", false}, {252, "br-ex", true}, {7, "mine", false}}
	if got := files.read(); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// Whatever the file holds, a new entry is found again and changes no other.
func FuzzAddTableName(f *testing.F) {
	for _, seed := range []string{"", "200 br-ex", "200 br-ex\r\n", "200", "# no newline", tableMark, "\xef\xbb\xbf1 a\n0x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		files := tableFiles{path: filepath.Join(t.TempDir(), "rt_tables")}
		writeTableFile(t, files.path, text)
		entry := tableName{252, "br-ex", true}
		if err := files.add(entry); err != nil {
			t.Fatal(err)
		}
		if got, want := files.read(), append(parseTableNames(text), entry); !slices.Equal(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestAHalfWrittenEntryIsReplaced(t *testing.T) {
	for _, fragment := range []string{"", "25", "252 "} {
		files := tableFiles{path: filepath.Join(t.TempDir(), "rt_tables")}
		writeTableFile(t, files.path, "7 mine\n"+tableMark+"\n"+fragment)
		if err := files.add(tableName{table: 252, name: "br-ex"}); err != nil {
			t.Fatal(err)
		}
		if got, _ := files.content(); string(got) != "7 mine\n"+tableMark+"\n252 br-ex\n" {
			t.Errorf("after %q, the file holds %q", fragment, got)
		}
	}
}
