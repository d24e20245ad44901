// Package manifest reads the example for Kubernetes as its API server would. It is
// a module of its own, so that the agent does not depend on Kubernetes.
package manifest

import (
	"fmt"
	"os"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// Manifest is the two objects of deploy/daemonset.yaml.
type Manifest struct {
	Config    *corev1.ConfigMap
	DaemonSet *appsv1.DaemonSet
}

// Read refuses a field that is unknown, misspelt or repeated.
func Read(path string) (m Manifest, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return m, err
	}
	scheme := runtime.NewScheme()
	if err := (&runtime.SchemeBuilder{corev1.AddToScheme, appsv1.AddToScheme}).AddToScheme(scheme); err != nil {
		return m, err
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		object, _, err := decoder.Decode([]byte(document), nil, nil)
		if err != nil {
			return m, fmt.Errorf("%s: %w", path, err)
		}
		switch o := object.(type) {
		case *corev1.ConfigMap:
			m.Config = o
		case *appsv1.DaemonSet:
			m.DaemonSet = o
		}
	}
	if m.Config == nil || m.DaemonSet == nil {
		return m, fmt.Errorf("%s lacks a ConfigMap or a DaemonSet", path)
	}
	return m, nil
}
