package lab

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

//go:embed setup/guest-job.sh
var guestJobScript string

// spoolVar, with a kernel's name appended, gives the spool of a guest that is
// already running that kernel.
func spoolVar(kernel Kernel) string {
	return "LAB_SPOOL_" + strings.ReplaceAll(string(kernel), ".", "_")
}

// ShareGuest boots the guest and runs a command beside it, typically go test
// on many packages. Whatever the command runs in the guest uses that one
// boot. If the caller itself runs under ShareGuest, that guest is used and no
// other is booted. It returns the status to exit with.
func ShareGuest(argv []string) int {
	l, err := newLauncher(nil)
	if err != nil {
		return exitStatus(err)
	}
	defer l.close()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	kernel := cmp.Or(l.kernel, Linux612)
	alreadyBooted := os.Getenv(spoolVar(kernel)) != ""
	if kernel != HostKernel && !alreadyBooted {
		g, err := l.bootGuest(kernel)
		if err != nil {
			return exitStatus(err)
		}
		defer g.close()
		cmd.Env = append(os.Environ(), spoolVar(kernel)+"="+string(g.spool))
	}
	return exitStatus(cmd.Run())
}

// FillCache builds the root file system and the guest's files without booting.
// It returns the status to exit with.
func FillCache() int {
	_, _, err := guestFiles(cmp.Or(Kernel(os.Getenv("LAB_KERNEL")), Linux612))
	return exitStatus(err)
}

// RunOnARM64 runs a program that was built for arm64 in a guest of that kind, with
// the agent that LAB_AGENT names. It returns the status to exit with.
func RunOnARM64(argv []string) int {
	l, err := newLauncher([]Option{WithKernel(LinuxARM64), WithAgentBinary(os.Getenv("LAB_AGENT"))})
	if err != nil {
		return exitStatus(err)
	}
	defer l.close()
	l.program = argv[0]
	return exitStatus(l.runInGuest(l.kernel, withoutTestLog(argv[1:])))
}

func (l *launcher) runInGuest(kernel Kernel, args []string) error {
	if dir := os.Getenv(spoolVar(kernel)); dir != "" && !l.counting {
		return spool(dir).run(l, args)
	}
	g, err := l.bootGuest(kernel)
	if err != nil {
		return err
	}
	defer g.close()
	return g.spool.run(l, args)
}

// A spool is the directory through which a guest takes jobs and returns their
// results; see setup/guest-serve.sh.
type spool string

func (s spool) file(name string) string { return filepath.Join(string(s), name) }

// jobFailure is the exit status of a job that failed.
type jobFailure int

func (f jobFailure) Error() string { return fmt.Sprintf("exit status %d", int(f)) }
func (f jobFailure) ExitCode() int { return int(f) }

// run runs the launcher's program in the guest, and relays its output.
func (s spool) run(l *launcher, args []string) error {
	job, err := s.submit(l, args)
	if err != nil {
		return fmt.Errorf("hand the guest a job: %w", err)
	}
	defer os.RemoveAll(job)
	defer os.Remove(job + "/run") // First, or the guest might take the job again.
	stdout, err := os.Open(job + "/stdout")
	if err != nil {
		return err
	}
	defer stdout.Close()
	stderr, err := os.Open(job + "/stderr")
	if err != nil {
		return err
	}
	defer stderr.Close()
	relay := func() {
		// Whether anyone still reads our output does not change the result.
		_, _ = io.Copy(os.Stdout, stdout)
		_, _ = io.Copy(os.Stderr, stderr)
	}
	text, err := s.await(job+"/status", relay)
	relay()
	if err != nil {
		return err
	}
	status, err := strconv.Atoi(strings.TrimSpace(text))
	if err == nil && status != 0 {
		return jobFailure(status)
	}
	return err
}

func (s spool) submit(l *launcher, args []string) (job string, err error) {
	dir, err := os.MkdirTemp(string(s), "")
	if err != nil {
		return "", err
	}
	argv := append(append([]string{"env"}, passedEnv()...), insideVar+"=guest", "/lab/program")
	script := fmt.Sprintf("%scd %s\n%s || exit\n", guestJobScript, shellQuote(l.workdir), shellQuote(append(argv, args...)...))
	err = errors.Join(
		os.WriteFile(dir+"/run", []byte(script), 0o644),
		os.WriteFile(dir+"/stdout", nil, 0o644),
		os.WriteFile(dir+"/stderr", nil, 0o644),
		copyProgram(l.program, dir+"/program"),
	)
	if l.agent != "" {
		err = errors.Join(err, copyProgram(l.agent, dir+"/agent"))
	}
	if err != nil {
		return "", err
	}
	return dir + ".job", os.Rename(dir, dir+".job")
}

// await returns the content of a file once the guest has written it, and
// calls tick meanwhile.
func (s spool) await(path string, tick func()) (string, error) {
	for ; ; time.Sleep(100 * time.Millisecond) {
		if data, err := os.ReadFile(path); err == nil {
			return string(data), nil
		}
		if _, err := os.Stat(string(s)); err != nil {
			return "", fmt.Errorf("the guest is gone: %w", err)
		}
		if why, err := os.ReadFile(s.file("ended")); err == nil {
			console, _ := os.ReadFile(s.file("console")) // It only adds to the message.
			return "", fmt.Errorf("the guest ended (%s); its console said:\n%s", why, console)
		}
		tick()
	}
}

func copyProgram(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o755)
}

func shellQuote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
