package frr

import (
	"context"
	"strconv"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/vty"
)

// This file tells whether another session has sent bgpd a command, which may have changed a line.
// bgpd counts how often each of its event handlers has run, and one handler reads all commands.
//
// Under "log commands", each question for that count would be a line of the operator's log. But that
// log then also shows the commands of others, so the watcher asks only after it has seen one there.

const (
	commandHandler = "vtysh_read"
	// commandCounts is the table of "show event" that has the handlers which read from sockets.
	commandCounts = "cpu r"
)

// activity is what the watcher knows of the commands of other sessions.
type activity struct {
	// othersCommands is bgpd's count of commands, less those of the watcher.
	othersCommands uint64
	// lastSeen is when that count last changed.
	lastSeen time.Time
	// eventsAreThreads is set for FRR 9 and older, whose commands say "thread" for "event".
	eventsAreThreads bool
	// commandLog is bgpd's log. It is nil unless bgpd logs commands.
	commandLog *vty.Log
}

// reset forgets what was known of a bgpd that may have been replaced.
func (a *activity) reset() {
	a.closeLog()
	*a = activity{}
}

func (a *activity) closeLog() {
	if a.commandLog != nil {
		a.commandLog.Close()
		a.commandLog = nil
	}
}

// followCommands opens or closes bgpd's log, as the text of its configuration calls for. It reports
// whether it has just opened the log, which then lacks any command since that text was read.
func (a *activity) followCommands(ctx context.Context, config string) bool {
	if !strings.Contains(config, "\nlog commands\n") {
		a.closeLog()
		return false
	}
	if a.commandLog != nil {
		return false
	}
	a.commandLog, _ = vty.OpenLog(ctx, vty.BGPd) // Without the log, the watcher asks for the count.
	return a.commandLog != nil
}

// ruledOutByLog reports whether the log proves that no other session has sent a command since the last call.
func (a *activity) ruledOutByLog() bool {
	if a.commandLog == nil {
		return false
	}
	// This is more than the socket holds. It ends the loop even if bgpd logs without a pause.
	const maxMessages = 1000
	quiet := true
	for range maxMessages {
		message, err := a.commandLog.Next()
		if err != nil {
			a.closeLog()
			return false
		}
		if message == "" {
			return quiet
		}
		// Any other message counts, because a flood of them may have pushed a command out.
		isPoll := strings.Contains(message, " "+commandCounts) || strings.Contains(message, showNeighbours)
		quiet = quiet && isPoll
	}
	return false
}

// pollActivity marks the configuration as stale if another session has sent a command since the last
// call, or if bgpd does not tell.
func (w *watcher) pollActivity(ctx context.Context) {
	if w.activity.ruledOutByLog() {
		return
	}
	count, known := invocations(w.showEvents(ctx, commandCounts), commandHandler)
	others := count - w.client.Sent(vty.BGPd)
	if known && others == w.activity.othersCommands {
		return
	}
	w.activity.othersCommands = others
	w.activity.lastSeen = time.Now()
	w.configStale = true
}

// showEvents returns one of bgpd's tables about its event loop, or "" if bgpd does not give it.
func (w *watcher) showEvents(ctx context.Context, table string) string {
	if !w.activity.eventsAreThreads {
		reply, err := w.ask(ctx, vty.BGPd, "show event "+table)
		if !vty.Unknown(err) {
			return reply
		}
		w.activity.eventsAreThreads = true
	}
	reply, _ := w.ask(ctx, vty.BGPd, "show thread "+table)
	return reply
}

// invocations returns how often a handler has run, from the table of "show event cpu". The count is the
// third column, and the handler's name is the last.
func invocations(table, handler string) (uint64, bool) {
	for row := range strings.Lines(table) {
		if !strings.HasSuffix(strings.TrimSpace(row), " "+handler) {
			continue
		}
		if columns := strings.Fields(row); len(columns) > 3 {
			count, err := strconv.ParseUint(columns[2], 10, 64)
			return count, err == nil
		}
	}
	return 0, false
}
