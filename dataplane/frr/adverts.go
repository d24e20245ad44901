package frr

import (
	"context"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

const (
	advertsOn  = "no ipv6 nd suppress-ra"
	advertsOff = "ipv6 nd suppress-ra"
)

// StopAdverts must precede the deletion of devices that may send the agent's
// router advertisements. zebra 10.3 finds a device's timer by its index, so it
// cannot stop that of a deleted one, and crashes once its lines are removed.
func (k *Keeper) StopAdverts(ctx context.Context, devices []state.Device) error {
	if len(devices) == 0 {
		return nil
	}
	// No check, under way or to come, may turn them on again.
	k.checking.Lock()
	defer k.checking.Unlock()
	k.mu.Lock()
	adverts := &k.want.EVPN.config.Adverts
	*adverts = slices.DeleteFunc(slices.Clone(*adverts), func(a state.RouterAdvert) bool { return slices.Contains(devices, a.Device) })
	k.mu.Unlock()

	_, err := configureAndVerify(ctx, daemons, func() ([]line, error) {
		running, err := readAllDaemons(ctx)
		var lines []line
		for _, device := range devices {
			if node := interfaceNode(device); running[line{node, "", advertsOn}] {
				lines = append(lines, line{node, "", advertsOff})
			}
		}
		return lines, err
	})
	return err
}
