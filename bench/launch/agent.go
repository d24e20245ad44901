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

// FindAgent returns the path of the agent to measure. It takes the first of: the chosen
// path, $LAB_AGENT, the agent beside this program, and the agent on the PATH.
func FindAgent(chosen string) (string, error) {
	chosen = cmp.Or(chosen, os.Getenv("LAB_AGENT"))
	if chosen != "" {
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
