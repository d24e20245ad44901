package lab

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var (
	//go:embed setup/guest-init.sh
	guestInitScript string
	//go:embed setup/guest-serve.sh
	guestServeScript string
)

// A machine is the kind of computer that QEMU emulates.
type machine struct {
	command, debianPackage, console string
	// emulated chooses the board and the CPU where KVM does not.
	emulated []string
	root     func() (string, error)
}

func machineOf(kernel Kernel) machine {
	if kernel == LinuxARM64 {
		return machine{"qemu-system-aarch64", "qemu-system-arm", "ttyAMA0", []string{"-machine", "virt", "-cpu", "neoverse-n1"}, arm64RootFS}
	}
	// QEMU 7.2 can corrupt the CPU's flags after an emulated cmpxchg16b, so the guest goes without it.
	return machine{"qemu-system-x86_64", "qemu-system-x86", "ttyS0", []string{"-cpu", "qemu64,-cx16"}, rootFS}
}

// The options that turn things off spare the emulator work that no test needs.
// Conntrack gets the table of a large host.
const kernelOptions = "quiet panic=-1 mitigations=off nokaslr init_on_alloc=0 audit=0 " +
	"cryptomgr.notests tsc=reliable no_timer_check nf_conntrack.hashsize=262144"

// A guest is a running virtual machine that takes jobs from its spool.
type guest struct {
	machine
	spool spool
	lock  *os.File
	kill  func() // Returns when QEMU has ended.
}

// bootGuest returns once the guest takes jobs. It sees the shared directory
// under the same name.
func (l *launcher) bootGuest(kernel Kernel) (*guest, error) {
	disk, boot, err := guestFiles(kernel)
	if err != nil {
		return nil, err
	}
	g := &guest{machine: machineOf(kernel), kill: func() {}}
	if g.lock, err = lockGuest(); err != nil {
		return nil, err
	}
	start := time.Now()
	if err := g.boot(disk, boot, l.shared, l.counting); err != nil {
		g.close()
		return nil, fmt.Errorf("boot Linux %s: %w", kernel, err)
	}
	fmt.Fprintf(os.Stderr, "lab: booted Linux %s in %.0f s\n", kernel, time.Since(start).Seconds())
	return g, nil
}

func guestFiles(kernel Kernel) (disk, boot string, err error) {
	if runtime.GOARCH != "amd64" {
		return "", "", errors.New("the guest is x86-64 only; set LAB_KERNEL=host if this kernel has OVS, VRF and VLAN")
	}
	m := machineOf(kernel)
	if _, err := exec.LookPath(m.command); err != nil {
		if err := runCacheScript("package", m.debianPackage); err != nil {
			return "", "", fmt.Errorf("install QEMU: %w", err)
		}
	}
	root, err := m.root()
	if err != nil {
		return "", "", err
	}
	if disk, err = cached("disk", root); err != nil {
		return "", "", err
	}
	boot, err = cached("kernel", kernelSources[kernel], guestInitScript, root)
	return disk, boot, err
}

// lockGuest makes guests take turns, since each wants every core it can get.
func lockGuest() (*os.File, error) {
	lock, err := os.Open(cacheDir())
	if err != nil {
		return nil, err
	}
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		fmt.Fprintln(os.Stderr, "lab: waiting for another run's guest to end")
		if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
			lock.Close()
			return nil, fmt.Errorf("lock %s: %w", lock.Name(), err)
		}
	}
	return lock, nil
}

func (g *guest) boot(disk, boot, shared string, counting bool) error {
	dir, err := os.MkdirTemp("", "lab-guest-")
	if err != nil {
		return err
	}
	g.spool = spool(dir)
	if err := errors.Join(
		os.WriteFile(g.spool.file("serve.sh"), []byte(guestServeScript), 0o644),
		os.WriteFile(g.spool.file("shared"), []byte(shared), 0o644),
	); err != nil {
		return err
	}
	args := []string{
		"-nodefaults", "-display", "none", "-nic", "none", "-serial", "stdio", "-no-reboot",
		"-m", "3072", "-device", "virtio-rng-pci",
		"-kernel", filepath.Join(boot, "vmlinuz"), "-initrd", filepath.Join(boot, "initrd"), "-append", "console=" + g.console + " " + kernelOptions,
		"-drive", "if=virtio,format=raw,snapshot=on,file=" + qemuEscape(disk),
	}
	for tag, path := range map[string]string{"spool": dir, "shared": shared, "modules": filepath.Join(boot, "lib/modules")} {
		args = append(args, "-virtfs", "local,security_model=none,multidevs=remap,mount_tag="+tag+",path="+qemuEscape(path))
	}
	if counting {
		// Two pairs of NICs give a benchmark a real driver. Each is wired to its partner, and to nothing else.
		for i := range 4 {
			args = append(args, "-netdev", fmt.Sprintf("hubport,hubid=%d,id=nic%d", i/2, i),
				"-device", fmt.Sprintf("virtio-net-pci,romfile=,netdev=nic%d", i))
		}
		return g.try(10*time.Minute, append(args, "-accel", "tcg", "-icount", "shift=0", "-smp", "1", "-cpu", "qemu64"))
	}
	args = append(args, "-smp", strconv.Itoa(min(runtime.NumCPU(), 4)))
	// Nested virtualisation can offer a /dev/kvm that does not work, so only a
	// boot tells.
	if g.command == machineOf(Linux612).command && unix.Access("/dev/kvm", unix.R_OK|unix.W_OK) == nil {
		if g.try(30*time.Second, append(args, "-accel", "kvm", "-cpu", "host")) == nil {
			return nil
		}
		fmt.Fprintln(os.Stderr, "lab: the guest does not boot with KVM; emulating instead")
	}
	return g.emulate(args)
}

// emulate boots again after one kind of crash: an emulated CPU can run into the
// breakpoint that another has used to patch the kernel, and has since removed.
func (g *guest) emulate(args []string) error {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		err := g.try(5*time.Minute, slices.Concat(args, []string{"-accel", "tcg,thread=multi"}, g.emulated))
		console, _ := os.ReadFile(g.spool.file("console")) // Without it, err stands.
		if err == nil || attempt == attempts || !strings.Contains(string(console), "int3: ") {
			return err
		}
		fmt.Fprintln(os.Stderr, "lab: the emulated guest crashed while patching its kernel; booting again")
	}
}

func qemuEscape(path string) string { return strings.ReplaceAll(path, ",", ",,") }

// try starts QEMU, and leaves it running only if the guest gets ready in time.
func (g *guest) try(limit time.Duration, args []string) error {
	os.Remove(g.spool.file("ended"))
	console, err := os.Create(g.spool.file("console"))
	if err != nil {
		return err
	}
	defer console.Close()
	ctx, cancel := context.WithCancel(context.Background())
	qemu := exec.CommandContext(ctx, g.command, args...)
	qemu.Stdout, qemu.Stderr = console, console
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := qemu.Start(); err != nil {
		cancel()
		return err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		// Other processes that use the guest learn of its end from this file.
		_ = os.WriteFile(g.spool.file("ended"), fmt.Append(nil, qemu.Wait()), 0o644)
	}()
	g.kill = func() {
		cancel()
		<-ended
	}
	watchdog := time.AfterFunc(limit, cancel)
	defer watchdog.Stop()
	_, err = g.spool.await(g.spool.file("ready"), func() {})
	return err
}

func (g *guest) close() {
	g.kill()
	os.RemoveAll(string(g.spool))
	g.lock.Close()
}
