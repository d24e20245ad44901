package wholepath

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"ovn-bgp-agent/bench/filter"
	"ovn-bgp-agent/bench/launch"
	"ovn-bgp-agent/bench/traffic"
	"ovn-bgp-agent/bench/vhost"
	"ovn-bgp-agent/test/lab"
)

// link joins a device of the node to one of another host: by a veth, or by the guest's next pair of virtio NICs.
func (s *site) link(nodeDevice string, host *lab.Host, device string) {
	if !s.plan.Virtio {
		lab.Link(s.node.Host, nodeDevice, host, device)
		return
	}
	s.takeNIC(s.node.Host, nodeDevice)
	s.takeNIC(host, device)
}

// takeNIC moves the guest's next NIC to a host.
func (s *site) takeNIC(host *lab.Host, name string) {
	guest, err := netns.GetFromPath("/run/guest-netns")
	launch.Must(s.t, err)
	defer guest.Close()
	handle, err := netlink.NewHandleAt(guest)
	launch.Must(s.t, err)
	defer handle.Close()
	nic, err := handle.LinkByName(fmt.Sprint("eth", s.nicsTaken))
	launch.Must(s.t, err)
	s.nicsTaken++
	// The name eth0 is in use both here and on the node, so the NIC travels under another.
	launch.Must(s.t, errors.Join(handle.LinkSetName(nic, "nic"), handle.LinkSetNsFd(nic, host.NetNS())))
	host.Run("ip", "link", "set", "nic", "name", name, "up")
}

// replaceUplink puts virtio NICs in the place of the veth between the node and the leaf.
func (s *site) replaceUplink() {
	s.Local().Run("modprobe", "-a", "virtio_net", "vhost_net")
	n := s.node
	n.Run("ip", "link", "delete", lab.Uplink)
	s.link(lab.Uplink, s.Leaf.Host, n.LeafDevice)
	n.AddAddress(lab.Uplink, n.IPv4.String()+"/24", n.IPv6.String()+"/64")
	s.Leaf.AddAddress(n.LeafDevice, n.LeafIPv4.String()+"/24", n.LeafIPv6.String()+"/64")
	n.AddDefaultRoute(lab.Uplink, n.LeafIPv4.String(), n.LeafIPv6.String())
}

// replaceTap puts a real tap under vhost-net in the place of a VM's veth.
func (s *site) replaceTap(v *lab.VM) *station {
	v.Unplug()
	s.node.Run("ip", "link", "delete", v.Tap)
	var nic *vhost.NIC
	s.node.Do(func() {
		var err error
		nic, err = vhost.Open(v.Tap)
		launch.Must(s.t, err)
	})
	s.t.Cleanup(nic.Close)
	s.node.SetUp(v.Tap)
	v.Plug()
	return &station{
		mac: v.HardwareAddr, nodeDevice: v.Tap,
		prepare: func(frames []traffic.Frame) func() error {
			return func() error { return nic.Send(frames) }
		},
		count: func() (filter.Count, error) {
			frames, err := nic.Delivered()
			return filter.Count{Plain: uint64(frames)}, err
		},
	}
}

var timerList = regexp.MustCompile(`(?s)now at (\d+) nsecs.*?\.idle_sleeptime *: (\d+) nsecs`)

// guestBusy returns how long the guest's only CPU has not been idle. With virtio, a frame
// crosses interrupts and the threads of vhost-net, which no thread's own clock would count.
func guestBusy() (time.Duration, error) {
	text, err := os.ReadFile("/proc/timer_list")
	if err != nil {
		return 0, err
	}
	match := timerList.FindSubmatch(text)
	if match == nil {
		return 0, errors.New("/proc/timer_list does not say how long the CPU was idle")
	}
	now, nowErr := strconv.ParseInt(string(match[1]), 10, 64)
	idle, idleErr := strconv.ParseInt(string(match[2]), 10, 64)
	return time.Duration(now - idle), errors.Join(nowErr, idleErr)
}
