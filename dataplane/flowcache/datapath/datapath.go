// Package datapath keeps a copy of the flows in Open vSwitch's kernel datapath. From them it
// tells for which taps OVS does more to packets than rewrite and forward them, since the flow
// cache would skip the rest. Whatever OVN, an operator or OVS itself asks for ends up in those
// flows, so no database is needed.
package datapath

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// The commands and attributes of the datapath's netlink messages, from linux/openvswitch.h.
const (
	cmdDel = 2 // OVS_FLOW_CMD_DEL
	cmdGet = 3 // OVS_FLOW_CMD_GET and OVS_VPORT_CMD_GET

	vportNumber  = 1 // OVS_VPORT_ATTR_PORT_NO
	vportIfindex = 8 // OVS_VPORT_ATTR_IFINDEX

	flowKey     = 1 // OVS_FLOW_ATTR_KEY
	flowActions = 2 // OVS_FLOW_ATTR_ACTIONS
	flowUFID    = 9 // OVS_FLOW_ATTR_UFID
)

// headerSize is the size of what precedes a message's attributes: struct genlmsghdr, which begins
// with the command, and struct ovs_header, which is the datapath's ifindex.
const headerSize = unix.GENL_HDRLEN + 4

// Port is a port number of the datapath. It is not an OpenFlow port number.
type Port uint32

// Datapath is a copy of the datapath's flows, which [Datapath.CatchUp] brings up to date. It is
// not safe for concurrent use.
type Datapath struct {
	// ifindex is that of the device ovs-system, which identifies the datapath in messages.
	ifindex     uint32
	vportFamily family
	flowFamily  family
	events      *nlsock.Socket
	graph       graph
}

// Probe says why the datapath cannot be watched, or returns nil.
func Probe() error {
	_, err := find()
	return err
}

// Open reads the datapath's flows and subscribes to their changes. The caller must close the result.
func Open() (*Datapath, error) {
	d, err := find()
	if err != nil {
		return nil, err
	}
	d.events, err = nlsock.Subscribe(unix.NETLINK_GENERIC, d.flowFamily.group)
	if err != nil {
		return nil, fmt.Errorf("follow the datapath's flows: %w", err)
	}
	if err := d.Reread(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// find returns a Datapath that has no subscription and no flows yet.
func find() (*Datapath, error) {
	device, err := net.InterfaceByName("ovs-system")
	if err != nil {
		return nil, errors.New("there is no device ovs-system, so Open vSwitch does not use the kernel's datapath")
	}
	vportFamily, err := findFamily("ovs_vport")
	if err != nil {
		return nil, err
	}
	flowFamily, err := findFamily("ovs_flow")
	if err != nil {
		return nil, err
	}
	return &Datapath{ifindex: uint32(device.Index), vportFamily: vportFamily, flowFamily: flowFamily}, nil
}

// Close ends the subscription.
func (d *Datapath) Close() { d.events.Close() }

// Ports returns the datapath's port numbers, by the ifindex of their devices.
func (d *Datapath) Ports() (map[int]Port, error) {
	ports := map[int]Port{}
	err := d.dump(d.vportFamily, func(attrs nlsock.Bytes) {
		ifindex := int(attrs.Attr(vportIfindex).Uint32())
		ports[ifindex] = Port(attrs.Attr(vportNumber).Uint32())
	})
	if err != nil {
		return nil, fmt.Errorf("list the datapath's ports: %w", err)
	}
	return ports, nil
}

// Reread replaces the copy with a new listing of all flows. It must be called now and then,
// because a flush of the datapath sends no event.
func (d *Datapath) Reread() error {
	d.graph = newGraph()

	// The listing includes what the waiting events would tell.
	discardErr := d.events.Discard()
	dumpErr := d.dump(d.flowFamily, d.putFlow)
	if err := errors.Join(discardErr, dumpErr); err != nil {
		return fmt.Errorf("list the datapath's flows: %w", err)
	}
	return nil
}

// CatchUp applies every change that has been made to the flows so far. It does not wait for more.
func (d *Datapath) CatchUp() error {
	err := d.events.Drain(d.applyEvent)
	if errors.Is(err, unix.ENOBUFS) {
		return d.Reread() // The socket has overflowed, so events were lost.
	}
	return err
}

// SideEffects returns, for each tap that has one, the side effect that OVS has on the packets that
// come from the tap, or that go to it from a port that is no tap.
func (d *Datapath) SideEffects(isTap func(Port) bool) map[Port]SideEffect {
	return d.graph.sideEffects(isTap)
}

func (d *Datapath) applyEvent(event nlsock.Message) {
	command := event.Data.Uint8At(0)
	ifindex := event.Data.Uint32At(unix.GENL_HDRLEN)
	attrs := event.Data.From(headerSize)

	if ifindex != d.ifindex {
		return // The event is about another datapath.
	}
	if command == cmdDel {
		d.graph.remove(idOf(attrs))
		return
	}
	d.putFlow(attrs)
}

func (d *Datapath) putFlow(attrs nlsock.Bytes) {
	parsed := parseFlow(attrs.Attr(flowKey), attrs.Attr(flowActions))
	d.graph.put(idOf(attrs), parsed)
}

// idOf returns a flow's unique flow identifier (UFID). A flow that was added by hand may have
// none, and is then identified by its key.
func idOf(attrs nlsock.Bytes) flowID {
	if id := attrs.Attr(flowUFID); id != nil {
		return flowID(id)
	}
	return flowID(attrs.Attr(flowKey))
}

// dump lists the datapath's objects of one family, and calls each with the attributes of each one.
func (d *Datapath) dump(f family, each func(attrs nlsock.Bytes)) error {
	request := binary.NativeEndian.AppendUint32(genlHeader(cmdGet), d.ifindex)
	return nlsock.Dump(unix.NETLINK_GENERIC, f.id, request, func(message nlsock.Bytes) {
		each(message.From(headerSize))
	})
}

// Ports returns the ifindexes of the devices that are ports of the datapath.
func Ports() (map[int]bool, error) {
	d, err := find()
	if err != nil {
		return nil, err
	}
	numbers, err := d.Ports()
	ports := map[int]bool{}
	for ifindex := range numbers {
		ports[ifindex] = true
	}
	return ports, err
}
