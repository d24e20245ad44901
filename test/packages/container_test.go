//go:build lab && full

package packages

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ovn-bgp-agent/test/lab"
)

const image = "localhost/ovn-bgp-agent"

// containerSite is a node with FRR, a VM, and podman with the image loaded.
type containerSite struct {
	*lab.Lab
	*lab.Cloud
	t      *testing.T
	node   *lab.Node
	public *lab.Network
	vm     *lab.VM
}

func newContainerSite(t *testing.T) *containerSite {
	s := &containerSite{Lab: lab.New(t), t: t}
	s.Cloud = s.Lab.Cloud(lab.CloudSpec{Nodes: []lab.NodeSpec{{FRR: true}}})
	s.node, s.public = s.Nodes[0], s.ProviderNetwork(lab.PublicNetwork)
	s.vm = s.public.VM("vm", s.node)
	s.node.RouteAroundStandIns()
	// Adding a device's first qdisc stops its queues for an instant.
	s.node.Sh("tc qdisc add dev br-ex clsact; tc qdisc add dev %s clsact", lab.Uplink)
	// Podman wants to see control groups, even if it is to make none.
	s.node.Sh("mount -t cgroup2 -o ro lab /sys/fs/cgroup; mount -t tmpfs lab /dev/shm")
	s.node.Run(s.podman("load", "--input", built(t, dist, "*.tar"))...)
	return s
}

func (s *containerSite) podman(args ...string) []string {
	return append([]string{
		"podman", "--root", filepath.Join(s.Dir(), "images"), "--runroot", "/run/containers", "--tmpdir", "/run/libpod",
		"--runtime", "crun", "--cgroup-manager", "cgroupfs", "--events-backend", "none",
	}, args...)
}

// run starts a container on the node's network. The lab's databases are sockets, so it gets those too.
func (s *containerSite) run(args ...string) *lab.Process {
	return s.node.Start(s.podman(slices.Concat([]string{
		"run", "--rm", "--name", "agent", "--pull", "never", "--network", "host", "--cgroups", "disabled", "--log-driver", "none",
		"--ulimit", "nofile=4096", "--ulimit", "nproc=4096",
		"--volume", socket(s.NB), "--volume", socket(s.SB),
	}, args)...)...)
}

func socket(db *lab.Database) string { return mount(strings.TrimPrefix(db.Remote(), "unix:")) }

func mount(path string) string { return path + ":" + path }

// replace requires that nothing is lost while one container gives way to another, and that
// the new one is in charge afterwards.
func (s *containerSite) replace(stop, start func()) {
	s.t.Helper()
	s.reach(s.vm.IPv4)
	routes, stream := s.Leaf.Watch(), s.Client.Stream(s.vm.IPv4)
	stop()
	start()
	s.reach(s.public.VM("later", s.node).Addrs()...)
	stream.ExpectNoLoss()
	routes.ExpectNone()
	s.vm.Unplug()
	s.Leaf.WaitWithdrawn(s.vm.IPv4)
}

func (s *containerSite) reach(addrs ...netip.Addr) {
	s.t.Helper()
	for _, addr := range addrs {
		s.Leaf.WaitRoute(addr, s.node)
	}
	s.Client.WaitPing(addrs...)
}

// inside runs a command in the container.
func (s *containerSite) inside(argv ...string) string {
	s.t.Helper()
	return s.node.Run(s.podman(append([]string{"exec", "agent"}, argv...)...)...)
}

// asKubelet turns the manifest into podman's arguments, and writes its ConfigMap to the node.
func (s *containerSite) asKubelet(m manifest) []string {
	pod := m.DaemonSet.Spec.Template.Spec
	container := pod.Containers[0]
	if !pod.HostNetwork {
		s.t.Fatal("the pod is not on the host's network")
	}
	sources := map[string]string{}
	for _, v := range pod.Volumes {
		if v.HostPath != nil {
			sources[v.Name] = v.HostPath.Path
		} else if v.ConfigMap.Name == m.Config.Metadata.Name {
			sources[v.Name] = "/run/configmap"
		}
	}
	for name, text := range m.Config.Data {
		s.node.WriteFile("/run/configmap/"+name, strings.Replace(text, "tcp:192.0.2.10:6641", s.NB.Remote(), 1))
	}
	args := []string{fmt.Sprint("--privileged=", container.SecurityContext.Privileged)}
	for _, v := range container.VolumeMounts {
		args = append(args, "--volume", sources[v.Name]+":"+v.MountPath+map[bool]string{true: ":ro"}[v.ReadOnly])
	}
	return slices.Concat(args, []string{image}, container.Args)
}

func (s *containerSite) waitProbe(p probe) {
	s.t.Helper()
	url := fmt.Sprintf("http://%s:%d%s", p.HTTPGet.Host, p.HTTPGet.Port, p.HTTPGet.Path)
	s.Eventually(url, func() error {
		_, err := s.node.Try("busybox", "wget", "-qO-", url)
		return err
	})
}

