package lab

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// guestPrefix starts the name of a test that needs the guest's kernel.
const guestPrefix = "TestGuest"

// Main runs a package's tests inside the lab and exits. Call it from TestMain.
//
// Tests whose names start with TestGuest run in the guest, whose kernel has
// the OVS module, VRF, VLAN and Geneve. The others run in namespaces on the
// machine's own kernel. Both see the module's tree and keep their working
// directory.
func Main(m *testing.M, opts ...Option) {
	if Inside() {
		os.Exit(m.Run())
	}
	flag.Parse()
	if flagValue("test.list") != "" {
		os.Exit(m.Run())
	}
	l, err := newLauncher(opts)
	if err != nil {
		os.Exit(exitStatus(err))
	}
	status := l.runTests()
	l.close()
	os.Exit(status)
}

// Without its log of opened files, go test does not cache a result. It
// must not, since it cannot see the agent's sources or the lab's packages.
func withoutTestLog(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile=") })
}

func (l *launcher) runTests() int {
	args := withoutTestLog(os.Args[1:])
	if l.kernel != "" {
		return exitStatus(l.run(l.kernel, args))
	}
	native, guest, err := l.selectedTests()
	if err != nil {
		return exitStatus(err)
	}
	status := 0
	if len(native) > 0 || len(guest) == 0 {
		status = exitStatus(l.run(HostKernel, skipping(args, guest)))
	}
	if len(guest) > 0 {
		status = cmp.Or(exitStatus(l.run(Linux612, skipping(args, native))), status)
	}
	return status
}

// selectedTests splits the top-level tests that -run and -skip leave.
func (l *launcher) selectedTests() (native, guest []string, err error) {
	out, err := exec.Command(l.program, "-test.list=^(Test|Fuzz|Example)").Output()
	if err != nil {
		return nil, nil, fmt.Errorf("list tests: %w", err)
	}
	run, skip := flagValue("test.run"), flagValue("test.skip")
	for _, name := range strings.Fields(string(out)) {
		switch {
		case !strings.Contains(run, "/") && !matches(run, name):
		case strings.Contains(run, "/") && !matchesTopLevel(run, name):
		case skip != "" && !strings.Contains(skip, "/") && matches(skip, name):
		case strings.HasPrefix(name, guestPrefix):
			guest = append(guest, name)
		default:
			native = append(native, name)
		}
	}
	return native, guest, nil
}

// matchesTopLevel applies a pattern such as "TestA/x|TestB" to a top-level test.
func matchesTopLevel(pattern, name string) bool {
	return slices.ContainsFunc(strings.Split(pattern, "|"), func(alternative string) bool {
		top, _, _ := strings.Cut(alternative, "/")
		return matches(top, name)
	})
}

// matches accepts a pattern that it cannot parse, and so leaves the verdict
// to the testing package.
func matches(pattern, name string) bool {
	ok, err := regexp.MatchString(pattern, name)
	return ok || err != nil
}

func skipping(args, tests []string) []string {
	if len(tests) == 0 {
		return args
	}
	pattern := "^(" + strings.Join(tests, "|") + ")$"
	if skip := flagValue("test.skip"); skip != "" {
		pattern += "|" + skip
	}
	return append(slices.Clone(args), "-test.skip="+pattern)
}

func flagValue(name string) string { return flag.Lookup(name).Value.String() }
