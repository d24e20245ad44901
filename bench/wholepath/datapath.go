package wholepath

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/mdlayher/netlink"
	genl "github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/bench/launch"
)

// datapath reads and purges the node's OVS datapath. It starts no process, because
// that would cost an emulated guest more time than a measurement does.
type datapath struct {
	conn   *netlink.Conn
	family uint16
	// control is the path of ovs-vswitchd's control socket.
	control string
}

func (s *site) openDatapath() *datapath {
	d := &datapath{control: s.node.Path(fmt.Sprintf("/run/openvswitch/ovs-vswitchd.%d.ctl", s.node.VSwitchd.PID()))}
	family, err := genl.GenlFamilyGet("ovs_datapath")
	launch.Must(s.t, err)
	d.family = family.ID
	d.conn, err = netlink.Dial(unix.NETLINK_GENERIC, &netlink.Config{NetNS: s.node.NetNS()})
	launch.Must(s.t, err)
	s.t.Cleanup(func() { d.conn.Close() })
	return d
}

// lookups counts the look-ups in the datapath's flow table. A frame causes one, and one more
// after each pass through conntrack. A miss goes up to ovs-vswitchd.
type lookups struct{ hit, missed uint64 }

func (d *datapath) lookups() (lookups, error) {
	const commandGet, version, attributeStats, headers = 3, 2, 3, 8
	replies, err := d.conn.Execute(netlink.Message{
		Header: netlink.Header{Type: netlink.HeaderType(d.family), Flags: netlink.Request | netlink.Dump},
		Data:   []byte{commandGet, version, headers - 1: 0},
	})
	if err != nil {
		return lookups{}, fmt.Errorf("list OVS's datapaths: %w", err)
	}
	for _, reply := range replies {
		attributes, err := netlink.UnmarshalAttributes(reply.Data[headers:])
		if err != nil {
			return lookups{}, fmt.Errorf("read OVS's datapath: %w", err)
		}
		for _, a := range attributes {
			if a.Type == attributeStats {
				return lookups{hit: binary.NativeEndian.Uint64(a.Data), missed: binary.NativeEndian.Uint64(a.Data[8:])}, nil
			}
		}
	}
	return lookups{}, errors.New("the node has no OVS datapath")
}

// purge removes all flows from the datapath, and so their masks, which would slow down the next path.
func (d *datapath) purge() error {
	// ovs-vswitchd aborts if a flow is purged while it is being set up, so it gets time to go idle.
	time.Sleep(50 * time.Millisecond)
	conn, err := net.Dial("unix", d.control)
	if err != nil {
		return fmt.Errorf("purge OVS's datapath: %w", err)
	}
	defer conn.Close()
	var reply struct{ Error string }
	_, err = fmt.Fprint(conn, `{"id":0,"method":"revalidator/purge","params":[]}`)
	if err == nil {
		err = json.NewDecoder(conn).Decode(&reply)
	}
	if err == nil && reply.Error != "" {
		err = errors.New(reply.Error)
	}
	if err != nil {
		return fmt.Errorf("purge OVS's datapath: %w", err)
	}
	return nil
}
