package config

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"ovn-bgp-agent/pkg/config/oslo"
)

const (
	manualPath = "../../docs/configuration.md"
	samplePath = "../../deploy/bgp-agent.conf"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// effectiveDefaults leaves out the options that are only checked.
func effectiveDefaults() map[key]string {
	m := map[key]string{}
	for _, opt := range options {
		if !opt.checkOnly {
			m[opt.key] = opt.defaultText
		}
	}
	return m
}

func TestManualListsEveryOptionAndFlag(t *testing.T) {
	manual := readText(t, manualPath)
	heading, code := regexp.MustCompile("^#+ (?:.*`\\[(.*)\\]`)?"), regexp.MustCompile("`([^`]+)`")
	got := map[key]string{}
	section := ""
	for line := range strings.Lines(manual) {
		if m := heading.FindStringSubmatch(line); m != nil {
			section = m[1]
		} else if cells := strings.Split(line, "|"); section != "" && strings.HasPrefix(line, "| `") {
			for _, name := range code.FindAllStringSubmatch(cells[1], -1) {
				got[key{section, name[1]}] = strings.Trim(cells[2], "` ")
			}
		}
	}
	want := effectiveDefaults()
	for _, name := range peerKeys {
		want[key{"peer:NAME", name}] = peerDefaults[name]
	}
	for _, name := range routeKeys {
		want[key{"routes:NAME", name}] = ""
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("options and defaults (-code +manual):\n%s", diff)
	}

	for _, opt := range options {
		if !strings.Contains(manual, "`"+opt.key.name) {
			t.Errorf("the manual does not mention %s", opt.key)
		}
	}
	fs := pflag.NewFlagSet("agent", pflag.ContinueOnError)
	new(Sources).AddFlags(fs)
	fs.VisitAll(func(f *pflag.Flag) {
		if !strings.Contains(manual, "`--"+strings.TrimPrefix(f.Name, "no")) {
			t.Errorf("the manual does not mention --%s", f.Name)
		}
	})
}

func TestManualExamples(t *testing.T) {
	manual := readText(t, manualPath)
	pages := manual + readText(t, "../../docs/speaker.md")
	for _, example := range regexp.MustCompile("(?s)```ini\n(.*?)```").FindAllStringSubmatch(pages, -1) {
		if _, warnings, err := loadText(example[1]); err != nil || warnings != nil {
			t.Errorf("%s\ngives %v, %v", example[1], warnings, err)
		}
	}
	_, warnings, err := loadText("[DEFAULT]\nbgp_as = 1\ndebug = true # for now\nexposing_method = l2vni\ndriver = nb_ovn_bgp_driver")
	for _, line := range append(errorLines(err), warningLines(warnings)...) {
		if !strings.Contains(manual, "\nagent.con"+line+"\n") {
			t.Errorf("the manual does not show the message %q", line)
		}
	}
}

func TestSampleShowsEveryDefault(t *testing.T) {
	sample := readText(t, samplePath)
	got, warnings, err := loadText(sample)
	expectSettings(t, got, err, func(c *Config) { c.OVSDB = "unix:/run/openvswitch/db.sock" })
	expectLines(t, warningLines(warnings), nil)

	sample = strings.Replace(sample, "\novsdb_connection = unix:/run/openvswitch/db.sock", "", 1)
	uncommented := regexp.MustCompile(`(?m)^#([a-z\[])`).ReplaceAllString(sample, "$1")
	sections, _ := oslo.Parse([]byte(uncommented))
	shown := map[key]string{}
	var shownForPeer, shownForRoutes []string
	for _, s := range sections {
		for _, e := range s.Entries {
			switch {
			case strings.HasPrefix(s.Name, peerPrefix):
				shownForPeer = append(shownForPeer, e.Key)
			case strings.HasPrefix(s.Name, routesPrefix):
				shownForRoutes = append(shownForRoutes, e.Key)
			default:
				shown[key{s.Name, e.Key}] = e.Value
			}
		}
	}
	if diff := cmp.Diff(effectiveDefaults(), shown); diff != "" {
		t.Errorf("options and defaults (-code +sample):\n%s", diff)
	}
	if !slices.Equal(shownForPeer, peerKeys) {
		t.Errorf("the sample's peer has %v, want %v", shownForPeer, peerKeys)
	}
	if !slices.Equal(shownForRoutes, routeKeys) {
		t.Errorf("the sample's routes have %v, want %v", shownForRoutes, routeKeys)
	}
	// A peer has either an interface or addresses.
	uncommented = strings.Replace(uncommented, "\ninterface =", "\n#", 1)
	if _, warnings, err := loadText(uncommented + "[DEFAULT]\n" + gobgp); err != nil || warnings != nil {
		t.Errorf("with every line in use: %v, %v", warnings, err)
	}
}
