// Package dataplane measures what forwarding a packet costs.
package dataplane

import "errors"

// Main runs the benchmark.
func Main([]string) error { return errors.New("this build has no dataplane benchmark") }
