package lab

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
)

//go:embed setup/enter.sh
var enterScript string

// insideVar tells the second run of a program where it is.
const insideVar = "LAB_INSIDE"

func init() {
	// Host.Do gives up the thread it runs on. That must never be the main
	// thread, whose namespaces are the ones that /proc/self shows.
	runtime.LockOSThread()
}

// Inside reports whether this process runs in the lab.
func Inside() bool { return os.Getenv(insideVar) != "" }

// InGuest reports whether this process runs in the lab's guest.
func InGuest() bool { return os.Getenv(insideVar) == "guest" }

// Kernel says where a program runs.
type Kernel string

// The machine's own kernel, and those that the guest can boot.
const (
	HostKernel Kernel = "host"
	Linux612   Kernel = "6.12"
	Linux61    Kernel = "6.1"
	Linux510   Kernel = "5.10"
	LinuxSid   Kernel = "sid"
	// LinuxARM64 is 6.12. Its programs are started by [RunOnARM64].
	LinuxARM64 Kernel = "arm64"
)

// kernelSources has the Debian suite of each guest's kernel, or "root" for that of the root file system.
var kernelSources = map[Kernel]string{Linux612: "root", Linux61: "bookworm", Linux510: "bullseye", LinuxSid: "sid", LinuxARM64: "root"}

// An Option changes how [Main], [Run] and [Exec] start the lab.
type Option func(*launcher)

// WithAgent builds ./cmd/ovn-bgp-agent and puts it on the lab's PATH.
func WithAgent() Option { return func(l *launcher) { l.wantAgent = true } }

// WithAgentBinary puts an existing binary on the lab's PATH as ovn-bgp-agent.
func WithAgentBinary(path string) Option {
	return func(l *launcher) { l.wantAgent, l.agent = true, path }
}

// WithPackages adds the files of more Debian 13 packages, in namespaces only.
func WithPackages(names ...string) Option { return func(l *launcher) { l.packages = names } }

// WithKernel chooses the kernel, whatever LAB_KERNEL says.
func WithKernel(k Kernel) Option { return func(l *launcher) { l.kernel = k } }

// WithCounting boots a guest of one emulated CPU, in which each instruction takes
// one nanosecond. CPU time there is a count, however busy the machine is.
func WithCounting() Option {
	return func(l *launcher) { l.kernel, l.counting = Linux612, true }
}

// launcher starts the running program again, inside the lab.
type launcher struct {
	kernel    Kernel
	counting  bool
	wantAgent bool
	packages  []string
	agent     string
	program   string
	workdir   string
	shared    string // The tree that the lab sees: the module, else the working directory.
	temp      string
}

func newLauncher(opts []Option) (*launcher, error) {
	l := &launcher{kernel: Kernel(os.Getenv("LAB_KERNEL")), agent: os.Getenv("LAB_AGENT")}
	for _, opt := range opts {
		opt(l)
	}
	if l.kernel != "" && l.kernel != HostKernel && kernelSources[l.kernel] == "" {
		return nil, fmt.Errorf("unknown kernel %q: want %s or one of %q", l.kernel, HostKernel, slices.Sorted(maps.Keys(kernelSources)))
	}
	var err error
	if l.program, err = os.Executable(); err != nil {
		return nil, err
	}
	if l.workdir, err = os.Getwd(); err != nil {
		return nil, err
	}
	l.shared = moduleRoot(l.workdir)
	if err := l.findAgent(); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *launcher) close() { os.RemoveAll(l.temp) }

func (l *launcher) findAgent() (err error) {
	if !l.wantAgent {
		l.agent = ""
		return nil
	}
	if l.agent != "" {
		if l.agent, err = filepath.Abs(l.agent); err == nil {
			_, err = os.Stat(l.agent)
		}
		return err
	}
	if l.temp, err = os.MkdirTemp("", "lab-agent-"); err != nil {
		return err
	}
	l.agent = filepath.Join(l.temp, "ovn-bgp-agent")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", l.agent, "./cmd/ovn-bgp-agent")
	build.Dir = l.shared
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the agent: %w\n%s", err, out)
	}
	return nil
}

// moduleRoot returns the nearest directory with a go.mod, or else dir.
func moduleRoot(dir string) string {
	for d := dir; d != "/"; d = filepath.Dir(d) {
		if _, err := os.Stat(filepath.Join(d, "go.mod")); err == nil {
			return d
		}
	}
	return dir
}

func (l *launcher) run(kernel Kernel, args []string) error {
	if kernel == "" || kernel == HostKernel {
		return l.runInNamespaces(args)
	}
	return l.runInGuest(kernel, args)
}

func (l *launcher) runInNamespaces(args []string) error {
	root, err := layeredRootFS(l.packages)
	if err != nil {
		return err
	}
	cmd := asRoot([]string{insideVar + "=namespaces"}, append([]string{
		"unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child",
		"sh", "-c", enterScript, "enter.sh", root, l.program, l.agent, l.shared, l.workdir,
	}, args...))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}

// exitStatus turns the result of a run into a status for os.Exit. A program
// that ran has already said what went wrong; any other failure is printed.
func exitStatus(err error) int {
	if err == nil {
		return 0
	}
	var exit interface{ ExitCode() int }
	if errors.As(err, &exit) && exit.ExitCode() > 0 && errors.Unwrap(err) == nil {
		return exit.ExitCode()
	}
	fmt.Fprintln(os.Stderr, "lab:", err)
	return 1
}
