// Oneboot runs a command whose lab tests all share one boot of the guest:
//
//	go run ./test/lab/oneboot go test -tags lab ./...
package main

import (
	"fmt"
	"os"

	"ovn-bgp-agent/test/lab"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: oneboot COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	os.Exit(lab.ShareGuest(os.Args[1:]))
}
