package privsep

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// A helper is given up after it has left so many heartbeats unanswered. They are
// counted, not timed, so that an agent that was itself frozen blames nobody.
const (
	heartbeat        = time.Second
	missedHeartbeats = 8
)

// watchHeartbeat returns once the process has ended, or has been given up.
func (p *process) watchHeartbeat() {
	ticks := time.NewTicker(heartbeat)
	defer ticks.Stop()
	var unanswered atomic.Int32
	for p.failure() == nil {
		switch unanswered.Add(1) {
		case 1:
			go func() {
				if p.client.Call(serviceName+".Version", none{}, new(string)) == nil {
					unanswered.Store(0)
				}
			}()
		case missedHeartbeats + 1:
			p.frozen.Store(true)
			p.stop()
			return
		}
		select {
		case <-ticks.C:
		case <-p.ended:
		}
	}
}

// endHelper keeps a frozen helper from waking up in the middle of a pass, beside its
// successor. The agent cannot, as it may not signal a process of root. The agent
// also chooses the ID, so only a process with this one's command line is touched.
func endHelper(pid int) error {
	if pid <= 0 || pid == os.Getpid() {
		return nil
	}
	// The handle comes first, in case the ID is reused.
	target, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer target.Release() //nolint:errcheck // It only closes the handle.
	parent, isHelper := helperParent(pid)
	if !isHelper {
		return nil
	}
	if err := target.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("end the previous helper: %w", err)
	}
	_ = syscall.Kill(parent, syscall.SIGCONT) // sudo stops with its child. Any other parent need not be told.
	return nil
}

func helperParent(pid int) (parent int, isHelper bool) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0, false
	}
	args, _ := proc.CmdLine() // One that has ended has none.
	stat, err := proc.Stat()
	return stat.PPID, err == nil && stat.PPID > 0 && slices.Equal(args, os.Args)
}