func TestDaemonSetsContainerIsReplacedUnderTraffic(t *testing.T) {
	m := readManifest(t)
	s := newContainerSite(t)
	spec := m.DaemonSet.Spec.Template.Spec.Containers[0]
	var container *lab.Process
	start := func() {
		container = s.run(s.asKubelet(m)...)
		s.waitProbe(spec.LivenessProbe)
		s.waitProbe(spec.ReadinessProbe)
	}
	start()
	s.replace(func() {
		if status := container.Stop(); status != 0 {
			t.Errorf("the container ended with status %d", status)
		}
	}, start)

	s.inside("ovn-bgp-agent", "check", "--config-dir", "/etc/ovn-bgp-agent")
	if got := s.inside("ovn-bgp-agent", "version"); !strings.Contains(got, version) {
		t.Errorf("the version is %q, want %s", got, version)
	}
	// The node-local OVN and the bug report need these.
	s.inside("sh", "-ec", "ovs-appctl --version; ip rule; tc qdisc")
}

// A stand-in for a deployer's image has a command that would announce nothing. Kolla's
// and EDPM's copy the configuration into place before they run it.
const standIn = `FROM ` + image + `
ARG COMMAND
RUN rm /usr/bin/ovn-bgp-agent && install -D /usr/bin/false $COMMAND
ENV PATH=/var/lib/kolla/venv/bin:/var/lib/openstack/bin:/usr/sbin:/usr/bin
ENTRYPOINT []
`

const copyConfiguration = "cp -r /var/lib/kolla/config_files/src /etc/ovn-bgp-agent; exec "

// The Python agent runs on the node itself. What follows it is docs/deployers.md.
func TestDeployersContainersTakeOverFromThePythonAgent(t *testing.T) {
	const kollaConfig = "/etc/ovn-bgp-agent:/var/lib/kolla/config_files/src:ro"
	for name, d := range map[string]struct {
		driver, config string
		// command is where the deployer's image has the agent. If empty, our own image serves.
		command       string
		volumes, args []string
	}{
		"EDPM": {
			driver: lab.DriverNB, command: "/usr/bin/ovn-bgp-agent",
			config:  "ovsdb_connection = tcp:127.0.0.1:6640\n",
			volumes: []string{kollaConfig, mount("/etc/iproute2"), mount("/run/frr"), mount("/run/openvswitch")},
			args:    []string{"sh", "-ec", copyConfiguration + "/usr/bin/ovn-bgp-agent --config-dir /etc/ovn-bgp-agent"},
		},
		"Kolla": {
			driver: lab.DriverNB, command: "/var/lib/kolla/venv/bin/ovn-bgp-agent",
			config: "ovsdb_connection = \"unix:/var/run/openvswitch/db.sock\"\nclear_vrf_routes_on_startup = True\n" +
				"log_file = \"/var/log/kolla/ovn-bgp-agent.log\"\nwatch_log_file = True\n",
			volumes: []string{kollaConfig, mount("/etc/iproute2/rt_tables"), "/var/run/frr:/run/frr", "/run/openvswitch:/var/run/openvswitch", mount("/var/log/kolla")},
			args:    []string{"sh", "-ec", copyConfiguration + "ovn-bgp-agent --config-dir /etc/ovn-bgp-agent/"},
		},
		"OpenStack-Helm": {
			driver: lab.DriverSB, config: "[agent]\nroot_helper = env\n",
			volumes: []string{mount(lab.AgentConfig) + ":ro", mount("/run/openvswitch"), mount("/run/ovn"), mount("/run/frr")},
			args:    []string{"ovn-bgp-agent", "--config-file", lab.AgentConfig},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newContainerSite(t)
			run := []string{"--privileged", "--user", "0", "--entrypoint", ""}
			for _, v := range d.volumes {
				run = append(run, "--volume", v)
			}
			if d.command == "" {
				run = append(run, image)
			} else {
				run = append(run, s.buildOverStandIn(d.command))
			}
			s.node.Sh("mkdir /var/log/kolla")
			python := s.node.StartOriginal(lab.AgentSpec{Driver: d.driver, ForkHelpers: true})
			s.replace(python.Kill, func() {
				s.node.WriteAgentConfig(lab.AgentSpec{Driver: d.driver, Config: d.config})
				s.run(append(run, d.args...)...)
			})
			if rules := s.node.Sh("ip -N rule | grep -o 'lookup [0-9]*' | sort -u | grep -vc '25[345]'"); rules != "1" {
				t.Errorf("the rules name %s tables, want only the Python agent's:\n%s", rules, s.node.Run("ip", "-N", "rule"))
			}
		})
	}
}

// buildOverStandIn returns the name of the new image.
func (s *containerSite) buildOverStandIn(command string) string {
	s.node.WriteFile("/run/stand-in/Containerfile", standIn)
	build := s.podman("build", "--isolation", "chroot", "--network", "host", "--pull=never", "--ulimit", "nofile=4096", "--ulimit", "nproc=4096",
		"--build-arg", "COMMAND="+command)
	s.node.Run(slices.Concat(build, []string{"--tag", "theirs", "/run/stand-in"})...)
	s.node.Run(slices.Concat(build, []string{
		"--tag", "mixed", "--build-arg", "DEPLOYER_IMAGE=localhost/theirs", "--file", top + "/deploy/Containerfile.deployer", "/run/stand-in",
	})...)
	return "localhost/mixed"
}
