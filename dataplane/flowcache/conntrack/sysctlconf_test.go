package conntrack

import (
	"testing"
	"testing/fstest"
)

func TestConfiguredValue(t *testing.T) {
	const name, unset = string(beLiberal), -1
	tests := map[string]struct {
		files map[string]string
		want  int
	}{
		"no files":                {nil, unset},
		"another sysctl":          {map[string]string{"etc/sysctl.conf": "net.ipv4.ip_forward = 1"}, unset},
		"comments":                {map[string]string{"etc/sysctl.conf": "# " + name + " = 1\n ;" + name + "=1\n#* = 1"}, unset},
		"no number":               {map[string]string{"etc/sysctl.conf": name + " = yes\n" + name + " =\n" + name}, unset},
		"not a conf file":         {map[string]string{"etc/sysctl.d/a.conf.bak": name + "=1"}, unset},
		"spaces":                  {map[string]string{"run/sysctl.d/a.conf": "\t" + name + " =  1 \r\n"}, 1},
		"a trailing remark":       {map[string]string{"etc/sysctl.conf": name + " = 1 # For NAT."}, 1},
		"minus and slashes":       {map[string]string{"lib/sysctl.d/a.conf": "-net/netfilter/nf_conntrack_tcp_be_liberal=1"}, 1},
		"a wildcard":              {map[string]string{"etc/sysctl.conf": "net.netfilter.*_liberal = 1"}, 1},
		"a name beats a wildcard": {map[string]string{"etc/sysctl.conf": name + " = 1\nnet.netfilter.* = 0"}, 1},
		"the last line":           {map[string]string{"etc/sysctl.conf": name + " = 0\n" + name + " = 1"}, 1},
		"the last name, in any directory": {map[string]string{
			"etc/sysctl.d/10.conf": name + "=0", "usr/lib/sysctl.d/20.conf": name + "=1",
		}, 1},
		"a hidden file":       {map[string]string{"etc/sysctl.d/a.conf": "", "usr/lib/sysctl.d/a.conf": name + "=1"}, unset},
		"sysctl.conf is last": {map[string]string{"etc/sysctl.d/z.conf": name + "=0", "etc/sysctl.conf": name + "=1"}, 1},
	}
	for what, test := range tests {
		root := fstest.MapFS{}
		for path, text := range test.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		config, err := readSysctlConfig(root)
		if got := config.valueOr(beLiberal, unset); err != nil || got != test.want {
			t.Errorf("%s: got %d with the error %v, want %d", what, got, err, test.want)
		}
	}
}

// Whatever else a file says, a last line that names the sysctl decides.
func FuzzSysctlConfig(f *testing.F) {
	f.Add("net.* = 3\n-a/b=0x10\n[ = 1\n; c")
	f.Fuzz(func(t *testing.T, text string) {
		if got := parseSysctlConfig(text).valueOr(beLiberal, 0); got < 0 {
			t.Errorf("got the negative value %d", got)
		}
		if got := parseSysctlConfig(text+"\n"+string(beLiberal)+"=7").valueOr(beLiberal, 0); got != 7 {
			t.Errorf("got %d, want the last line's 7", got)
		}
	})
}
