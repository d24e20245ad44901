package privsep

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"sync"

	"ovn-bgp-agent/dataplane/state"
)

// systemPath replaces the caller's PATH, which must not choose what root runs.
const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Serve is the helper. It answers on the standard output what it reads from the
// standard input, until that ends, and logs in JSON to the standard error.
func Serve(version string) error {
	os.Clearenv()
	if err := errors.Join(os.Setenv("PATH", systemPath), os.Chdir("/")); err != nil {
		return err
	}
	if able, err := canAdminNetwork(); err != nil {
		return err
	} else if !able {
		return errors.New("the helper was started without CAP_NET_ADMIN")
	}
	host, err := openHere(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})))
	if err != nil {
		return err
	}
	defer host.Close()
	return serve(host, version, duplex{os.Stdin, os.Stdout})
}

func serve(host Host, version string, agent io.ReadWriteCloser) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	server := rpc.NewServer()
	s := &service{ctx: ctx, host: host, version: version, lastState: new(state.State)}
	if err := server.RegisterName(serviceName, s); err != nil {
		return err
	}
	server.ServeCodec(checkedCodec{jsonrpc.NewServerCodec(agent), cancel})
	return s.exclusively(func() error { return nil }) // A pass may still be on its way out.
}

// duplex joins the two pipes between the agent and its helper.
type duplex struct {
	io.ReadCloser
	io.WriteCloser
}

func (d duplex) Close() error { return errors.Join(d.WriteCloser.Close(), d.ReadCloser.Close()) }

// checkedCodec lets no request through unvalidated, and ends the work in
// progress once the agent has gone.
type checkedCodec struct {
	rpc.ServerCodec
	gone func()
}

func (c checkedCodec) ReadRequestHeader(r *rpc.Request) error {
	err := c.ServerCodec.ReadRequestHeader(r)
	if err != nil {
		c.gone()
	}
	return err
}

func (c checkedCodec) ReadRequestBody(body any) error {
	if err := c.ServerCodec.ReadRequestBody(body); err != nil {
		return err
	}
	return validate(body)
}

const serviceName = "Host"

// none is the argument or the reply of a request that has none.
type none = struct{}

// service holds every request that the helper takes, in the form of net/rpc.
type service struct {
	ctx     context.Context
	version string
	// mu keeps the host to one caller, as it demands.
	mu   sync.Mutex
	host Host
	// lastState and lastPeering are the last that were applied without an error. The
	// patches in the next requests refer to them.
	lastState   *state.State
	lastPeering state.Peering
}

func (s *service) exclusively(work func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return work()
}

func (s *service) Version(_ none, version *string) error {
	*version = s.version
	return nil
}

// Succeed ends the helper with a process ID, if that is not 0, and returns its own.
func (*service) Succeed(predecessor int, own *int) error {
	*own = os.Getpid()
	return endHelper(predecessor)
}

func (s *service) AwaitChange(_ none, _ *none) error {
	select {
	case <-s.host.Changed():
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

func (s *service) Health(_ none, health *state.Health) error {
	*health = s.host.Health()
	return nil
}

func (s *service) Configure(settings state.Settings, _ *none) error {
	return s.exclusively(func() error { return s.host.Configure(settings) })
}

func (s *service) Reread(_ none, _ *none) error {
	return s.exclusively(func() error { s.host.Reread(); return nil })
}

func (s *service) Observe(q state.Query, seen *state.Observed) error {
	return s.exclusively(func() (err error) { *seen, err = s.host.Observe(q); return err })
}

func (s *service) Apply(request *StateRequest, result *state.Result) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	want, err := request.decode(s.lastState)
	if err != nil {
		return err
	}
	*result, err = s.host.Apply(s.ctx, want)
	if err == nil {
		s.lastState = want
	}
	return err
}

func (s *service) ApplyPeering(request *PeeringRequest, result *state.Result) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	want, err := request.decode(s.lastPeering)
	if err != nil {
		return err
	}
	*result, err = s.host.ApplyPeering(want)
	if err == nil {
		s.lastPeering = want
	}
	return err
}

func (s *service) Plan(want *state.State, result *state.Result) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*result, err = s.host.Plan(s.ctx, want)
	return err
}

func (s *service) PlanPeering(want state.Peering, result *state.Result) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*result, err = s.host.PlanPeering(want)
	return err
}

func (s *service) Retire(base *state.State, result *state.Result) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*result, err = s.host.Retire(s.ctx, base)
	return err
}

func (s *service) Check(trial state.Trial, findings *[]state.Finding) error {
	return s.exclusively(func() (err error) { *findings, err = s.host.Check(s.ctx, trial); return err })
}

// Trace may wait for FRR, so it runs beside the other requests.
func (s *service) Trace(q state.TraceQuery, trace *state.Trace) (err error) {
	*trace, err = s.host.Trace(s.ctx, q)
	return err
}

// Drops may wait for Open vSwitch, so it too runs beside the other requests.
func (s *service) Drops(bridges []state.Device, drops *state.Drops) (err error) {
	*drops, err = s.host.Drops(s.ctx, bridges)
	return err
}

func (s *service) PrepareRollback(_ none, result *state.Result) error {
	return s.exclusively(func() (err error) { *result, err = s.host.PrepareRollback(); return err })
}

func (s *service) SetDrained(drained bool, _ *none) error {
	return s.exclusively(func() error { return s.host.SetDrained(drained) })
}
