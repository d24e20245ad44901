package lab

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

var (
	//go:embed setup/packages.txt
	packageList string
	//go:embed setup/cache.sh
	cacheScript string
	//go:embed setup/neutron-schema.sh
	neutronSchemaScript string
)

func cacheDir() string {
	return cmp.Or(os.Getenv("LAB_CACHE"), "/var/cache/ovn-bgp-agent-lab")
}

// cached returns the path of an item of the cache, and builds it if it is
// missing. The arguments are its key, so a change to them builds a new one.
func cached(kind string, args ...string) (string, error) {
	key := sha256.Sum256([]byte(strings.Join(args, "\n")))
	path, err := filepath.Abs(filepath.Join(cacheDir(), fmt.Sprintf("%s-%x", kind, key[:6])))
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := runCacheScript(append([]string{kind, path}, args...)...); err != nil {
		return "", fmt.Errorf("build %s: %w", path, err)
	}
	return path, nil
}

func runCacheScript(args ...string) error {
	cmd := asRoot(nil, append([]string{"sh", "-c", cacheScript, "cache.sh"}, args...))
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	return cmd.Run()
}

// lacking lists the other suites that LAB_SUITE may name, each with the packages that it does not have.
var lacking = map[string][]string{"bookworm": {"promtool", "python3-ovn-bgp-agent"}, "sid": nil}

func rootFS() (string, error) {
	packages, suite := strings.Fields(packageList), os.Getenv("LAB_SUITE")
	if suite == "" || suite == "trixie" {
		return cached("root", strings.Join(packages, ","), neutronSchemaScript)
	}
	absent, known := lacking[suite]
	if !known {
		return "", fmt.Errorf("LAB_SUITE: %q is not bookworm, trixie or sid", suite)
	}
	packages = slices.DeleteFunc(packages, func(name string) bool { return slices.Contains(absent, name) })
	return cached("root", strings.Join(packages, ","), neutronSchemaScript, suite)
}

// nodePackages has, for each suite that LAB_NODE_SUITE may name, what holds a node's programs
// and ovn-northd, whose logical flows an older ovn-controller could not read.
var nodePackages = map[string]string{
	"bullseye": "openvswitch-switch", // It has no OVN.
	"bookworm": "openvswitch-switch,ovn-host,ovn-central",
	"trixie":   "openvswitch-switch,ovn-host,ovn-central",
}

// layeredRootFS returns the lower directories of an overlay.
func layeredRootFS(packages []string) (string, error) {
	var layers [][]string
	if len(packages) > 0 {
		layers = append(layers, []string{"trixie", strings.Join(packages, ",")})
	}
	if suite := os.Getenv("LAB_NODE_SUITE"); nodePackages[suite] != "" {
		layers = append(layers, []string{suite, nodePackages[suite], "ovs-vswitchd", "ovs-ofctl", "ovs-appctl", "ovs-vsctl", "ovn-controller", "ovn-northd"})
	} else if suite != "" {
		return "", fmt.Errorf("LAB_NODE_SUITE: %q is not bullseye, bookworm or trixie", suite)
	}
	dirs, err := rootFS()
	for i := 0; err == nil && i < len(layers); i++ {
		var dir string
		dir, err = cached("layer", layers[i]...)
		dirs += ":" + dir
	}
	return dirs, err
}

// arm64RootFS has what tests need, except for Neutron and the Python agent.
func arm64RootFS() (string, error) {
	return cached("foreign", "arm64", "base-files,busybox-static,coreutils,dash,ethtool,frr,grep,iproute2,iptables,iputils-ping,kmod,"+
		"libpam-modules,linux-image-arm64,mount,nftables,openvswitch-switch,ovn-central,ovn-host,procps,sed,util-linux")
}

// asRoot prepares a command with extra environment variables, through sudo
// if we are not root.
func asRoot(env, argv []string) *exec.Cmd {
	var prefix []string
	if os.Geteuid() != 0 {
		prefix = append([]string{"sudo", "env", "PATH=" + os.Getenv("PATH")}, passedEnv()...)
	} else {
		prefix = []string{"env"}
	}
	argv = append(append(prefix, env...), argv...)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// passedEnv is the part of the environment that crosses sudo and enters the guest.
func passedEnv() []string {
	var env []string
	for _, v := range os.Environ() {
		name, _, _ := strings.Cut(v, "=")
		if strings.HasPrefix(name, "LAB_") || strings.HasPrefix(name, "RAPID_") || strings.HasSuffix(name, "_proxy") {
			env = append(env, v)
		}
	}
	return env
}
