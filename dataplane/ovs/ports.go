package ovs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"ovn-bgp-agent/dataplane/state"
)

// The agent's ports have this in their external_ids.
const markKey, markValue = "owner", "ovn-bgp-agent"

// inherited matches the veths of the Python agent, which marks nothing. Its
// vlan-N ports could as well be an operator's, and are only adopted while wanted.
var inherited = regexp.MustCompile(`^(veth-ovs-[0-9]+|ovs[0-9a-f]{8}-[0-9a-f]{2})$`)

func (p port) ours() bool {
	return p.marked || !p.exotic && !p.Internal && inherited.MatchString(string(p.Name))
}

// Step is one transaction on the switch's database.
type Step struct {
	state.Change
	// Device is the bridge or the port.
	Device state.Device
	// Refused is set when the write is needed but would harm what is not ours.
	Refused error
	args    []string
}

// Write returns once ovs-vswitchd has acted on the step.
func (s Step) Write(ctx context.Context) error {
	if s.Refused != nil {
		return s.Refused
	}
	_, err := vsctl(ctx, s.args...)
	return err
}

// PortPlan holds the writes that make a Layout equal to a state.OVS.
type PortPlan struct {
	// Create makes kernel devices: bridges and internal ports.
	Create []Step
	// Attach adds the ports whose devices the agent makes.
	Attach []Step
	Remove []Step
	// Bridges lists all that exist with a name that the agent could have used.
	Bridges []state.Device
}

// Plan does no I/O. Without prune it removes nothing.
func (l *Layout) Plan(want state.OVS, prune bool) PortPlan {
	plan := PortPlan{Bridges: l.usableBridges()}
	for _, name := range want.Create {
		if !l.bridges[name] {
			plan.Create = append(plan.Create, Step{
				Change: state.Change{Op: state.Add, Object: "bridge " + string(name)},
				Device: name, args: []string{"--may-exist", "add-br", string(name)},
			})
		}
	}
	surplus := maps.Clone(l.ports)
	for _, p := range want.Ports {
		delete(surplus, p.Name)
		switch step, needed := l.put(p); {
		case !needed:
		case p.Internal:
			plan.Create = append(plan.Create, step)
		default:
			plan.Attach = append(plan.Attach, step)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(surplus)) {
		if _, err := state.ParseDevice(string(name)); err == nil && prune && surplus[name].ours() {
			plan.Remove = append(plan.Remove, portStep(state.Remove, surplus[name].Port, removePort(name)))
		}
	}
	return plan
}

var errForeignPort = errors.New("the name is taken by a port that is not the agent's")

func (l *Layout) put(p state.Port) (_ Step, needed bool) {
	got, exists := l.ports[p.Name]
	same := got.Bridge == p.Bridge && got.Tag == p.Tag && got.Internal == p.Internal && !got.exotic
	switch {
	case !exists:
		return portStep(state.Add, p, addPort(p), setPort(p)), true
	case same && got.marked && (p.MTU == 0 || got.MTU == p.MTU):
		return Step{}, false
	case !same && !got.ours():
		step := portStep(state.Add, p)
		step.Refused = errForeignPort
		return step, true
	case got.Bridge == p.Bridge && got.Internal == p.Internal && !got.exotic:
		return portStep(state.Update, p, setPort(p)), true
	}
	return portStep(state.Update, p, removePort(p.Name), addPort(p), setPort(p)), true
}

func portStep(op state.Op, p state.Port, commands ...[]string) Step {
	return Step{Change: state.Change{Op: op, Object: p.String()}, Device: p.Name, args: slices.Concat(commands...)}
}

func addPort(p state.Port) []string {
	args := []string{"--", "add-port", string(p.Bridge), string(p.Name)}
	if p.Internal {
		args = append(args, "--", "set", "Interface", string(p.Name), "type=internal")
	}
	return args
}

func setPort(p state.Port) []string {
	tag := "tag=[]"
	if p.Tag != 0 {
		tag = fmt.Sprint("tag=", p.Tag)
	}
	args := []string{"--", "set", "Port", string(p.Name), tag, "external_ids:" + markKey + "=" + markValue}
	if p.MTU != 0 {
		args = append(args, "--", "set", "Interface", string(p.Name), fmt.Sprint("mtu_request=", p.MTU))
	}
	return args
}

func removePort(name state.Device) []string {
	return []string{"--", "--if-exists", "del-port", string(name)}
}
