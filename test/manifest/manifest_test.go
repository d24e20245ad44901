package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const path = "../../deploy/daemonset.yaml"

func TestTheExampleIsValid(t *testing.T) {
	m, err := Read(path)
	if err != nil {
		t.Fatal(err)
	}
	if surge := m.DaemonSet.Spec.UpdateStrategy.RollingUpdate.MaxSurge; surge.IntValue() != 0 {
		t.Errorf("maxSurge is %v, so two agents would share a node", surge)
	}
}

func TestAMisspeltFieldIsRefused(t *testing.T) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	misspelt := filepath.Join(t.TempDir(), "daemonset.yaml")
	if err := os.WriteFile(misspelt, []byte(strings.Replace(string(text), "hostNetwork", "hostnetwork", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(misspelt); err == nil || !strings.Contains(err.Error(), "hostnetwork") {
		t.Errorf("the error is %v, want it to name the field", err)
	}
}
