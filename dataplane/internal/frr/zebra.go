package frr

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/internal/task"
)

// AwaitAddress returns once zebra has noticed that an address has come to a VRF, or
// gone. It asks on zebra's own socket: while vtysh started, bgpd would already act.
func AwaitAddress(ctx context.Context, vrf state.Device, host netip.Prefix, present bool) error {
	const limit, pause = 5 * time.Second, 2 * time.Millisecond
	conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(socketDir, "zebra.vty"))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	family, replies := "ipv6", bufio.NewReader(conn)
	if host.Addr().Is4() {
		family = "ip"
	}
	for {
		// A command ends in a zero. A reply ends in three, and a status.
		if _, err := fmt.Fprintf(conn, "show %s route vrf %s %s json\x00", family, vrf, host); err != nil {
			return err
		}
		reply, err := replies.ReadString(0)
		if err == nil {
			_, err = io.CopyN(io.Discard, replies, 3)
		}
		if err != nil || strings.Contains(reply, `"connected"`) == present {
			return err
		}
		if !task.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}
