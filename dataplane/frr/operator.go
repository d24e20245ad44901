package frr

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/process"
	"ovn-bgp-agent/pkg/task"
)

// This file keeps the Keeper from writing while that would break the operator's own change to FRR.

const (
	// operatorPollInterval is how often the Keeper asks whether the operator has finished.
	operatorPollInterval = 50 * time.Millisecond
	// maxOperatorWait is how long the Keeper waits for the operator before it writes all the same.
	maxOperatorWait = time.Minute

	// loadTimer is the timer that bgpd runs from the start of a file's load to its end.
	loadTimer = "bgp_config_end_timeout"
	// abandonedAfter is how long a load may send no command before it counts as abandoned.
	abandonedAfter = time.Second

	// Where frr-reload.py cannot be seen, it is taken to run until bgpd has had no command for reloadPause,
	// or until no line has been removed for maxReloadTail.
	reloadPause   = 600 * time.Millisecond
	maxReloadTail = 5 * time.Second
)

var errReloading = errors.New("it is being reloaded, and gets the agent's lines back when that has ended")

// awaitOperator returns once the lines of want can be written, or when ctx ends.
func (k *Keeper) awaitOperator(ctx context.Context, want Want) {
	ctx, cancel := context.WithTimeout(ctx, maxOperatorWait)
	defer cancel()
	for {
		// frr-reload.py runs one vtysh for each line that it removes. That vtysh fails if mgmtd is locked,
		// or if a VRF has its VNI back before its BGP instance is removed. The script then drops the last
		// words of the line, and so goes on to "no router bgp AS". A leak's lines can make no removal fail.
		if want.EVPN.claimed && k.watcher.reloading(ctx) {
			k.setDelayed(errReloading)
		} else if !k.watcher.loading(ctx) {
			return
		}
		if !task.Sleep(ctx, operatorPollInterval) {
			return
		}
	}
}

// loading reports whether vtysh is sending bgpd a file. bgpd holds new sessions back until the end of
// any batch, so a batch of the agent's would let them open before their filters are loaded.
func (w *watcher) loading(ctx context.Context) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !strings.Contains(w.showEvents(ctx, "timers"), loadTimer) {
		return false
	}
	w.pollActivity(ctx)
	return time.Since(w.activity.lastSeen) < abandonedAfter
}

// reloading reports whether frr-reload.py may be running.
func (w *watcher) reloading(ctx context.Context) bool {
	running, visible := findReload(w.processes)
	if running || visible {
		return running
	}
	want := w.keeper.currentWant()
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.pollConfig(ctx, want); err != nil {
		return false
	}
	return time.Since(w.linesRemovedAt) < maxReloadTail && time.Since(w.activity.lastSeen) < reloadPause
}

// findReload looks for frr-reload.py among the processes in proc. visible is unset if not even bgpd is
// there, as when the agent runs in a container.
func findReload(proc fs.FS) (running, visible bool) {
	// Reading the name of a process cannot block. Reading its arguments can, so few are read.
	names, _ := fs.Glob(proc, "[0-9]*/comm")
	for _, file := range names {
		name, _ := fs.ReadFile(proc, file) // The process may have ended.
		pid := path.Dir(file)
		switch name := strings.TrimSpace(string(name)); {
		case name == "bgpd":
			visible = visible || process.SharesNetwork(proc, pid)
		case strings.HasPrefix(name, "frr-reload") || strings.HasPrefix(name, "python"):
			running = running || isReload(proc, pid) && process.SharesNetwork(proc, pid)
		}
	}
	return running, visible
}

func isReload(proc fs.FS, pid string) bool {
	text, _ := fs.ReadFile(proc, pid+"/cmdline")
	arguments := strings.Split(string(text), "\x00")
	isScript := func(argument string) bool { return strings.HasPrefix(path.Base(argument), "frr-reload") }
	return slices.ContainsFunc(arguments, isScript) && slices.Contains(arguments, "--reload")
}
