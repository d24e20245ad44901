package ovs

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"regexp"
	"slices"
	"strings"

	"ovn-bgp-agent/dataplane/state"
)

// This file keeps the OpenFlow meters with which the barrier limits the rate of a logical port.

// ErrRateLimit says that a bridge has all its flows, but not all its rate limits.
var ErrRateLimit = errors.New("a port's rate limit does not hold")

// A meter has no cookie, so the agent's meters are known by their range of IDs.
const (
	firstMeter = 997 << 20
	meterCount = 1 << 20
)

// meter is a rate limit with its OpenFlow meter ID.
type meter struct {
	state.RateLimit
	id uint32
}

// numberMeters gives each limit an ID. The ID is a hash of the port's addresses, so that a
// meter keeps its ID while others come and go. After a collision it is the next free ID.
func numberMeters(limits []state.RateLimit) []meter {
	meters := make([]meter, len(limits))
	taken := map[uint32]bool{}
	for i, limit := range limits {
		hash := fnv.New32a()
		fmt.Fprint(hash, limit.VLAN, limit.MACs, limit.IPs)
		offset := hash.Sum32() % meterCount
		for taken[offset] {
			offset = (offset + 1) % meterCount
		}
		taken[offset] = true
		meters[i] = meter{RateLimit: limit, id: firstMeter + offset}
	}
	return meters
}

// settings returns the meter's settings as "ovs-ofctl dump-meters" prints them, so that the
// two can be compared as text.
func (m meter) settings() string {
	return fmt.Sprintf("kbps burst bands= type=drop rate=%d burst_size=%d", m.Rate, m.Burst)
}

var leadingMeterID = regexp.MustCompile(`^([0-9]+) `)

// parseMeters returns the settings of the agent's meters by ID, from the output of "ovs-ofctl dump-meters".
func parseMeters(dump string) map[uint32]string {
	meters := map[uint32]string{}
	for _, text := range strings.Split(dump, "meter=")[1:] {
		id := findNumber(leadingMeterID, text)
		if id < firstMeter || id >= firstMeter+meterCount {
			continue
		}
		// A long reply comes in parts, and each part has a header that begins with OFPST.
		text, _, _ = strings.Cut(text, "OFPST")
		afterID := strings.Fields(text)[1:]
		meters[uint32(id)] = strings.Join(afterID, " ")
	}
	return meters
}

// meterEdit adds, changes or removes one meter.
type meterEdit struct {
	op state.Op
	meter
}

func (e meterEdit) change(bridge state.Device) state.Change {
	object := fmt.Sprintf("meter %d on %s", e.id, bridge)
	if e.op != state.Remove {
		object += fmt.Sprintf(", %d kbit/s for %v", e.Rate, e.IPs)
	}
	return state.Change{Op: e.op, Object: object}
}

var meterCommands = map[state.Op]string{
	state.Add:    "add-meter",
	state.Update: "mod-meter",
	state.Remove: "del-meter",
}

// write carries the edit out. When OVS removes a meter, it also removes the flows that use it.
func (e meterEdit) write(ctx context.Context, bridge state.Device) error {
	text := fmt.Sprint("meter=", e.id)
	if e.op != state.Remove {
		text += " " + e.settings()
	}
	_, err := ofctl(ctx, bundleVersions, "", meterCommands[e.op], ofctlTarget(bridge), text)
	return err
}

// usesMeters reports whether a flow of the barrier has a meter.
func (b installedBarrier) usesMeters() bool {
	for _, actions := range b {
		if strings.HasPrefix(actions, "meter:") {
			return true
		}
	}
	return false
}

// diffMeters returns the edits that give the bridge the wanted meters. It runs ovs-ofctl only
// if a meter is wanted or in use.
func (b installedBarrier) diffMeters(
	ctx context.Context, bridge state.Device, want []meter, prune bool,
) ([]meterEdit, error) {
	if len(want) == 0 && !b.usesMeters() {
		return nil, nil
	}
	dump, err := ofctl(ctx, bundleVersions, "", "dump-meters", ofctlTarget(bridge))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRateLimit, err)
	}
	have := parseMeters(dump)

	var edits []meterEdit
	for _, wanted := range want {
		settings, exists := have[wanted.id]
		if !exists {
			edits = append(edits, meterEdit{state.Add, wanted})
		} else if settings != wanted.settings() {
			edits = append(edits, meterEdit{state.Update, wanted})
		}
		delete(have, wanted.id)
	}
	if prune {
		for _, id := range slices.Sorted(maps.Keys(have)) {
			edits = append(edits, meterEdit{state.Remove, meter{id: id}})
		}
	}
	return edits, nil
}

// syncMeters writes the edits until one fails. It returns the wanted meters that exist
// afterwards, since OVS refuses a flow whose meter is missing.
func (b installedBarrier) syncMeters(ctx context.Context, want Want) (usable []meter, done []state.Change, err error) {
	meters := numberMeters(want.Barrier.Limits)
	edits, err := b.diffMeters(ctx, want.Bridge, meters, want.Prune)
	if err != nil {
		return nil, nil, err
	}
	for i, e := range edits {
		err = e.write(ctx, want.Bridge)
		if err != nil {
			return withoutUnadded(meters, edits[i:]), done, fmt.Errorf("%w: %w", ErrRateLimit, err)
		}
		done = append(done, e.change(want.Bridge))
	}
	return meters, done, nil
}

// withoutUnadded leaves out the meters that the unwritten edits would have added.
func withoutUnadded(meters []meter, unwritten []meterEdit) []meter {
	missing := map[uint32]bool{}
	for _, e := range unwritten {
		missing[e.id] = e.op == state.Add
	}
	return slices.DeleteFunc(meters, func(m meter) bool { return missing[m.id] })
}
