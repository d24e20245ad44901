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

	"ovn-bgp-agent/dataplane/command"
	"ovn-bgp-agent/dataplane/state"
)

// ErrUnlimited says that a bridge has all its flows, but not all its rate limits.
var ErrUnlimited = errors.New("a port's rate limit does not hold")

// A meter carries no mark, so ours have their own range of numbers.
const (
	firstMeter = 997 << 20
	meterCount = 1 << 20
)

// meter is a rate limit with its number in OpenFlow.
type meter struct {
	state.RateLimit
	id uint32
}

// numberMeters goes by a port's addresses, so that a meter keeps its number as others come and go.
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
		meters[i] = meter{limit, firstMeter + offset}
	}
	return meters
}

// settings are spelled as "ovs-ofctl dump-meters" prints them.
func (m meter) settings() string {
	return fmt.Sprintf("kbps burst bands= type=drop rate=%d burst_size=%d", m.Rate, m.Burst)
}

var meterField = regexp.MustCompile(`^([0-9]+) `)

// parseMeters returns the settings of those in our range.
func parseMeters(dump string) map[uint32]string {
	meters := map[uint32]string{}
	for _, text := range strings.Split(dump, "meter=")[1:] {
		if id := number(meterField, text); id >= firstMeter && id < firstMeter+meterCount {
			// A long reply has further headers, which begin with OFPST.
			text, _, _ = strings.Cut(text, "OFPST")
			meters[uint32(id)] = strings.Join(strings.Fields(text)[1:], " ")
		}
	}
	return meters
}

// meterEdit is one change to a bridge's meters.
type meterEdit struct {
	op state.Op
	meter
}

func (e meterEdit) change(bridge state.Device) state.Change {
	if e.op == state.Remove {
		return state.Change{Op: e.op, Object: fmt.Sprintf("meter %d on %s", e.id, bridge)}
	}
	return state.Change{Op: e.op, Object: fmt.Sprintf("meter %d on %s, %d kbit/s for %v", e.id, bridge, e.Rate, e.IPs)}
}

// write takes a meter's flows along when it removes the meter.
func (e meterEdit) write(ctx context.Context, bridge state.Device) error {
	verb := map[state.Op]string{state.Add: "add-meter", state.Update: "mod-meter", state.Remove: "del-meter"}[e.op]
	text := fmt.Sprint("meter=", e.id)
	if e.op != state.Remove {
		text += " " + e.settings()
	}
	_, err := command.Run(ctx, timeout, "", program, "-O", bundleVersions, verb, target(bridge), text)
	return err
}

// diffMeters reads the bridge's meters only if one is wanted or in use.
func (m marked) diffMeters(ctx context.Context, bridge state.Device, want []meter, prune bool) ([]meterEdit, error) {
	inUse := slices.ContainsFunc(slices.Collect(maps.Values(m)), func(actions string) bool { return strings.HasPrefix(actions, "meter:") })
	if len(want) == 0 && !inUse {
		return nil, nil
	}
	dump, err := command.Run(ctx, timeout, "", program, "-O", bundleVersions, "dump-meters", target(bridge))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnlimited, err)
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

// syncMeters returns the wanted meters that flows can use afterwards.
func (m marked) syncMeters(ctx context.Context, want Want) (usable []meter, done []state.Change, err error) {
	usable = numberMeters(want.Barrier.Limits)
	edits, err := m.diffMeters(ctx, want.Bridge, usable, want.Prune)
	if err != nil {
		return nil, nil, err
	}
	for _, e := range edits {
		if err == nil {
			err = e.write(ctx, want.Bridge)
		}
		if err == nil {
			done = append(done, e.change(want.Bridge))
		} else if e.op == state.Add {
			usable = slices.DeleteFunc(usable, func(m meter) bool { return m.id == e.id })
		}
	}
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrUnlimited, err)
	}
	return usable, done, err
}
