package standalone

import (
	"errors"
	"strings"
	"testing"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/api"
	"ovn-bgp-agent/pkg/privsep"
)

func TestCleanupIsRefusedBesideAnAgent(t *testing.T) {
	for holder, startAgent := range map[string]func() (stop func(), err error){
		"(version 1.2) holds the socket": func() (func(), error) { return api.LockAt("lock", "version 1.2") },
		// An agent of an earlier version has only its status socket.
		"it answers on agent.sock": func() (func(), error) {
			listener, err := api.Listen("agent.sock")
			return func() { listener.Close() }, err
		},
	} {
		t.Run(holder, func(t *testing.T) {
			t.Chdir(t.TempDir())
			stop, err := startAgent()
			if err != nil {
				t.Fatal(err)
			}

			f := newFixture()
			_, cleanupErr := f.command().Cleanup(t.Context())
			_, rollbackErr := f.command().PrepareRollback()
			for _, err := range []error{cleanupErr, rollbackErr} {
				if !errors.Is(err, api.ErrAlreadyRunning) || !strings.Contains(err.Error(), holder) {
					t.Errorf("beside an agent: %v", err)
				}
			}
			expectEqual(t, "calls to the host", nil, f.host.calls)

			stop()
			if _, err := f.command().Cleanup(t.Context()); err != nil {
				t.Errorf("once the agent has stopped: %v", err)
			}
		})
	}
}

func TestCleanupAndRollback(t *testing.T) {
	cleanup := func(c Command) (state.Result, error) { return c.Cleanup(t.Context()) }
	for name, tt := range map[string]struct {
		run   func(Command) (state.Result, error)
		calls []string
	}{
		"cleanup":  {cleanup, []string{"open", "observe", "apply peering", "cleanup", "close"}},
		"rollback": {Command.PrepareRollback, []string{"open", "roll back", "close"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			f := newFixture()
			f.host.result.Changes = []state.Change{{Op: state.Remove, Object: "rule"}}
			command := f.command()
			command.OpenHost = func() (privsep.Host, error) {
				if _, err := api.LockAt("lock", "an agent"); !errors.Is(err, api.ErrAlreadyRunning) {
					t.Errorf("an agent that starts meanwhile: %v", err)
				}
				return f.host.open()
			}

			result, err := tt.run(command)
			if err != nil {
				t.Fatal(err)
			}
			expectEqual(t, "result", f.host.result, result)
			expectEqual(t, "calls to the host", tt.calls, f.host.calls)

			f.host.failAt = "open"
			if _, err := tt.run(command); !errors.Is(err, errBroken) {
				t.Errorf("without privileges: %v", err)
			}
		})
	}
}
