package privsep

import (
	"context"
	"os"
	"sync"

	"ovn-bgp-agent/dataplane/state"
)

// serviceName precedes the name of each method in a request.
const serviceName = "Host"

// none stands for a missing argument or reply, since net/rpc demands both.
type none = struct{}

// service has one method for each request that the helper takes, in the form that net/rpc
// demands. Most of them only call the method of Host that has the same name.
type service struct {
	// ctx ends when the agent has gone.
	ctx     context.Context
	version string

	// net/rpc runs each request in a goroutine of its own, but most methods of the host allow
	// only one caller at a time. mu is held for those, and guards lastState.
	mu   sync.Mutex
	host Host
	// lastState is the last that was applied without an error. The patches in the next request refer to it.
	lastState *state.State
}

// Version returns the helper's version. The agent also uses this request as its heartbeat.
func (s *service) Version(_ none, version *string) error {
	*version = s.version
	return nil
}

// KillPrevious kills the old helper, and returns this one's PID. previousPID is 0 if this is
// the agent's first helper.
func (*service) KillPrevious(previousPID int, ownPID *int) error {
	*ownPID = os.Getpid()
	return killPreviousHelper(previousPID)
}

// AwaitChange returns when Host.Changed signals. The helper cannot send a message of its own
// accord, so the agent always keeps one such request open.
func (s *service) AwaitChange(_ none, _ *none) error {
	select {
	case <-s.host.Changed():
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

// Health takes no lock, so that the status does not wait for a pass.
func (s *service) Health(_ none, health *state.Health) error {
	*health = s.host.Health()
	return nil
}

// Trace takes no lock, because it may wait for FRR and must not delay a pass.
func (s *service) Trace(query state.TraceQuery, trace *state.Trace) (err error) {
	*trace, err = s.host.Trace(s.ctx, query)
	return err
}

// Drops takes no lock, because it may wait for Open vSwitch and must not delay a pass.
func (s *service) Drops(bridges []state.Device, drops *state.Drops) (err error) {
	*drops, err = s.host.Drops(s.ctx, bridges)
	return err
}

// ReadLearned takes no lock, so that a large table delays no pass.
func (s *service) ReadLearned(_ none, table *state.LearnedTable) (err error) {
	*table, err = s.host.ReadLearned()
	return err
}

// WriteLearned takes no lock, so that neither it nor a pass waits for the other.
func (s *service) WriteLearned(writes []state.LearnedWrite, result *state.LearnedResult) (err error) {
	*result, err = s.host.WriteLearned(writes)
	return err
}

func (s *service) Configure(settings state.Settings, _ *none) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.host.Configure(settings)
}

func (s *service) Reread(_ none, _ *none) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.host.Reread()
	return nil
}

func (s *service) Observe(query state.Query, observed *state.Observed) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*observed, err = s.host.Observe(query)
	return err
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

func (s *service) ApplyPeering(want state.Peering, result *state.Result) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*result, err = s.host.ApplyPeering(want)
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

func (s *service) Cleanup(base *state.State, result *state.Result) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*result, err = s.host.Cleanup(s.ctx, base)
	return err
}

func (s *service) Check(query state.CheckQuery, findings *[]state.Finding) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*findings, err = s.host.Check(s.ctx, query)
	return err
}

func (s *service) PrepareRollback(_ none, result *state.Result) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*result, err = s.host.PrepareRollback()
	return err
}

func (s *service) SetDrained(drained bool, _ *none) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.host.SetDrained(drained)
}
