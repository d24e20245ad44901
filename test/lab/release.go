package lab

import (
	"fmt"
	"os"
	"path/filepath"
)

// A Release is a published version of the agent, named by its commit.
// "make released" builds each of them.
type Release string

// There is one release for each version of the format in which the agent leaves
// its state on a node.
const (
	Format1 Release = "31fddf5"
	Format2 Release = "7a5fce0"

	LastRelease = Format2
	// ThisTree stands for the agent under test.
	ThisTree Release = ""
)

// Releases lists those whose state this tree must take over, oldest first.
func Releases() []Release { return []Release{Format1, Format2} }

// Built returns an error, which says what to run, if the release's binary is missing.
func (r Release) Built() error {
	_, err := os.Stat(r.Program())
	if err != nil {
		return fmt.Errorf(`run "make released RELEASES=%s" in a clone with the whole history: %w`, r, err)
	}
	return nil
}

// Program returns the path of the release's binary.
func (r Release) Program() string {
	workdir, _ := os.Getwd() // The launcher has entered it.
	return filepath.Join(moduleRoot(workdir), "bin", "released-"+string(r), "ovn-bgp-agent")
}
