package privsep

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"

	"ovn-bgp-agent/dataplane/state"
)

// systemPath replaces the caller's PATH, because the caller must not choose what root runs.
const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Serve runs the root helper. It reads requests from the standard input until that is closed,
// and answers on the standard output. It logs to the standard error, in JSON.
func Serve(version string) error {
	if err := resetEnvironment(); err != nil {
		return err
	}
	privileged, err := hasNetAdmin()
	if err != nil {
		return err
	}
	if !privileged {
		return errors.New("the helper was started without CAP_NET_ADMIN")
	}

	// The helper logs at every level, and the agent's logger filters the records.
	handler := slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})
	host, err := openInProcess(slog.New(handler))
	if err != nil {
		return err
	}
	defer host.Close()
	return serve(host, version, pipePair{os.Stdin, os.Stdout})
}

// resetEnvironment discards the environment and the working directory that the caller has chosen.
func resetEnvironment() error {
	os.Clearenv()
	if err := os.Setenv("PATH", systemPath); err != nil {
		return err
	}
	return os.Chdir("/")
}

// serve answers the agent's requests until the agent closes the connection.
func serve(host Host, version string, agent io.ReadWriteCloser) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	s := &service{ctx: ctx, host: host, version: version, lastState: new(state.State)}
	server := rpc.NewServer()
	if err := server.RegisterName(serviceName, s); err != nil {
		return err
	}
	server.ServeCodec(validatingCodec{ServerCodec: jsonrpc.NewServerCodec(agent), onDisconnect: cancel})

	// The caller closes the host next, so wait for a request that may still be using it.
	s.mu.Lock()
	defer s.mu.Unlock()
	return nil
}

// pipePair makes one connection of the two pipes between the agent and its helper.
type pipePair struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipePair) Close() error {
	return errors.Join(p.WriteCloser.Close(), p.ReadCloser.Close())
}

// validatingCodec validates every request before the service sees it.
type validatingCodec struct {
	rpc.ServerCodec
	// onDisconnect is called when the agent has gone, to cancel the requests in progress.
	onDisconnect func()
}

func (c validatingCodec) ReadRequestHeader(r *rpc.Request) error {
	err := c.ServerCodec.ReadRequestHeader(r)
	if err != nil {
		c.onDisconnect()
	}
	return err
}

func (c validatingCodec) ReadRequestBody(body any) error {
	if err := c.ServerCodec.ReadRequestBody(body); err != nil {
		return err
	}
	return validate(body)
}
