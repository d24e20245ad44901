package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// privateDirs are the directories of which each host has its own, empty at first.
var privateDirs = []string{
	"/run", "/etc/iproute2", "/etc/frr", "/etc/ovn-bgp-agent", "/etc/openvswitch",
	"/var/lib/frr", "/var/log", "/var/tmp",
}

// A Host is a machine in the lab. It has its own network stack and host name,
// and its own /run, /etc/iproute2, /etc/frr, /etc/ovn-bgp-agent and /var/log.
// All other files are common to the hosts.
type Host struct {
	Name string

	lab           *Lab
	t             T
	dir           string
	net, uts, mnt *os.File // Nil on the local host.
}

// Host adds a host with nothing but a loopback device. Duplicate address
// detection is off, so IPv6 addresses work at once.
func (l *Lab) Host(name string) *Host {
	l.t.Helper()
	h := &Host{Name: name, lab: l, t: l.t, dir: filepath.Join(l.dir, name)}
	l.must(os.Mkdir(h.dir, 0o755))
	onSpareThread(func() { h.must(h.create()) })
	l.mu.Lock()
	l.hosts = append(l.hosts, h)
	l.mu.Unlock()
	h.Sysctl("net.ipv6.conf.all.accept_dad", "0")
	h.Sysctl("net.ipv6.conf.default.accept_dad", "0")
	// A new namespace copies these from the machine, and machines differ.
	h.Sysctl("net.ipv4.ip_forward", "0")
	h.Sysctl("net.ipv4.conf.all.rp_filter", "0")
	h.Sysctl("net.ipv4.conf.default.rp_filter", "0")
	h.SetUp("lo")
	return h
}

// onSpareThread runs fn on a thread that ends with it, so fn may change the
// thread's namespaces.
func onSpareThread(fn func()) {
	Parallel(func() {
		runtime.LockOSThread()
		fn()
	})
}

func (h *Host) create() error {
	if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("create namespaces: %w", err)
	}
	if err := unix.Sethostname([]byte(h.Name)); err != nil {
		return fmt.Errorf("set host name: %w", err)
	}
	for _, dir := range privateDirs {
		if err := os.MkdirAll(h.dir+dir, 0o755); err != nil {
			return err
		}
	}
	hosts := "127.0.0.1 localhost " + h.Name + "\n::1 localhost\n"
	if err := os.WriteFile(h.dir+"/etc/hosts", []byte(hosts), 0o644); err != nil {
		return err
	}
	for _, path := range append([]string{"/etc/hosts"}, privateDirs...) {
		if err := unix.Mount(h.dir+path, path, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("mount %s: %w", path, err)
		}
	}
	// A sysfs shows the devices of the namespace that mounted it.
	if err := unix.Mount("sysfs", "/sys", "sysfs", 0, ""); err != nil {
		return fmt.Errorf("mount /sys: %w", err)
	}
	for name, file := range map[string]**os.File{"net": &h.net, "uts": &h.uts, "mnt": &h.mnt} {
		var err error
		if *file, err = os.Open("/proc/thread-self/ns/" + name); err != nil {
			return err
		}
	}
	return nil
}

// close kills what the host's processes left behind, such as a daemon that
// detached itself, and lets go of the namespaces.
func (h *Host) close() {
	if ours, err := h.net.Stat(); err == nil {
		entries, _ := os.ReadDir("/proc")
		for _, e := range entries {
			pid, err := strconv.Atoi(e.Name())
			if err != nil {
				continue
			}
			if theirs, err := os.Stat("/proc/" + e.Name() + "/ns/net"); err == nil && os.SameFile(ours, theirs) {
				_ = unix.Kill(pid, unix.SIGKILL) // It may have just exited.
			}
		}
	}
	h.net.Close()
	h.uts.Close()
	h.mnt.Close()
}

func (h *Host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatalf("%s: %v", h.Name, err)
	}
}

// Do runs fn on the host: with its network, files and name. fn may call
// Fatalf. Sockets that it opens stay on the host and can be used from
// anywhere afterwards, but goroutines that it starts are not on the host.
func (h *Host) Do(fn func()) {
	if h.net == nil {
		fn()
		return
	}
	onSpareThread(func() {
		h.must(h.enter())
		fn()
	})
}

func (h *Host) enter() error {
	workdir, err := os.Getwd()
	if err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return fmt.Errorf("unshare the working directory: %w", err)
	}
	for _, ns := range []*os.File{h.net, h.uts, h.mnt} {
		if err := unix.Setns(int(ns.Fd()), 0); err != nil {
			return fmt.Errorf("enter %s: %w", ns.Name(), err)
		}
	}
	return unix.Chdir(workdir)
}

// try is Do for a function that returns an error.
func (h *Host) try(fn func() error) (err error) {
	h.Do(func() { err = fn() })
	return err
}

// NetNS is the host's network namespace, as a descriptor that the lab owns.
// It is -1 for the local host.
func (h *Host) NetNS() int { return int(h.net.Fd()) }

// Try runs a command to its end and returns its standard output, trimmed.
// The error includes what it wrote to standard error.
func (h *Host) Try(argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience())
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = Scale(time.Second)
	err := h.try(cmd.Start)
	if err == nil {
		err = cmd.Wait()
	}
	out := strings.TrimSpace(stdout.String())
	if err != nil {
		said := strings.TrimSpace(stderr.String() + "\n" + out)
		return out, fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, said)
	}
	return out, nil
}

// Run is [Host.Try] for a command that must succeed.
func (h *Host) Run(argv ...string) string {
	h.t.Helper()
	out, err := h.Try(argv...)
	h.must(err)
	return out
}

// Sh formats a shell script and runs it. Every command in it must succeed.
func (h *Host) Sh(format string, args ...any) string {
	h.t.Helper()
	return h.Run("sh", "-ec", fmt.Sprintf(format, args...))
}

// Path returns the name under which the test and all other hosts see one of
// this host's files.
func (h *Host) Path(path string) string {
	for _, dir := range privateDirs {
		if path == dir || strings.HasPrefix(path, dir+"/") {
			return h.dir + path
		}
	}
	return path
}

func (h *Host) mkdir(dirs ...string) {
	h.t.Helper()
	for _, dir := range dirs {
		h.must(os.MkdirAll(h.Path(dir), 0o755))
	}
}

// WriteFile writes a file on the host, and makes its directory.
func (h *Host) WriteFile(path, content string) {
	h.t.Helper()
	h.mkdir(filepath.Dir(path))
	h.must(os.WriteFile(h.Path(path), []byte(content), 0o644))
}

// ReadFile reads a file as the host sees it, those of /proc/sys and /sys included.
func (h *Host) ReadFile(path string) string {
	h.t.Helper()
	var data []byte
	h.must(h.try(func() (err error) {
		data, err = os.ReadFile(path)
		return err
	}))
	return string(data)
}

// Sysctl sets a kernel parameter. As for sysctl(8), a dot in a device's name
// is written as a slash.
func (h *Host) Sysctl(name, value string) {
	h.t.Helper()
	path := "/proc/sys/" + strings.NewReplacer(".", "/", "/", ".").Replace(name)
	h.must(h.try(func() error { return os.WriteFile(path, []byte(value), 0) }))
}
