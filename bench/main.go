// Bench measures the agent in a lab of its own namespaces. It needs no
// checkout, and leaves the machine's network alone.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"ovn-bgp-agent/bench/cache"
	"ovn-bgp-agent/bench/controlplane"
	"ovn-bgp-agent/bench/dataplane"
	"ovn-bgp-agent/bench/moves"
	"ovn-bgp-agent/bench/recovery"
	"ovn-bgp-agent/bench/wholepath"
)

// A benchmark parses its own arguments, and enters the lab by itself.
type benchmark struct {
	name, summary string
	main          func(args []string) error
}

// benchmarks lists the subcommands. The first one is the default.
var benchmarks = []benchmark{
	{"dataplane", "the cost of forwarding a packet, classic against eBPF", dataplane.Main},
	{"wholepath", "instructions for a frame on each path through a compute or gateway node", wholepath.Main},
	{"cache", "the time of a hit in the flow cache, and the cost of its guard", cache.Main},
	{"moves", "packets lost when a VM, a virtual IP or a gateway moves, under a real Neutron", moves.Main},
	{"recovery", "the time to recover from events on an uplink or a leaf, beside FRR", recovery.Main},
	{"controlplane", "time and memory in a large cloud, beside the Python agent", controlplane.Main},
}

func main() {
	name := benchmarks[0].name
	args := os.Args[1:]
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		name = args[0]
		args = args[1:]
	}
	if name == "help" {
		usage(os.Stdout)
		return
	}
	for _, b := range benchmarks {
		if b.name != name {
			continue
		}
		err := b.main(args)
		if err != nil && !errors.Is(err, pflag.ErrHelp) {
			fmt.Fprintln(os.Stderr, "bench:", err)
			os.Exit(1)
		}
		return
	}
	fmt.Fprintf(os.Stderr, "bench: there is no benchmark %q\n\n", name)
	usage(os.Stderr)
	os.Exit(2)
}

func usage(w io.Writer) {
	program := filepath.Base(os.Args[0]) // The packages give it a longer name.
	fmt.Fprintf(w, "Usage: %s [BENCHMARK] [FLAGS]\n\n", program)
	for _, b := range benchmarks {
		fmt.Fprintf(w, "  %-14s%s\n", b.name, b.summary)
	}
	fmt.Fprintf(w, "\nThe default is %s. \"%s BENCHMARK --help\" lists the flags.\n", benchmarks[0].name, program)
}
