// Fillcache builds what the lab would otherwise build during its first test.
package main

import (
	"os"

	"ovn-bgp-agent/test/lab"
)

func main() { os.Exit(lab.FillCache()) }
