package launch

import "ovn-bgp-agent/test/lab"

// Must ends a run in the lab on an error.
func Must(t lab.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
