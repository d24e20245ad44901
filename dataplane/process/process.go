// Package process tells what /proc shows of another process, without any privilege.
package process

import (
	"io/fs"
	"os"
)

// SharesNetwork reports whether a process is in the caller's network namespace. proc is /proc.
//
// Reading ns/net would take CAP_SYS_PTRACE. But each namespace also has its own files below /proc/PID/net.
func SharesNetwork(proc fs.FS, pid string) bool {
	theirs, theirErr := fs.Stat(proc, pid+"/net/dev")
	ours, ourErr := fs.Stat(proc, "thread-self/net/dev")
	return theirErr == nil && ourErr == nil && os.SameFile(theirs, ours)
}
