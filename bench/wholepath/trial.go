package wholepath

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/traffic"
)

// firstClientPort is above the port of Geneve, which a sink would take for a tunnel.
const firstClientPort = 10000

// A trial sends frames along one path, under the site's current arm.
type trial struct {
	*site
	path  path
	route route
	// connections counts those that the trial has used. Each arm begins at zero, so all get the same frames.
	connections int
}

// A sample is the outcome of a measurement, for one unit of work such as a frame.
type sample struct {
	Cost float64 `json:"cost"`
	// Lookups is the number of look-ups in the flow table of OVS's datapath. It is zero if the flow cache did all the work.
	Lookups float64 `json:"ovs_lookups"`
}

func (s sample) times(factor float64) sample { return sample{s.Cost * factor, s.Lookups * factor} }

func mean(a, b sample) sample { return sample{a.Cost + b.Cost, a.Lookups + b.Lookups}.times(0.5) }

func median(samples []sample) sample {
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.Cost, b.Cost) })
	return mean(samples[(len(samples)-1)/2], samples[len(samples)/2])
}

// newGroup returns so many connections that the trial has not used yet.
func (t *trial) newGroup(f family, count int) *traffic.Group {
	g := t.route.group(f, firstClientPort+t.connections, count)
	t.connections += count
	return g
}

// delivered returns the number of frames that have reached a side in the form in which it expects them.
func (t *trial) delivered(at traffic.Side) int {
	count, err := t.route[at].station.count()
	launch.Must(t.t, err)
	wrapped := t.route[at].tunnel != nil
	if t.arm.name == floor {
		// The floor neither wraps nor unwraps. A VM under vhost-net counts both forms as plain.
		wrapped = t.route[at.Other()].tunnel != nil && t.route[at].station.host != nil
	}
	if wrapped {
		return int(count.Geneve)
	}
	return int(count.Plain)
}

// play sends a script without measuring. It waits for the frames of each step, which are late
// while ovs-vswitchd sets up flows or a neighbour is resolved.
func (t *trial) play(sc traffic.Script) error {
	for i, st := range sc {
		before := t.delivered(st.From.Other())
		launch.Must(t.t, t.route[st.From].station.prepare(st.Frames)())
		if err := t.awaitDelivery(st.From.Other(), before, len(st.Frames)); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

func (t *trial) awaitDelivery(at traffic.Side, before, frames int) error {
	deadline := time.Now().Add(t.plan.longestTrip())
	for {
		arrived := t.delivered(at) - before
		if arrived >= frames {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%d of %d frames arrived", arrived, frames)
		}
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 1e6}, nil) // It costs less than time.Sleep, and may end early.
	}
}

// measure sends a script and returns the cost of one frame. All frames must have arrived when the last is sent.
func (t *trial) measure(sc traffic.Script) (sample, error) {
	frames := sc.Frames()
	if t.plan.Virtio {
		// Interrupts and other threads carry the frames, so each step must wait for them.
		return t.cost(func() (float64, error) { return float64(frames), t.play(sc) })
	}
	sends := make([]func() error, len(sc))
	var expected [2]int
	for _, at := range []traffic.Side{client, server} {
		expected[at] = t.delivered(at)
	}
	for i, st := range sc {
		sends[i] = t.route[st.From].station.prepare(st.Frames)
		expected[st.From.Other()] += len(st.Frames)
	}
	measured, err := t.cost(func() (float64, error) {
		for _, send := range sends {
			if err := send(); err != nil {
				return 0, err
			}
		}
		return float64(frames), nil
	})
	if arrived := [2]int{t.delivered(client), t.delivered(server)}; arrived != expected {
		missing := expected[client] - arrived[client] + expected[server] - arrived[server]
		return measured, errors.Join(err, fmt.Errorf("%d of %d frames arrived", frames-missing, frames))
	}
	return measured, err
}

// cost runs work, which returns how many units it has done, and returns the cost of one.
// It fails if frames went up to ovs-vswitchd, whose time would be missing. One for a thousand units
// is allowed, since a long measurement meets stray frames such as router solicitations.
func (t *trial) cost(work func() (units float64, err error)) (sample, error) {
	before, beforeErr := t.datapath.lookups()
	start, startErr := t.busy()
	units, err := work()
	stop, stopErr := t.busy()
	after, afterErr := t.datapath.lookups()
	launch.Must(t.t, errors.Join(beforeErr, startErr, stopErr, afterErr))
	if err != nil {
		return sample{}, err
	}
	if float64(after.missed-before.missed) > units/1000 {
		return sample{}, fmt.Errorf("%d frames went up to ovs-vswitchd", after.missed-before.missed)
	}
	return sample{Cost: float64(stop - start), Lookups: float64(after.hit - before.hit)}.times(1 / units), nil
}

// retry repeats an attempt that has failed a few times. The first frames after a change are often lost or late.
func retry(attempt func() error) (err error) {
	for range 5 {
		err = attempt()
		if err == nil {
			break
		}
	}
	return err
}

// repeat measures once for each set of flows, and returns the medians. OVS's mask cache treats each set differently.
func (t *trial) repeat(measure func() ([]sample, error)) (medians []sample, err error) {
	var sets [][]sample
	for range t.plan.Sets {
		var samples []sample
		err := retry(func() (err error) {
			samples, err = measure()
			return err
		})
		if err != nil {
			return nil, err
		}
		sets = append(sets, samples)
	}
	for i := range sets[0] {
		var samples []sample
		for _, set := range sets {
			samples = append(samples, set[i])
		}
		medians = append(medians, median(samples))
	}
	return medians, nil
}
