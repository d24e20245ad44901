package frr

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"ovn-bgp-agent/internal/command"
	"ovn-bgp-agent/internal/task"
)

const (
	socketDir = "/run/frr/"
	timeout   = 20 * time.Second
)

func vtysh(ctx context.Context, args ...string) (string, error) {
	return command.Run(ctx, timeout, "", "vtysh", append([]string{"--vty_socket", socketDir}, args...)...)
}

// show asks bgpd alone, so that it fails when bgpd is dead and zebra is not.
func show[T any](ctx context.Context, query string) (T, error) {
	var reply T
	out, err := vtysh(ctx, "-d", "bgpd", "-c", query)
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal([]byte(out), &reply); err != nil {
		return reply, fmt.Errorf("read the answer to %q: %w", query, err)
	}
	return reply, nil
}

func runningConfig(ctx context.Context) (config, error) {
	out, err := vtysh(ctx, "-d", "bgpd", "-c", "show running-config")
	if err != nil {
		return nil, fmt.Errorf("bgpd does not answer: %w", err)
	}
	return parseConfig(out), nil
}

// configure uses a file: FRR 9 crashes on "copy FILE running-config", and
// vtysh opens its input once for each daemon.
func configure(ctx context.Context, lines []line) error {
	file, err := os.CreateTemp("", "ovn-bgp-agent-*.frr")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(fragment(lines))
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	_, err = vtysh(ctx, "-f", file.Name())
	return err
}

// watchDaemon calls changed whenever bgpd goes or comes, until ctx ends. It
// holds a silent connection, since a socket file is no proof of life.
func watchDaemon(ctx context.Context, changed func()) {
	const redial = 200 * time.Millisecond
	var dialer net.Dialer
	for {
		if conn, err := dialer.DialContext(ctx, "unix", filepath.Join(socketDir, "bgpd.vty")); err == nil {
			changed()
			stop := context.AfterFunc(ctx, func() { conn.Close() })
			_, _ = io.Copy(io.Discard, conn) // Any end of the connection means the same.
			stop()
			conn.Close()
			changed()
		}
		if !task.Sleep(ctx, redial) {
			return
		}
	}
}
