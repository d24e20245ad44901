package lab

import (
	"bufio"
	_ "embed"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"text/template"
	"time"
)

// The AS numbers of every node and of the leaf.
const (
	NodeAS = 64999
	LeafAS = 65000
)

var (
	//go:embed setup/node-frr.conf
	nodeFRRConfig string
	//go:embed setup/leaf-frr.conf
	leafFRRConfig string
)

func render(config string, data any) string {
	funcs := template.FuncMap{"nodeAS": func() int { return NodeAS }, "leafAS": func() int { return LeafAS }}
	var out strings.Builder
	if err := template.Must(template.New("").Funcs(funcs).Parse(config)).Execute(&out, data); err != nil {
		panic(err)
	}
	return out.String()
}

// FRR is the routing suite of one host.
type FRR struct {
	Zebra, BGPd *Process
	Mgmtd       *Process // Nil before FRR 9.
	BFDd        *Process // Nil until [FRR.StartBFD].

	host *Host
	// daemons lists the daemons in the order in which they must start. A daemon that
	// starts too early waits for a timer before it tries to reach the previous one again.
	daemons []*Process
}

// StartFRR starts FRR on the host with the given frr.conf.
func (h *Host) StartFRR(config string) *FRR {
	h.t.Helper()
	h.WriteFile("/etc/frr/frr.conf", config)
	h.WriteFile("/etc/frr/vtysh.conf", "service integrated-vtysh-config\n")
	// The daemons write here after they have stopped being root.
	for _, dir := range []string{"/run/frr", "/var/lib/frr", "/var/tmp"} {
		h.mkdir(dir)
		h.must(os.Chmod(h.Path(dir), 0o777))
	}
	f := &FRR{host: h}
	zebraFlags := []string{"--retain"}
	if os.Getenv("LAB_SUITE") == "bookworm" { // Its zebra would change an IPv6 route by deleting and adding it.
		zebraFlags = append(zebraFlags, "--v6-rr-semantics")
	}
	if _, err := exec.LookPath("mgmtd"); err == nil {
		f.Mgmtd = f.daemon("mgmtd")
		f.Mgmtd.quiet = true
		f.daemons = append(f.daemons, f.Mgmtd)
	}
	f.Zebra = f.daemon("zebra", zebraFlags...)
	f.Zebra.quiet = true
	f.BGPd = f.daemon("bgpd")
	f.daemons = append(f.daemons, f.Zebra, f.BGPd)
	f.Start()
	return f
}

func (f *FRR) daemon(name string, args ...string) *Process {
	return f.host.newDaemon("/run/frr/"+name+".vty", append([]string{name, "--log=stdout", "--limit-fds=1024", "--vty_port=0"}, args...))
}

// StartBFD starts bfdd, which [FRR.Start] and [FRR.Stop] leave alone.
func (f *FRR) StartBFD() {
	f.host.t.Helper()
	f.BFDd = f.daemon("bfdd")
	f.BFDd.Start()
}

// Start starts the daemons that are not running, and loads frr.conf. As after
// any restart of FRR, what was configured but not saved is gone from them.
func (f *FRR) Start() {
	f.host.t.Helper()
	for _, p := range f.daemons {
		if !p.Running() {
			p.Start()
		}
	}
	f.host.Run("vtysh", "--boot")
}

// Stop stops the daemons.
func (f *FRR) Stop() {
	f.host.t.Helper()
	for _, p := range slices.Backward(f.daemons) {
		p.Stop()
	}
}

// Vtysh runs commands in one session of vtysh.
func (f *FRR) Vtysh(commands ...string) string {
	f.host.t.Helper()
	argv := []string{"vtysh"}
	for _, c := range commands {
		argv = append(argv, "-c", c)
	}
	return f.host.Run(argv...)
}

// Tell is [FRR.Vtysh] for the commands of one daemon, such as "bgpd". It starts no process.
func (f *FRR) Tell(daemon string, commands ...string) string {
	f.host.t.Helper()
	reply, err := f.ask(daemon, commands)
	f.host.must(err)
	return string(reply)
}

func (f *FRR) askBGPd(commands ...string) ([]byte, error) { return f.ask("bgpd", commands) }

// ask runs commands over a daemon's own socket, since vtysh takes too long to start for
// polling. It returns the last reply. A reply ends with three zero bytes and a status.
func (f *FRR) ask(daemon string, commands []string) ([]byte, error) {
	conn, err := net.Dial("unix", f.host.Path("/run/frr/"+daemon+".vty"))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(patience())); err != nil {
		return nil, err
	}
	r := bufio.NewReader(conn)
	var reply []byte
	for _, line := range append([]string{"enable"}, commands...) {
		if _, err := conn.Write([]byte(line + "\x00")); err != nil {
			return nil, err
		}
		if reply, err = r.ReadBytes(0); err != nil {
			return nil, err
		}
		reply = reply[:len(reply)-1]
		var rest [3]byte
		if _, err := io.ReadFull(r, rest[:]); err != nil {
			return nil, err
		}
		if rest[2] != 0 {
			return nil, fmt.Errorf("%s: %s: %s", daemon, line, reply)
		}
	}
	return reply, nil
}

// Reload runs frr-reload.py as "systemctl reload frr" does, which makes the running
// configuration that of frr.conf. It returns the script's log, and fails if the script does.
func (f *FRR) Reload() (string, error) {
	return f.host.Try("sh", "-c",
		"/usr/lib/frr/frr-reload.py --reload --stdout --bindir /usr/bin --confdir /etc/frr --rundir /run/frr /etc/frr/frr.conf 2>&1")
}

// AddToFile appends lines to frr.conf. They take effect with [FRR.Reload] or [FRR.Start].
func (f *FRR) AddToFile(format string, args ...any) {
	f.host.t.Helper()
	const file = "/etc/frr/frr.conf"
	f.host.WriteFile(file, f.host.ReadFile(file)+fmt.Sprintf(format, args...)+"\n")
}

// RestartGracefully kills the daemons and starts them again. As under watchfrr, some time
// passes before frr.conf is loaded. Peers keep the routes if the file asks for graceful restart.
func (f *FRR) RestartGracefully(daemons ...*Process) {
	f.host.t.Helper()
	for _, p := range slices.Backward(daemons) {
		p.Kill()
	}
	for _, p := range daemons {
		p.Start()
	}
	time.Sleep(4 * time.Second)
	f.Start()
}

// Daemons returns the daemons that [FRR.Start] starts, in that order.
func (f *FRR) Daemons() []*Process { return f.daemons }

// GracefulRestart is the part of frr.conf with which a node's peers keep its routes while bgpd restarts.
var GracefulRestart = fmt.Sprintf("router bgp %d\n bgp graceful-restart\n bgp graceful-restart preserve-fw-state\nexit", NodeAS)
