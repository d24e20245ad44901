package bugreport

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"ovn-bgp-agent/dataplane/command"
	"ovn-bgp-agent/dataplane/vty"
	"ovn-bgp-agent/pkg/printable"
)

// timeout limits each program, and the reading of the switch's database.
const timeout = 20 * time.Second

// transcript is the text of one file: a series of commands, each followed by its output.
type transcript struct {
	strings.Builder
}

// run adds a program and its output.
func (t *transcript) run(ctx context.Context, program string, args ...string) {
	output, err := command.Run(ctx, timeout, "", program, args...)
	t.add(program+" "+strings.Join(args, " "), output, err)
}

// askFRR adds a query to a daemon of FRR, and its answer.
func (t *transcript) askFRR(ctx context.Context, daemon vty.Daemon, query string) {
	output, err := vty.Ask(ctx, daemon, query)
	t.add(fmt.Sprintf("%s: %s", daemon, query), output, err)
}

// add appends a title, and under it the output or else the error. It removes secrets, and
// escapes what a terminal would interpret.
func (t *transcript) add(title, output string, err error) {
	if err != nil {
		output = "failed: " + err.Error()
	}
	for line := range strings.Lines("$ " + title + "\n" + output) {
		line = strings.TrimSuffix(line, "\n")
		line = strings.ReplaceAll(line, "\t", "  ")
		line = hideSecrets(line)
		fmt.Fprintln(t, printable.Escape(line))
	}
	fmt.Fprintln(t)
}

// secretKeywords are the words after which FRR and Open vSwitch print a secret.
const secretKeywords = "password|passwd|secret|key-string|authentication-key|authentication string|" +
	"message-digest-key|psk"

var secret = regexp.MustCompile(`(?i)(` + secretKeywords + `)([ =]).*`)

// hideSecrets drops the whole rest of the line after such a word, since a secret may hold any character.
func hideSecrets(line string) string { return secret.ReplaceAllString(line, "$1$2***") }
