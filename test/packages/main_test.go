//go:build lab && full

// Package packages installs the packages and runs the image, as deploy/ builds them.
package packages

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

// What is built goes in the module's tree, which is all that the lab sees.
const (
	top          = "../.."
	dist         = "bin/test-packages"
	releasedDist = dist + "/released"
	version      = "v0.1.0-2-gabcdef0"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if !lab.Inside() && flag.Lookup("test.list").Value.String() == "" {
		if err := buildPackages(); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	}
	lab.Main(m, lab.WithPackages("crun", "podman", "rpm"))
}

func buildPackages() error {
	build := exec.Command("sh", "-ec", `
		rm -rf $DIST
		deploy/package.sh $0
		deploy/image.sh
		make released
		DIST=$PWD/$1 VERSION=v0.1.0 bin/released/deploy/package.sh $0`, runtime.GOARCH, releasedDist)
	build.Dir = top
	build.Env = append(os.Environ(), "DIST="+dist, "VERSION="+version, "BASES=mmdebstrap", "DEBIAN_MIRROR="+os.Getenv("LAB_MIRROR"))
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the packages: %w\n%s", err, out)
	}
	return nil
}

// built returns the one file of a kind that buildPackages has put in a directory.
func built(t *testing.T, dir, kind string) string {
	t.Helper()
	pattern, _ := filepath.Abs(filepath.Join(top, dir, kind))
	files, _ := filepath.Glob(pattern)
	if len(files) != 1 {
		t.Fatalf("%s matches %q, want one file", pattern, files)
	}
	return files[0]
}

// machine is a host with a process tree of its own, and with system directories
// whose changes end with the test.
type machine struct {
	host *lab.Host
	pid  string
	deb  string
}

const ownSystem = `
for dir in usr etc var; do
	mkdir -p $0/$dir $0/$dir.work
	mount -t overlay -o lowerdir=/$dir,upperdir=$0/$dir,workdir=$0/$dir.work lab /$dir
done
: >$0/ready
`

// newMachine has a shell script as the machine's first process.
func newMachine(t *testing.T, l *lab.Lab, host *lab.Host, init string) *machine {
	t.Helper()
	layers := filepath.Join(l.Dir(), "layers")
	unshare := host.Start("unshare", "--pid", "--mount", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", ownSystem+init, layers)
	l.Eventually("the machine's file systems", func() error {
		_, err := os.Stat(layers + "/ready")
		return err
	})
	return &machine{host: host, pid: host.Run("pgrep", "--parent", strconv.Itoa(unshare.PID())), deb: built(t, dist, "*.deb")}
}

func (m *machine) command(script string) []string {
	return []string{"nsenter", "--all", "--target", m.pid, "sh", "-ec", script}
}

func (m *machine) try(script string) (string, error) { return m.host.Try(m.command(script)...) }
func (m *machine) sh(script string) string           { return m.host.Run(m.command(script)...) }

func (m *machine) install() { m.sh("dpkg --install " + m.deb) }

func (m *machine) expect(t *testing.T, script string, words ...string) {
	t.Helper()
	out := m.sh(script)
	for _, word := range words {
		if !strings.Contains(out, word) {
			t.Errorf("%s lacks %q:\n%s", script, word, out)
		}
	}
}
