//go:build lab && full

package main

import "testing"

func TestDemoUnderNeutron(t *testing.T) {
	expectDemo(t, "--neutron", "",
		`(?s)100 received.*fast path, inbound +\d+ +1\d\d.*100 received.*fast path, inbound +1\d\d +2\d\d`,
		`floating-ip [0-9a-f-]{36}`,
		`fast-path +yes`)
}
