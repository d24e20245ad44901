package frr

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vty"
)

// This file repairs what bgpd loses when zebra restarts without it.
//
// bgpd keeps its "redistribute" lines and their routes, but does not ask the new zebra for those routes.
// So it never hears of another announcement or withdrawal. Sending the same line again makes it ask,
// and otherwise changes nothing.

// zebraLag is how long zebra may take to tell bgpd of a change in the kernel.
const zebraLag = time.Second

var errNoZebraClient = errors.New("zebra has restarted, and bgpd has not connected to it yet")

// setZebraLost records when the zebra that bgpd has subscribed to was last seen, once another may have
// taken its place. The zero time says that no subscription is lost.
func (k *Keeper) setZebraLost(lastSeen time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if lastSeen.IsZero() || k.zebraLost.IsZero() {
		k.zebraLost = lastSeen
	}
}

// resubscribe has bgpd ask zebra for the agent's routes again, if zebra has restarted. It also does so
// if bgpd has long lacked a prefix, because zebra may have restarted while no agent ran.
func (k *Keeper) resubscribe(ctx context.Context, want Want, running config) error {
	k.mu.Lock()
	lost := k.zebraLost
	withdrawnAt := k.withdrawnAt
	k.mu.Unlock()
	if lost.IsZero() && !k.overdue() {
		return nil
	}

	clients, err := k.client.Ask(ctx, vty.Zebra, "show zebra client summary")
	if err != nil {
		return noAnswer(vty.Zebra, err)
	}
	age, connected := ageOfBGPdConnection(clients)
	if !connected {
		return errNoZebraClient
	}
	// The watcher also loses its session with a zebra that was only slow, and bgpd does not.
	restarted := !lost.IsZero() && age <= time.Since(lost)+time.Second
	missedWithdrawal := restarted && withdrawnAt.After(lost.Add(-zebraLag))

	lines := running.index().resubscriptions(want.Config, missedWithdrawal)
	if len(lines) > 0 && (restarted || k.overdue()) {
		if err := configure(ctx, onlyBGPd, lines); err != nil {
			return fmt.Errorf("configure FRR: %w", err)
		}
	}
	if restarted {
		k.log.Info("had bgpd ask the restarted zebra for the announced routes")
	}
	k.forgetZebraLost(lost)
	return nil
}

// forgetZebraLost ends the record of a loss that has been repaired, and leaves that of a later one.
func (k *Keeper) forgetZebraLost(repaired time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.zebraLost.Equal(repaired) {
		k.zebraLost = time.Time{}
	}
}

// ageOfBGPdConnection reads from "show zebra client summary" how long bgpd has been connected. An age of
// a day or more has another form, and is returned as one day.
func ageOfBGPdConnection(clients string) (age time.Duration, connected bool) {
	_, row, connected := strings.Cut(clients, "\nbgp ")
	var hours, minutes, seconds time.Duration
	if _, err := fmt.Sscanf(row, "%d:%d:%d", &hours, &minutes, &seconds); err != nil {
		return 24 * time.Hour, connected
	}
	return hours*time.Hour + minutes*time.Minute + seconds*time.Second, connected
}

// resubscriptions returns the redistributions of the agent's instances, as they are. With flush, each
// is also removed and added again, which drops the routes that zebra no longer has. bgpd ignores the
// removal of a redistribution that is not subscribed, so the line comes before the removal too.
func (c indexedConfig) resubscriptions(want state.FRR, flush bool) []line {
	var instances []string
	if want.Leak.VRF != "" {
		instances = append(instances, instanceNode(want.AS, want.Leak.VRF))
	}
	for _, v := range want.VNIs {
		instances = append(instances, instanceNode(v.AS, v.VNI.VRF()))
	}

	var lines []line
	for _, instance := range instances {
		for _, l := range c.byNode[instance] {
			words := strings.Fields(l.command)
			plain := strings.Join(words[:min(2, len(words))], " ")
			if !slices.Contains([]string{redistributeConnected, redistributeKernel}, plain) {
				continue
			}
			lines = append(lines, l)
			if flush {
				lines = append(lines, line{l.node, l.family, plain}.negated(), l)
			}
		}
	}
	return lines
}
