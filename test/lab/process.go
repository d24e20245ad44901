package lab

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A Process is a command running in the background. Its output goes to a log
// that lasts across restarts. One goroutine at a time may control it.
type Process struct {
	host     *Host
	name     string
	argv     []string
	log      string
	logLines int    // How much of the log a failed test shows.
	quiet    bool   // A failed test shows the log only if the process has ended.
	ready    func() // If set, waits after each start until the process serves.

	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs a command in the background. To set a variable, start it with env.
func (h *Host) Start(argv ...string) *Process {
	h.t.Helper()
	p := h.newProcess(filepath.Base(argv[0]), argv)
	p.logLines = 60
	p.Start()
	return p
}

func (h *Host) newProcess(name string, argv []string) *Process {
	p := &Process{host: h, name: name, argv: argv, log: h.lab.path(name + ".log"), logLines: 6}
	h.lab.mu.Lock()
	defer h.lab.mu.Unlock()
	h.lab.processes = append(h.lab.processes, p)
	return p
}

// daemon starts a server, and waits until it accepts on a unix socket.
func (h *Host) daemon(socket string, argv ...string) *Process {
	h.t.Helper()
	p := h.newDaemon(socket, argv)
	p.Start()
	return p
}

func (h *Host) newDaemon(socket string, argv []string) *Process {
	p := h.newProcess(argv[0], argv)
	p.ready = func() {
		p.await("its socket", func() error {
			conn, err := net.Dial("unix", h.Path(socket))
			if err != nil {
				return err
			}
			return conn.Close()
		})
	}
	return p
}

// await is Lab.Eventually that gives up as soon as the process has exited.
func (p *Process) await(what string, check func() error) {
	p.host.t.Helper()
	p.host.lab.Eventually(fmt.Sprintf("%v: %s", p, what), func() error {
		running := p.Running()
		err := check()
		if err != nil && !running {
			p.host.t.Fatalf("%v ended (%v) while we waited for %s", p, p.cmd.ProcessState, what)
		}
		return err
	})
}

func (p *Process) String() string { return p.name + " on " + p.host.Name }

// Start runs the command again after it has ended.
func (p *Process) Start() {
	h := p.host
	h.t.Helper()
	if p.Running() {
		h.t.Fatalf("%v is already running", p)
	}
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	h.must(err)
	defer log.Close()
	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	h.must(h.try(cmd.Start))
	done := make(chan struct{})
	p.cmd, p.done = cmd, done
	go func() {
		defer close(done)
		_ = cmd.Wait() // The outcome stays in cmd.ProcessState.
	}()
	if p.ready != nil {
		p.ready()
	}
}

// Running reports whether the process has not yet ended.
func (p *Process) Running() bool {
	if p.done == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// PID is the process's id within the lab.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the process.
func (p *Process) Signal(sig syscall.Signal) {
	p.host.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.host.t.Fatalf("signal %v: %v", p, err)
	}
}

// Pause freezes the process, and returns once it stands still.
func (p *Process) Pause() {
	p.host.t.Helper()
	p.Signal(syscall.SIGSTOP)
	p.await("a pause", func() error {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.PID()))
		for _, thread := range threads {
			if status, err := os.ReadFile(thread); err == nil && !strings.Contains(string(status), "State:\tT") {
				return errors.New("a thread still runs")
			}
		}
		return nil
	})
}

// Resume undoes [Process.Pause].
func (p *Process) Resume() {
	p.host.t.Helper()
	p.Signal(syscall.SIGCONT)
}

// Wait waits for the process to end. It returns the exit status, or -1 if a
// signal ended it.
func (p *Process) Wait() int {
	p.host.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience()):
		p.host.t.Fatalf("%v did not end within %v", p, patience())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop ends the process with SIGTERM, and returns what [Process.Wait] does.
func (p *Process) Stop() int {
	p.host.t.Helper()
	// Either fails only if the process has already ended.
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	return p.Wait()
}

// Kill ends the process and its children with SIGKILL.
func (p *Process) Kill() {
	if p.Running() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // It may have just exited.
		<-p.done
	}
}

// Restart stops the process and starts it again.
func (p *Process) Restart() {
	p.host.t.Helper()
	p.Stop()
	p.Start()
}

// Log returns everything that the process has written. The agent's log can lag
// behind its status, so expect a line with [Process.WaitLog].
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.log) // A process that never started wrote nothing.
	return string(data)
}

// WaitLog waits until the log contains text.
func (p *Process) WaitLog(text string) {
	p.host.t.Helper()
	p.await(fmt.Sprintf("%q in the log", text), func() error {
		if !strings.Contains(p.Log(), text) {
			return errors.New("it is not there")
		}
		return nil
	})
}

// crashLogLines is how much of its log a process that has ended shows at least.
// It is enough for a backtrace and the message before it.
const crashLogLines = 40

func (p *Process) showLog() {
	log := strings.TrimSpace(p.Log())
	if log == "" || (p.quiet && p.Running()) {
		return
	}
	lines := strings.Split(log, "\n")
	shown := p.logLines
	if !p.Running() {
		shown = max(shown, crashLogLines)
	}
	lines = lines[max(0, len(lines)-shown):]
	p.host.t.Logf("end of the log of %v:\n%s", p, strings.Join(lines, "\n"))
}
