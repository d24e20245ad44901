package config

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestPasswordIsNeverShown(t *testing.T) {
	const secret = "hunter2"
	for _, line := range []string{
		"password = " + secret + strings.Repeat("x", 80),
		"password = " + secret + "\n more",
		"password = x\n " + secret,
		"password " + secret,
		"password\t" + secret + ":x",
		"  password = " + secret,
		"\n  password = \"" + secret + "\"",
		"pasword = " + secret,
		"[ovn]\npassword " + secret + "=",
	} {
		_, warnings, err := loadText("[DEFAULT]\n" + gobgp + leaf + line)
		if said := fmt.Sprint(warnings, err); err == nil && warnings == nil || strings.Contains(said, secret) {
			t.Errorf("%q gives %s", line, said)
		}
	}

	cfg, _, err := loadText("[DEFAULT]\n" + gobgp + leaf + "password = $" + secret)
	if err != nil || cfg.BGP.Peers[0].Password != "$"+secret {
		t.Fatalf("the password was not read as written: %v", err)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%v %+v %#v", cfg, cfg, cfg)
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "password", cfg.BGP.Peers[0].Password)
	if err := json.NewEncoder(&out).Encode(cfg); err != nil || strings.Contains(out.String(), secret) {
		t.Errorf("%v: %s", err, &out)
	}
}
