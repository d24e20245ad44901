package frr

import (
	"context"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// This file has zebra send IPv6 router advertisements on the agent's devices.

const (
	advertsOn  = "no ipv6 nd suppress-ra"
	advertsOff = "ipv6 nd suppress-ra"

	managedFlag = "ipv6 nd managed-config-flag"
	otherFlag   = "ipv6 nd other-config-flag"
	ndPrefix    = "ipv6 nd prefix "
	ndDNSServer = "ipv6 nd rdnss "
)

// advertChanges returns the lines that make an interface send the wanted router advertisements. The
// flags follow from the prefixes, as they do on Neutron's own routers.
func (c indexedConfig) advertChanges(advert state.RouterAdvert) []line {
	node := interfaceNode(advert.Device)
	want := []line{{node, "", ownerMark}}
	addOnce := func(command string) {
		l := line{node, "", command}
		if !slices.Contains(want, l) {
			want = append(want, l)
		}
	}

	for _, p := range advert.Prefixes {
		if p.Stateless {
			addOnce(otherFlag)
			addOnce(ndPrefix + p.Prefix.String())
		} else {
			addOnce(managedFlag)
			addOnce(ndPrefix + p.Prefix.String() + " no-autoconfig")
		}
	}
	for _, server := range advert.DNS {
		// The zone is dropped because it is free text, which must not reach FRR.
		addOnce(ndDNSServer + server.WithZone("").String())
	}

	removals := c.removeUnwanted(node, want, managedFlag, otherFlag, ndPrefix, ndDNSServer)
	if len(advert.Prefixes) > 0 {
		addOnce(advertsOn)
	} else if c.config[line{node, "", advertsOn}] {
		removals = append(removals, line{node, "", advertsOff})
	}
	return append(removals, c.missingExactly(want...)...)
}

// StopAdverts turns off the router advertisements of devices, and returns when FRR has done so.
//
// It must be called before such a device is deleted. zebra 10.3 finds a device's timer by the device's
// index, so it cannot stop the timer of a deleted device, and crashes once that device's lines are
// removed.
func (k *Keeper) StopAdverts(ctx context.Context, devices []state.Device) error {
	if len(devices) == 0 {
		return nil
	}
	// Neither a check that is under way nor a later one may turn the advertisements on again.
	k.checking.Lock()
	defer k.checking.Unlock()
	k.forgetAdverts(devices)

	_, err := configureAndVerify(ctx, allDaemons, func() ([]line, error) {
		running, err := readAllDaemons(ctx, k.client.Ask)
		if err != nil {
			return nil, err
		}
		var lines []line
		for _, device := range devices {
			node := interfaceNode(device)
			if running[line{node, "", advertsOn}] {
				lines = append(lines, line{node, "", advertsOff})
			}
		}
		return lines, nil
	})
	return err
}

// forgetAdverts takes the router advertisements of devices out of what the Keeper wants.
func (k *Keeper) forgetAdverts(devices []state.Device) {
	k.mu.Lock()
	defer k.mu.Unlock()
	adverts := slices.Clone(k.want.EVPN.config.Adverts) // The caller of Set shares the slice.
	k.want.EVPN.config.Adverts = slices.DeleteFunc(adverts, func(advert state.RouterAdvert) bool {
		return slices.Contains(devices, advert.Device)
	})
}
