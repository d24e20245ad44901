// Package datapath follows the flows of Open vSwitch's kernel datapath, and tells
// which ports' packets it does more to than rewrite and forward. Whatever OVN, an
// operator or OVS itself asks for ends up in those flows, so no database is needed.
package datapath

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
)

// From linux/openvswitch.h.
const (
	cmdDel, cmdGet = 2, 3
	// headerSize is that of struct genlmsghdr and struct ovs_header.
	headerSize = 8

	vportNumber, vportIfindex      = 1, 8
	flowKey, flowActions, flowUFID = 1, 2, 9
)

// Port is a port number of the datapath.
type Port uint32

// Datapath is for one goroutine.
type Datapath struct {
	vports, flows family
	events        *nlsock.Socket
	ifindex       uint32
	graph         graph
}

// family is one of generic netlink.
type family struct {
	id    uint16
	group int
}

func findFamily(name string) (f family, err error) {
	request := nlsock.AppendAttr([]byte{unix.CTRL_CMD_GETFAMILY, 1, 0, 0}, unix.CTRL_ATTR_FAMILY_NAME, []byte(name+"\x00"))
	err = nlsock.Get(unix.NETLINK_GENERIC, unix.GENL_ID_CTRL, request, func(m nlsock.Bytes) {
		attrs := m.From(unix.GENL_HDRLEN)
		f.id = attrs.Attr(unix.CTRL_ATTR_FAMILY_ID).Uint16At(0)
		f.group = int(attrs.Attr(unix.CTRL_ATTR_MCAST_GROUPS).Attr(1).Attr(unix.CTRL_ATTR_MCAST_GRP_ID).Uint32())
	})
	return f, err
}

// Probe says why the datapath cannot be followed, or returns nil.
func Probe() error {
	_, err := find()
	return err
}

func find() (*Datapath, error) {
	device, err := net.InterfaceByName("ovs-system")
	if err != nil {
		return nil, errors.New("there is no device ovs-system, so Open vSwitch does not use the kernel's datapath")
	}
	d := &Datapath{ifindex: uint32(device.Index)}
	if d.vports, err = findFamily("ovs_vport"); err == nil {
		d.flows, err = findFamily("ovs_flow")
	}
	if err != nil {
		return nil, fmt.Errorf("find the datapath's netlink families: %w", err)
	}
	return d, nil
}

// Open starts to follow the datapath. The caller closes the result.
func Open() (*Datapath, error) {
	d, err := find()
	if err != nil {
		return nil, err
	}
	if d.events, err = nlsock.Subscribe(unix.NETLINK_GENERIC, d.flows.group); err != nil {
		return nil, fmt.Errorf("follow the datapath's flows: %w", err)
	}
	if err := d.Reread(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close stops following.
func (d *Datapath) Close() { d.events.Close() }

func (d *Datapath) dump(f family, each func(attrs nlsock.Bytes)) error {
	request := binary.NativeEndian.AppendUint32([]byte{cmdGet, 1, 0, 0}, d.ifindex)
	return nlsock.Dump(unix.NETLINK_GENERIC, f.id, request, func(m nlsock.Bytes) { each(m.From(headerSize)) })
}

// Ports returns the port of each ifindex.
func (d *Datapath) Ports() (map[int]Port, error) {
	ports := map[int]Port{}
	err := d.dump(d.vports, func(attrs nlsock.Bytes) {
		ports[int(attrs.Attr(vportIfindex).Uint32())] = Port(attrs.Attr(vportNumber).Uint32())
	})
	if err != nil {
		return nil, fmt.Errorf("list the datapath's ports: %w", err)
	}
	return ports, nil
}

// Reread lists all flows anew. A flush of the datapath sends no event.
func (d *Datapath) Reread() error {
	d.graph = newGraph()
	if err := errors.Join(d.events.Discard(), d.dump(d.flows, d.put)); err != nil {
		return fmt.Errorf("list the datapath's flows: %w", err)
	}
	return nil
}

// idOf also serves a flow that was added by hand, which has only its key.
func idOf(attrs nlsock.Bytes) flowID {
	if id := attrs.Attr(flowUFID); id != nil {
		return flowID(id)
	}
	return flowID(attrs.Attr(flowKey))
}

func (d *Datapath) put(attrs nlsock.Bytes) {
	d.graph.put(idOf(attrs), parseFlow(attrs.Attr(flowKey), attrs.Attr(flowActions)))
}

// CatchUp takes in every change made so far.
func (d *Datapath) CatchUp() error {
	err := d.events.Drain(func(m nlsock.Message) {
		switch attrs := m.Data.From(headerSize); {
		case m.Data.Uint32At(unix.GENL_HDRLEN) != d.ifindex:
		case m.Data.Uint8At(0) == cmdDel:
			d.graph.put(idOf(attrs), flow{})
		default:
			d.put(attrs)
		}
	})
	if errors.Is(err, unix.ENOBUFS) {
		return d.Reread()
	}
	return err
}

// Extras returns what else is done to packets that come in by a tap, or from
// elsewhere to it.
func (d *Datapath) Extras(isTap func(Port) bool) map[Port]Extra { return d.graph.extras(isTap) }
