package vty

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"
)

func TestWhatBecomesOfAReply(t *testing.T) {
	for _, tc := range []struct {
		name, command, reply string
		want, wantErr        string
		is                   func(error) bool
	}{
		{name: "success", command: "show", reply: "a\nb\n\x00\x00\x00\x00", want: "a\nb\n"},
		{name: "a warning", command: "x", reply: "% Already\n there\x00\x00\x00\x01", wantErr: `bgpd refuses "x": % Already there`, is: Warning},
		{name: "no such command", command: "x", reply: "\x00\x00\x00\x02", wantErr: "refuses", is: Unknown},
		{name: "half a command", command: "x", reply: "\x00\x00\x00\x04", wantErr: "refuses", is: Incomplete},
		{name: "a daemon that dies", command: "x", reply: "half\x00", wantErr: `bgpd did not answer "x"`},
		{name: "a runaway daemon", command: "x", reply: strings.Repeat("y", maxReply+1), wantErr: "longer than 64 MiB"},
		{name: "two lines", command: "x\nhostname y", wantErr: "more than one command"},
		{name: "two commands", command: "x\x00hostname y", wantErr: "more than one command"},
	} {
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			if got, _ := bufio.NewReader(theirs).ReadString(0); got == tc.command+"\x00" {
				_, _ = io.WriteString(theirs, tc.reply) // The session may have had enough.
			}
		}()
		got, err := (&Session{daemon: BGPd, conn: ours}).Run(tc.command)
		ours.Close()
		if got != tc.want || (err == nil) != (tc.wantErr == "") || err != nil && !strings.Contains(err.Error(), tc.wantErr) || tc.is != nil && !tc.is(err) {
			t.Errorf("%s: got %q and %v, want %q and %q", tc.name, got, err, tc.want, tc.wantErr)
		}
	}
}
