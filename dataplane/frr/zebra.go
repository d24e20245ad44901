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

// AwaitAddress returns once zebra has noticed that an address has come to a VRF, or gone.
func AwaitAddress(ctx context.Context, vrf state.Device, host netip.Prefix, present bool) error {
	const limit, pause = 5 * time.Second, 2 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, limit)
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
	for {
		// It is a warning that there is no route.
		reply, err := zebra.Run(fmt.Sprintf("show %s route vrf %s %s json", family, vrf, host))
		if err != nil && !vty.Warning(err) {
			return err
		}
		if strings.Contains(reply, `"connected"`) == present {
			return nil
		}
		if !task.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}
