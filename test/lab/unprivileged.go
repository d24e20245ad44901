package lab

import "strings"

const installedAgent = "/usr/local/bin/ovn-bgp-agent"

// SudoersLine is what a deployer grants an agent without privileges.
const SudoersLine = "nobody ALL = (root) NOPASSWD: " + installedAgent + " helper"

// AsNobody is an [AgentSpec.Under] that takes all privileges away.
func AsNobody() []string {
	return []string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"}
}

// AdmitNobody gives that user the sockets that a deployer gives the agent's, and
// a sudo that works but allows nothing yet.
func (n *Node) AdmitNobody(db *Database) {
	n.t.Helper()
	// Mounts are the node's own, where the files of /etc are not.
	n.Sh(`install -d -o nobody /run/ovn-bgp-agent; chmod a+rw %s %s
		mount -t tmpfs -o mode=755 lab /etc/sudoers.d
		cp /etc/hosts /run/hosts; echo 127.0.0.1 %s >>/run/hosts; mount --bind /run/hosts /etc/hosts`,
		ovsSocket, strings.TrimPrefix(db.Remote(), "unix:"), n.Name)
}

// AllowHelper follows [Node.AdmitNobody], and adds [SudoersLine].
// It adds the same line for the binary of each release.
func (n *Node) AllowHelper() {
	n.t.Helper()
	lines := []string{SudoersLine}
	for _, release := range Releases() {
		lines = append(lines, strings.Replace(SudoersLine, installedAgent, release.Program(), 1))
	}
	n.Sh(`echo '%s' >/etc/sudoers.d/agent`, strings.Join(lines, "\n"))
}
