package privsep

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/prometheus/procfs"
)

// killPreviousHelper kills the helper that this one replaces. A frozen helper could otherwise
// wake up in the middle of a pass, and write to the host at the same time as this one. The
// agent cannot kill it, because the agent may not signal a process of root.
//
// The PID comes from the agent, which is not trusted. So a process is killed only if it has the
// same command line as this one.
func killPreviousHelper(pid int) error {
	if pid <= 0 || pid == os.Getpid() {
		return nil
	}

	// The handle is opened before the check. It keeps referring to the same process even if
	// the PID is reused in between.
	previous, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer previous.Release() //nolint:errcheck // It only closes the handle.

	parent, isHelper := helperParent(pid)
	if !isHelper {
		return nil
	}
	err = previous.Kill()
	if err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("end the previous helper: %w", err)
	}

	// sudo stops itself when its child is stopped, and must run again to exit. No other parent
	// needs the signal, so a failure does not matter.
	_ = syscall.Kill(parent, syscall.SIGCONT)
	return nil
}

// helperParent reports whether a process is a helper like this one, and returns its parent's PID.
func helperParent(pid int) (parent int, isHelper bool) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0, false
	}
	args, _ := proc.CmdLine() // A process that has ended has no command line, and so does not match.
	stat, err := proc.Stat()
	if err != nil || stat.PPID <= 0 {
		return 0, false
	}
	return stat.PPID, slices.Equal(args, os.Args)
}
