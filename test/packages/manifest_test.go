//go:build lab && full

package packages

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"go.yaml.in/yaml/v3"
)

// manifest holds the parts of deploy/daemonset.yaml that are needed to run its
// container. test/manifest checks the whole file against Kubernetes' own types.
type manifest struct {
	Config struct {
		Metadata struct{ Name string }
		Data     map[string]string
	}
	DaemonSet struct {
		Spec struct {
			Template struct{ Spec pod }
		}
	}
}

type pod struct {
	HostNetwork bool `yaml:"hostNetwork"`
	Containers  []container
	Volumes     []struct {
		Name      string
		HostPath  *struct{ Path string } `yaml:"hostPath"`
		ConfigMap struct{ Name string }  `yaml:"configMap"`
	}
}

type container struct {
	Args            []string
	SecurityContext struct{ Privileged bool } `yaml:"securityContext"`
	LivenessProbe   probe                     `yaml:"livenessProbe"`
	ReadinessProbe  probe                     `yaml:"readinessProbe"`
	VolumeMounts    []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
		ReadOnly  bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
}

type probe struct {
	HTTPGet struct {
		Host string
		Port int
		Path string
	} `yaml:"httpGet"`
}

// readManifest expects the ConfigMap first in the file, and then the DaemonSet.
func readManifest(t *testing.T) manifest {
	t.Helper()
	text, err := os.ReadFile(top + "/deploy/daemonset.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var m manifest
	documents := yaml.NewDecoder(bytes.NewReader(text))
	err = errors.Join(documents.Decode(&m.Config), documents.Decode(&m.DaemonSet))
	if err != nil {
		t.Fatal(err)
	}
	if len(m.Config.Data) == 0 || len(m.DaemonSet.Spec.Template.Spec.Containers) == 0 {
		t.Fatalf("the manifest lacks its configuration or its container: %+v", m)
	}
	return m
}
