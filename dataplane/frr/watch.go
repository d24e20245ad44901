package frr

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"sync"
	"time"

	"ovn-bgp-agent/dataplane/vty"
	"ovn-bgp-agent/pkg/task"
)

// This file notices that FRR has changed, so that the Keeper checks it at once.
//
// FRR sends no notifications, so the watcher polls. It asks only questions whose cost does not grow
// with the number of routes or the size of the configuration.

const (
	// pollInterval bounds how long it takes to notice lost lines. bgpd opens its sessions a second after
	// it has loaded frr.conf, and the lines must be back by then.
	pollInterval = 200 * time.Millisecond
	// peerPollInterval bounds how long it takes to notice that a peer has gone, or has lost routes.
	// loggedPeerPollInterval takes its place while bgpd logs each command.
	peerPollInterval       = 500 * time.Millisecond
	loggedPeerPollInterval = 2 * time.Second
	// maxPeerPollPause bounds how far expensive checks stretch that interval.
	maxPeerPollPause = 4 * time.Second
	// frozenAfter is how long a daemon may take to answer the watcher before it counts as frozen.
	frozenAfter = 3 * time.Second

	// ping is the one command that FRR does not log under "log commands".
	ping = "echo PING"

	showNeighbours = "show bgp neighbors json"
)

// watcher polls FRR's daemons for a Keeper.
type watcher struct {
	keeper *Keeper
	// processes is /proc.
	processes fs.FS

	// mu guards the fields below. It is held while a daemon is asked.
	mu       sync.Mutex
	client   vty.Client
	activity activity
	// sessions has the ID of the session with each daemon at the last poll, or zero if there was none.
	sessions map[vty.Daemon]int
	// zebraSeen is when zebra last answered.
	zebraSeen time.Time
	// config is the text of the running configuration, as it was last read.
	config string
	// configStale is set if config may have changed since then.
	configStale bool
	// nextConfigRead keeps a program that uses vtysh all the time from making the watcher read all the time.
	nextConfigRead time.Time
	// linesRemovedAt is when the configuration of running daemons was last seen to shrink.
	linesRemovedAt time.Time
	peers          map[string]peerCounters
	nextPeerPoll   time.Time
}

// peerCounters is the part of "show bgp neighbors json" that changes with the routes that a peer holds.
type peerCounters struct {
	Established int `json:"connectionsEstablished"`
	Dropped     int `json:"connectionsDropped"`
	Messages    struct {
		UpdatesSent int `json:"updatesSent"`
	} `json:"messageStats"`
}

// run polls until ctx ends.
func (w *watcher) run(ctx context.Context) {
	for {
		err := w.poll(ctx)
		if ctx.Err() != nil {
			return
		}
		w.keeper.setUnreachable(err)
		if !task.Sleep(ctx, pollInterval) {
			return
		}
	}
}

func (w *watcher) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.activity.closeLog()
	w.client.Close()
}

// poll has the Keeper check FRR if anything has changed. It fails if a daemon does not answer.
func (w *watcher) poll(ctx context.Context) error {
	want := w.keeper.currentWant()
	w.mu.Lock()
	defer w.mu.Unlock()

	daemonErr := w.pollDaemons(ctx, want)
	if w.sessions[vty.BGPd] == 0 {
		return daemonErr
	}
	if err := w.pollConfig(ctx, want); err != nil {
		return err
	}
	return errors.Join(daemonErr, w.pollPeers(ctx))
}

// ask runs a command. If the answer takes too long, it tells the Keeper so and goes on waiting.
func (w *watcher) ask(ctx context.Context, daemon vty.Daemon, command string) (string, error) {
	frozen := time.AfterFunc(frozenAfter, func() {
		cause := fmt.Errorf("it has been silent for over %s; restart FRR if that lasts", frozenAfter)
		w.keeper.setUnreachable(noAnswer(daemon, cause))
	})
	defer frozen.Stop()
	return w.client.Ask(ctx, daemon, command)
}

// pollDaemons notices that a daemon has stopped or started. It fails if one that is needed is silent.
func (w *watcher) pollDaemons(ctx context.Context, want Want) error {
	daemons := []vty.Daemon{vty.Zebra, vty.BGPd}
	if want.EVPN.claimed {
		daemons = allDaemons
	}

	var silent error
	sessions := map[vty.Daemon]int{}
	for _, daemon := range daemons {
		_, err := w.ask(ctx, daemon, ping)
		sessions[daemon] = w.client.SessionID(daemon)
		optional := daemon == vty.Mgmtd && vty.Absent(err) // FRR 8 has no mgmtd.
		if !answered(err) && !optional {
			silent = noAnswer(daemon, err)
		}
	}

	if sessions[vty.Zebra] != w.sessions[vty.Zebra] && !w.zebraSeen.IsZero() {
		w.keeper.setZebraLost(w.zebraSeen)
	}
	if sessions[vty.BGPd] == 0 {
		w.keeper.setZebraLost(time.Time{}) // The next bgpd subscribes by itself.
	}
	if sessions[vty.Zebra] != 0 {
		w.zebraSeen = time.Now()
	}

	if !maps.Equal(sessions, w.sessions) {
		w.sessions = sessions
		w.config = ""
		w.configStale = true
		w.activity.reset()
		w.keeper.checkNow.Send()
	}
	return silent
}

// answered reports whether a daemon has replied to a command, if only to refuse it.
func answered(err error) bool {
	_, refused := errors.AsType[*vty.Refusal](err)
	return err == nil || refused
}

// pollConfig notices that the running configuration has changed. It reads the configuration only after
// another session has sent a command to bgpd. Every vtysh does that as it starts and as it ends.
func (w *watcher) pollConfig(ctx context.Context, want Want) error {
	w.pollActivity(ctx)
	if !w.configStale || time.Now().Before(w.nextConfigRead) {
		return nil
	}

	daemons := onlyBGPd
	if want.EVPN.claimed {
		daemons = allDaemons
	}
	started := time.Now()
	config, err := readConfigText(ctx, w.ask, daemons)
	if err != nil {
		return err
	}
	w.nextConfigRead = time.Now().Add(min(4*time.Since(started), time.Second))
	w.configStale = w.activity.followCommands(ctx, config)

	if len(config) < len(w.config) {
		w.linesRemovedAt = time.Now()
	}
	if config != w.config {
		w.config = config
		w.keeper.checkNow.Send()
	}
	return nil
}

// pollPeers notices that a session has come or gone, or that a peer has been sent an update. An export
// filter can take effect seconds after its lines have changed, and only the updates tell when.
func (w *watcher) pollPeers(ctx context.Context) error {
	if time.Now().Before(w.nextPeerPoll) {
		return nil
	}
	reply, err := w.ask(ctx, vty.BGPd, showNeighbours)
	if !answered(err) {
		return noAnswer(vty.BGPd, err)
	}
	var peers map[string]peerCounters
	_ = json.Unmarshal([]byte(reply), &peers) // Without a BGP instance there are no peers, and no JSON.

	pause := peerPollInterval
	if w.activity.commandLog != nil {
		pause = loggedPeerPollInterval
	}
	if !maps.Equal(peers, w.peers) {
		w.peers = peers
		w.keeper.checkNow.Send()
		// A fabric may cause updates all the time, and a check of many prefixes is expensive.
		pause = min(max(pause, 10*w.keeper.lastCheckDuration()), maxPeerPollPause)
	}
	w.nextPeerPoll = time.Now().Add(pause)
	return nil
}
