// Package launch finds what a benchmark needs before it enters the lab.
package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const agentName = "ovn-bgp-agent"

// AgentUsage describes the flag whose value goes to [Agent].
const AgentUsage = "the agent to measure (default: $LAB_AGENT, else the one beside this program, else the one on the PATH)"

// Agent returns the path of the agent to measure, for lab.WithAgentBinary.
func Agent(chosen string) (string, error) {
	if chosen = cmp.Or(chosen, os.Getenv("LAB_AGENT")); chosen != "" {
		path, err := filepath.Abs(chosen)
		if err == nil {
			_, err = exec.LookPath(path)
		}
		if err != nil {
			return "", fmt.Errorf("find the agent: %w", err)
		}
		return path, nil
	}
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), agentName)); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath(agentName); err == nil {
		return path, nil
	}
	return "", errors.New(agentName + " is neither beside this program nor on the PATH; name it with --agent")
}
