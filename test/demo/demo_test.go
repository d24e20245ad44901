//go:build lab

package main

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestDemo(t *testing.T) {
	expectDemo(t, "--shell", "on client ping -c1 192.0.2.10\non vm hostname\n",
		`192\.0\.2\.10 .*via 198\.18\.1\.2`,
		`fast path, inbound +\d+ +\d{3}`,
		`0 lost, 0 routes withdrawn`,
		`1 packets transmitted, 1 received`,
		`(?m)^vm$`)
}

func expectDemo(t *testing.T, flag, input string, patterns ...string) {
	t.Helper()
	demo := exec.CommandContext(t.Context(), "go", "run", ".", flag)
	demo.Stdin = strings.NewReader(input)
	out, err := demo.CombinedOutput()
	if err != nil {
		t.Fatalf("the demo failed: %v\n%s", err, out)
	}
	for _, want := range patterns {
		if !regexp.MustCompile(want).Match(out) {
			t.Errorf("nothing in the output matches %q:\n%s", want, out)
		}
	}
}
