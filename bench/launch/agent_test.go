package launch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAgent(t *testing.T) {
	install := func(mode os.FileMode) string {
		path := filepath.Join(t.TempDir(), agentName)
		if err := os.WriteFile(path, nil, mode); err != nil {
			t.Fatal(err)
		}
		return path
	}
	chosen, named, installed, plain := install(0o755), install(0o755), install(0o755), install(0o644)
	for name, c := range map[string]struct{ flag, env, path, want, wantErr string }{
		"the flag first":    {flag: chosen, env: named, path: filepath.Dir(installed), want: chosen},
		"then the variable": {env: named, path: filepath.Dir(installed), want: named},
		"then the PATH":     {path: filepath.Dir(installed), want: installed},
		"none":              {wantErr: "--agent"},
		"a missing file":    {flag: chosen + "x", path: filepath.Dir(installed), wantErr: chosen + "x"},
		"not a program":     {flag: plain, wantErr: "permission denied"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("LAB_AGENT", c.env)
			t.Setenv("PATH", c.path)
			got, err := FindAgent(c.flag)
			if got != c.want || (err != nil) != (c.wantErr != "") || err != nil && !strings.Contains(err.Error(), c.wantErr) {
				t.Errorf("FindAgent = %q, %v; want %q and an error with %q", got, err, c.want, c.wantErr)
			}
		})
	}
}
