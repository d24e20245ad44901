// Onarm64 runs a test binary in the lab's arm64 guest. It is for the -exec flag of go test.
package main

import (
	"os"

	"ovn-bgp-agent/test/lab"
)

func main() { os.Exit(lab.RunOnARM64(os.Args[1:])) }
