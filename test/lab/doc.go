// Package lab builds small clouds out of real OVS, OVN and FRR, for tests,
// benchmarks and the demo.
//
// A program that uses it runs twice. The first run prepares a Debian 13 root
// file system and starts the program again inside it, either in fresh
// namespaces or in a QEMU guest; see [Main] and [Run]. Nothing touches the
// machine's own network, and nothing outlives the run.
//
// Inside, each test makes its own [Lab] with [New], and in it bare hosts,
// databases or a whole cloud. Methods fail the test instead of returning
// errors, except those named Try.
//
// The environment can set:
//
//	LAB_KERNEL  6.12 or 6.1 runs everything in the guest, host runs nothing there
//	LAB_AGENT   an agent binary to use instead of building one
//	LAB_CACHE   the cache, by default /var/cache/ovn-bgp-agent-lab
//	LAB_MIRROR  the Debian mirror from which the cache is filled
package lab
