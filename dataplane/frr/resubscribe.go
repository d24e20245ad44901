package frr

import (
	"context"
	"encoding/json"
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
//
// The new zebra also removes the learned routes from the kernel, and bgpd 10.3 does not give them to it
// again. It does so after any "table-map" command, even one that changes nothing.

// zebraLag is how long zebra may take to tell bgpd of a change in the kernel.
const zebraLag = time.Second

var errNoZebraClient = errors.New("bgpd has not connected to zebra; restart FRR if that lasts")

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

	indexed := running.index()
	lines := indexed.resubscriptions(want.Config, missedWithdrawal)
	if restarted {
		if err := k.checkZebraHasVNIs(ctx, want); err != nil {
			return err
		}
		lines = append(lines, indexed.reinstallations(want.Config)...)
	}
	if len(lines) > 0 && (restarted || k.overdue()) {
		if err := configure(ctx, onlyBGPd, lines); err != nil {
			return fmt.Errorf("configure FRR: %w", err)
		}
	}
	if restarted {
		k.log.Info("had bgpd exchange its routes with the restarted zebra")
	}
	k.forgetZebraLost(lost)
	return nil
}

// checkZebraHasVNIs fails while zebra lacks a VNI, and so could not install that VNI's learned routes.
func (k *Keeper) checkZebraHasVNIs(ctx context.Context, want Want) error {
	if len(want.Config.VNIs) == 0 {
		return nil
	}
	reply, err := k.client.Ask(ctx, vty.Zebra, "show evpn vni json")
	if err != nil {
		return noAnswer(vty.Zebra, err)
	}
	var known map[string]struct{ Type string }
	_ = json.Unmarshal([]byte(reply), &known) // Until bgpd has turned EVPN on, the reply may be empty.
	for _, v := range want.Config.VNIs {
		if slices.Contains(want.EVPN.withVRF, v.VNI) && known[v.VNI.String()].Type != "L3" {
			return fmt.Errorf("zebra has restarted, and does not have VNI %d yet", v.VNI)
		}
	}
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
	var lines []line
	for _, instance := range c.agentInstances(want) {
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

// reinstallations returns the lines that have bgpd give zebra the learned routes of the default instance
// and of the agent's. They leave each table map as it is.
func (c indexedConfig) reinstallations(want state.FRR) []line {
	instances := c.agentInstances(want)
	if as, found := c.defaultAS(); found {
		instances = slices.Insert(instances, 0, instanceNode(as, ""))
	}

	var lines []line
	for _, instance := range instances {
		for _, family := range unicastFamilies {
			tableMap := line{instance, family, "no table-map " + routeMap}
			for _, l := range c.byNode[instance] {
				if l.family == family && strings.HasPrefix(l.command, "table-map ") {
					tableMap = l
				}
			}
			lines = append(lines, tableMap)
		}
	}
	return lines
}

// agentInstances returns the nodes of the wanted BGP instances that exist.
func (c config) agentInstances(want state.FRR) []string {
	var instances []string
	if want.Leak.VRF != "" {
		instances = append(instances, instanceNode(want.AS, want.Leak.VRF))
	}
	for _, v := range want.VNIs {
		instances = append(instances, instanceNode(v.AS, v.VNI.VRF()))
	}
	return slices.DeleteFunc(instances, func(instance string) bool { return !c.hasNode(instance) })
}
