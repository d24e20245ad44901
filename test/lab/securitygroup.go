package lab

import "fmt"

// A SecurityGroup lets its VMs send anything, and receive only replies and what its
// rules admit. It is a port group with the ACLs that Neutron writes.
type SecurityGroup struct {
	Name  string
	cloud *Cloud
}

// SecurityGroup takes rules as matches of OVN, such as "tcp.dst == 22".
func (c *Cloud) SecurityGroup(name string, rules []string, vms ...*VM) *SecurityGroup {
	c.t.Helper()
	g := &SecurityGroup{Name: name, cloud: c}
	group := []string{"pg-add", name}
	for _, vm := range vms {
		group = append(group, vm.Name)
	}
	var cmds commands
	cmds.add(group...)
	cmds.add("acl-add", name, "from-lport", "1001", "inport == @"+name+" && ip", "drop")
	cmds.add("acl-add", name, "to-lport", "1001", g.inbound("ip"), "drop")
	cmds.add("acl-add", name, "from-lport", "1002", "inport == @"+name+" && ip", "allow-related")
	for _, rule := range rules {
		cmds.add("acl-add", name, "to-lport", "1002", g.inbound(rule), "allow-related")
	}
	g.apply(cmds...)
	return g
}

func (g *SecurityGroup) inbound(rule string) string {
	return fmt.Sprintf("outport == @%s && (%s)", g.Name, rule)
}

func (g *SecurityGroup) apply(args ...string) {
	g.cloud.t.Helper()
	g.cloud.NBCtl(append([]string{"--wait=hv"}, args...)...)
}

// Allow adds a rule. The options are those of acl-add, such as --log.
func (g *SecurityGroup) Allow(rule string, options ...string) {
	g.cloud.t.Helper()
	g.apply(append(options, "acl-add", g.Name, "to-lport", "1002", g.inbound(rule), "allow-related")...)
}

// Revoke removes a rule, and returns once the nodes' OpenFlow tables are without it.
func (g *SecurityGroup) Revoke(rule string) {
	g.cloud.t.Helper()
	g.apply("acl-del", g.Name, "to-lport", "1002", g.inbound(rule))
}

// Delete leaves the VMs without a group.
func (g *SecurityGroup) Delete() {
	g.cloud.t.Helper()
	g.apply("pg-del", g.Name)
}
