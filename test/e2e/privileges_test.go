//go:build lab

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/test/lab"
)

// keptCapabilities is all that the privileged side may hold.
const keptCapabilities uint64 = 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_BPF | 1<<unix.CAP_PERFMON | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_NET_RAW | 1<<unix.CAP_NET_BIND_SERVICE

// expectCapabilities checks one of the sets of every thread of a process.
func expectCapabilities(t *testing.T, pid int, set string, want uint64) {
	t.Helper()
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	if len(threads) == 0 {
		t.Fatalf("there is no process %d", pid)
	}
	for _, path := range threads {
		text, err := os.ReadFile(path)
		if got := regexp.MustCompile(set + `:\s*(\w+)`).FindSubmatch(text); err == nil && string(got[1]) != fmt.Sprintf("%016x", want) {
			t.Fatalf("%s has %s, want %016x", path, got[0], want)
		}
	}
}

// lastDescendant follows a chain of only children, as from the agent through sudo.
func lastDescendant(pid int) int {
	stats, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range stats {
		text, _ := os.ReadFile(path)
		name := regexp.MustCompile(`^Name:\t(sudo|ovn-bgp-agent)\n`)
		if name.Match(text) && strings.Contains(string(text), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			return lastDescendant(child)
		}
	}
	return pid
}

func TestAgentKeepsOnlyTheCapabilitiesThatItNeeds(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{Daemons: lab.NoDaemons})
	s.start(lab.AgentSpec{})
	s.waitMode(state.ModeEBPF)
	for _, set := range []string{"CapEff", "CapPrm", "CapBnd"} {
		expectCapabilities(t, s.agent.PID(), set, keptCapabilities)
	}
	if _, err := s.node.Try(append(lab.AsNobody(), "ovn-bgp-agent", "status")...); err == nil || !strings.Contains(err.Error(), "only root, the agent's user") {
		t.Errorf("status as another user: got %v, want a refusal", err)
	}
	s.agent.Stop()

	const granted = "+net_admin,+bpf,+perfmon,+dac_override,+net_raw,+net_bind_service,+sys_ptrace"
	s.node.AdmitNobody(s.NB)
	s.start(lab.AgentSpec{
		Config: "fastpath_bypass_firewall = true\n", // On some kernels, only root can tell that there is no firewall.
		Under:  append(lab.AsNobody(), "--inh-caps="+granted, "--ambient-caps="+granted),
	})
	s.waitMode(state.ModeEBPF)
	s.waitRoutes(s.public.VM("later", s.node).Addrs()...)
	for _, set := range []string{"CapEff", "CapPrm", "CapAmb"} {
		expectCapabilities(t, s.agent.PID(), set, keptCapabilities)
	}
}

func TestUnprivilegedAgentWorksThroughItsHelper(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.CloudSpec{})
	s.node.AdmitNobody(s.NB)
	before := hostState(s.node)
	for helper, cause := range map[string]string{
		"sudo": "password is required",
		"sudo ovn-bgp-agent-rootwrap /etc/ovn-bgp-agent/rootwrap.conf": "ovn-bgp-agent-rootwrap",
		"env":         "started without CAP_NET_ADMIN",
		"/bin/absent": "no such file",
	} {
		s.node.WriteAgentConfig(lab.AgentSpec{Config: "[agent]\nroot_helper = " + helper + "\n"})
		_, err := s.node.Try(slices.Concat(lab.AsNobody(), withConfig("ovn-bgp-agent"))...)
		if want := []string{"exit status 1", cause, "AmbientCapabilities=CAP_NET_ADMIN", lab.SudoersLine}; err == nil || !containsAll(err.Error(), want) {
			t.Errorf("root_helper = %s: got %v, want an error with %q", helper, err, want)
		}
	}
	s.waitHost("nothing has changed", before)

	s.node.AllowHelper()
	s.start(lab.AgentSpec{Under: lab.AsNobody()})
	s.waitMode(state.ModeEBPF)
	helper := lastDescendant(s.agent.PID())
	expectCapabilities(t, s.agent.PID(), "CapPrm", 0)
	expectCapabilities(t, helper, "CapPrm", keptCapabilities)
	expectCapabilities(t, helper, "CapBnd", keptCapabilities)
	later := s.public.VM("later", s.node)
	s.waitRoutes(later.Addrs()...)
	s.expectExplanation(later.IPv4, 0, "fast-path yes entry", "kernel yes route")

	s.undisturbed(s.vm.Addrs(), func() {
		if err := syscall.Kill(helper, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		s.agent.WaitLog("restarted the helper")
		s.waitMode(state.ModeEBPF)
	})
	wired := hostState(s.node)
	s.node.Run("ip", "route", "del", s.vm.IPv4.String(), "table", "br-ex")
	s.waitHost("the new helper reports drift", wired)

	helper = lastDescendant(s.agent.PID())
	if code := s.agent.Stop(); code != 0 {
		t.Errorf("the agent exited with %d", code)
	}
	s.Until("the helper has ended with the agent", func() bool { return syscall.Kill(helper, 0) != nil })
}
