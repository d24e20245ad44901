package bugreport

import "testing"

func TestHideSecrets(t *testing.T) {
	for line, want := range map[string]string{
		" neighbor uplink password a b":                " neighbor uplink password ***",
		"enable password 8 x":                          "enable password ***",
		"  key-string x":                               "  key-string ***",
		" ip ospf message-digest-key 1 md5 x":          " ip ospf message-digest-key ***",
		`options: {key=flow, psk="a, b", remote_ip=c}`: "options: {key=flow, psk=***",
		" neighbor uplink remote-as 65000":             " neighbor uplink remote-as 65000",
	} {
		if got := hideSecrets(line); got != want {
			t.Errorf("%q becomes %q, want %q", line, got, want)
		}
	}
}
