//go:build lab

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/status"
	"ovn-bgp-agent/test/lab"
)

func TestNeighbouringProcesses(t *testing.T) {
	t.Parallel()
	s := newFaultSite(t, lab.CloudSpec{})
	s.begin(state.ModeEBPF, lab.AgentSpec{Config: "metrics_address = " + monitoringAddress + "\n"})
	s.endures("a second agent", s.startRivals)
	s.endures("idle connections", s.crowdServers)
	s.endures("a stalled log", s.stallLog)
}

// startRivals gives each its own /run, and so another status socket.
func (s *faultSite) startRivals() {
	holder := fmt.Sprintf("process %d of user 0", s.agent.PID())
	for _, command := range []string{"", "cleanup"} {
		_, err := s.node.Try("unshare", "--mount", "sh", "-c", fmt.Sprintf(
			"mount -t tmpfs none /run/ovn-bgp-agent && timeout 20 ovn-bgp-agent %s --config-file %s", command, lab.AgentConfig))
		if err == nil || !containsAll(err.Error(), []string{"exit status 1", "another agent is running", holder}) {
			s.t.Errorf("ovn-bgp-agent %s: got %v, want a refusal that names %s", command, err, holder)
		}
	}
}

func (s *faultSite) crowdServers() {
	const files = 400
	if err := unix.Prlimit(s.agent.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: files, Max: files}, nil); err != nil {
		s.t.Fatal(err)
	}
	var idle []net.Conn
	for network, address := range map[string]string{"tcp": monitoringAddress, "unix": "/run/ovn-bgp-agent/agent.sock"} {
		s.node.Do(func() {
			for range 2 * files {
				conn, err := net.Dial(network, address)
				if err != nil {
					s.t.Fatal(err)
				}
				idle = append(idle, conn)
			}
		})
	}
	s.toggleSpare()
	s.waitCalm()
	s.expectPage("/metrics", http.StatusOK, "ovn_bgp_agent_ready 1")
	for _, conn := range idle {
		conn.Close()
	}
	if strings.Contains(s.agent.Log(), "too many open files") {
		s.t.Error("the agent ran out of file descriptors")
	}
}

// stallLog leaves a new agent running.
func (s *faultSite) stallLog() {
	path := filepath.Join(s.Dir(), "log.fifo")
	s.node.Run("mkfifo", path)
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	if err == nil {
		defer pipe.Close()
		_, err = pipe.Write(make([]byte, 16*os.Getpagesize())) // That is all that a pipe holds.
	}
	if err != nil {
		s.t.Fatal(err)
	}
	s.restartUnready(lab.AgentSpec{Under: []string{"/bin/sh", "-c", `exec "$@" >$0 2>&1`, path}})
	s.toggleSpare()
	s.waitCalm()

	// Each reload warns of each unknown option.
	var unknown strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&unknown, "unknown_%0100d = 1\n", i)
	}
	s.node.WriteAgentConfig(lab.AgentSpec{Config: lab.NoTimers + unknown.String()})
	s.waitStatus("dropped lines", func(st status.Status) bool {
		s.agent.Signal(syscall.SIGHUP)
		return st.DroppedLogLines > 0
	})
	s.toggleSpare()
	s.waitCalm()
	if code := s.agent.Stop(); code != 0 {
		s.t.Errorf("the agent exited with %d", code)
	}
	s.launch(lab.AgentSpec{})
}

func TestAFrozenHelperIsReplaced(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	leaving := s.public.VM("leaving", s.node)
	s.node.AdmitNobody(s.NB)
	s.node.AllowHelper()
	s.start(lab.AgentSpec{Under: lab.AsNobody()})
	s.waitRoutes(slices.Concat(s.vm.Addrs(), leaving.Addrs())...)
	s.Client.WaitPing(s.vm.Addrs()...)

	helper := lastDescendant(s.agent.PID())
	routes, stream := s.Leaf.Watch(), s.Client.Stream(s.vm.IPv4)
	if err := syscall.Kill(helper, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	leaving.Unplug()
	s.waitWithdrawn(leaving.Addrs()...)
	s.expectCommand(0, []string{"status"}, "State ready", "the helper did not answer")
	s.Until("the frozen helper to end", func() bool { return syscall.Kill(helper, 0) != nil })
	s.waitMode(state.ModeEBPF)
	stream.ExpectNoLoss()
	expectKept(t, routes, s.vm.Addrs())
}

func TestANodeThatCannotForwardIsNotReady(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.start(lab.AgentSpec{})
	s.waitRoutes(s.vm.Addrs()...)
	for _, name := range []string{"net.ipv4.conf.all.forwarding", "net.ipv4.conf.br-ex.forwarding", "net.ipv6.conf.all.forwarding"} {
		s.node.Sysctl(name, "0")
		s.waitNotReady(name + " is off")
		s.node.Sysctl(name, "1")
		s.waitMode(state.ModeEBPF)
		s.Client.WaitPing(s.vm.Addrs()...)
	}
}
