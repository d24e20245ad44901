package frr

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/dataplane/vty"
	"ovn-bgp-agent/pkg/task"
)

// AwaitAddress waits until zebra has a connected route for an address in a VRF or, if present is
// false, until it has none. It fails if that takes more than a few seconds.
func AwaitAddress(ctx context.Context, vrf state.Device, host netip.Prefix, present bool) error {
	const (
		timeout      = 5 * time.Second
		pollInterval = 2 * time.Millisecond
	)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	zebra, err := vty.Dial(ctx, vty.Zebra)
	if err != nil {
		return err
	}
	defer zebra.Close()

	family := "ipv6"
	if host.Addr().Is4() {
		family = "ip"
	}
	command := fmt.Sprintf("show %s route vrf %s %s json", family, vrf, host)
	for {
		reply, err := zebra.Run(command)
		// zebra answers with a warning if it has no route to the address.
		if err != nil && !vty.Warning(err) {
			return err
		}
		if strings.Contains(reply, `"connected"`) == present {
			return nil
		}
		if !task.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}
