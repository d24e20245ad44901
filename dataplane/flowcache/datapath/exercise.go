package datapath

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/flowcache/conntrack"
	"ovn-bgp-agent/dataplane/nlsock"
)

// scratchName names the datapath that exists during [Exercise], and its only port, which is never up.
const scratchName = "ovn-bgp-probe"

// scratchConnection is the connection of the packets that [Exercise] hands to its datapath.
// OVN hands out zones from the lowest up.
var scratchConnection = conntrack.Key{
	Zone:     65534,
	Protocol: unix.IPPROTO_TCP,
	Src:      netip.MustParseAddrPort("192.0.2.254:9"),
	Dst:      netip.MustParseAddrPort("192.0.2.255:9"),
}

// The commands and attributes that [Exercise] uses, from linux/openvswitch.h.
const (
	commandNew     = 1 // OVS_DP_CMD_NEW and OVS_FLOW_CMD_NEW
	commandDelete  = 2 // OVS_DP_CMD_DEL and OVS_FLOW_CMD_DEL
	commandExecute = 3 // OVS_PACKET_CMD_EXECUTE
	commandSet     = 4 // OVS_FLOW_CMD_SET

	datapathAttrName      = 1 // OVS_DP_ATTR_NAME
	datapathAttrUpcallPID = 2 // OVS_DP_ATTR_UPCALL_PID

	flowAttrKey     = 1 // OVS_FLOW_ATTR_KEY
	flowAttrActions = 2 // OVS_FLOW_ATTR_ACTIONS
	flowAttrMask    = 7 // OVS_FLOW_ATTR_MASK

	packetAttrPacket  = 1 // OVS_PACKET_ATTR_PACKET
	packetAttrKey     = 2 // OVS_PACKET_ATTR_KEY
	packetAttrActions = 3 // OVS_PACKET_ATTR_ACTIONS

	keyAttrEthernet  = 4 // OVS_KEY_ATTR_ETHERNET
	keyAttrEtherType = 6 // OVS_KEY_ATTR_ETHERTYPE
	keyAttrIPv4      = 7 // OVS_KEY_ATTR_IPV4

	actionAttrRecirculate = 7  // OVS_ACTION_ATTR_RECIRC
	actionAttrConntrack   = 12 // OVS_ACTION_ATTR_CT

	conntrackAttrCommit = 1 // OVS_CT_ATTR_COMMIT
	conntrackAttrZone   = 2 // OVS_CT_ATTR_ZONE
)

// Exercise makes each of the kernel functions run that the flow cache's probes depend on, so that the
// caller can see whether the probes fire. It uses a datapath of its own, which has no way out for a packet,
// and leaves that of ovs-vswitchd alone.
//
// The datapath's device comes and goes, which the host's watchers see. Exercise leaves nothing behind,
// and removes what an interrupted call has left. Two calls must not overlap in one network namespace.
func Exercise() error {
	err := removeScratch()
	if err == nil {
		err = errors.Join(exercise(), removeScratch())
	}
	if err != nil {
		return fmt.Errorf("try out the kernel's datapath: %w", err)
	}
	return nil
}

func exercise() error {
	const noUpcalls = 0
	attrs := nlsock.AppendAttr(nameAttr(), datapathAttrUpcallPID, binary.NativeEndian.AppendUint32(nil, noUpcalls))
	if err := send(datapathFamily, commandNew, 0, attrs); err != nil {
		return fmt.Errorf("add the datapath %s: %w", scratchName, err)
	}
	device, err := nlsock.DeviceByName(scratchName)
	if err != nil {
		return err
	}

	steps := []struct {
		what    string
		family  string
		command byte
		attrs   []byte
	}{
		{"add a flow", flowFamily, commandNew, dropFlow()},
		// This runs __nf_conntrack_confirm, and then ovs_flow_stats_update.
		{"pass a SYN", packetFamily, commandExecute, committedPacket(flagSYN)},
		// This runs nf_ct_l4proto_log_invalid, since the SYN has had no answer.
		{"pass an ACK", packetFamily, commandExecute, committedPacket(flagACK)},
		// This runs nf_l4proto_log_invalid.
		{"pass a segment without flags", packetFamily, commandExecute, committedPacket(0)},
		// This runs ovs_nla_free_flow_actions_rcu.
		{"change a flow", flowFamily, commandSet, dropFlow()},
		// This runs ovs_flow_free.
		{"delete a flow", flowFamily, commandDelete, dropFlow()},
	}
	for _, step := range steps {
		if err := send(step.family, step.command, device.Index, step.attrs); err != nil {
			return fmt.Errorf("%s: %w", step.what, err)
		}
	}

	if err := conntrack.Delete(scratchConnection); err != nil {
		return err
	}
	// This runs nf_conntrack_hash_check_insert.
	return conntrack.Create(scratchConnection)
}

// removeScratch deletes the datapath and the conntrack entry, if they exist.
func removeScratch() error {
	err := send(datapathFamily, commandDelete, 0, nameAttr())
	if err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("delete the datapath %s: %w", scratchName, err)
	}
	return conntrack.Delete(scratchConnection)
}

// send has a datapath carry out a command. The commands for datapaths themselves need no ifindex.
func send(familyName string, command byte, ifindex int, attrs []byte) error {
	family, err := findFamily(familyName)
	if err != nil {
		return err
	}
	header := binary.NativeEndian.AppendUint32(genlHeader(command), uint32(ifindex)) //nolint:gosec // It is positive.
	return nlsock.Do(unix.NETLINK_GENERIC, nlsock.Message{Type: family, Data: append(header, attrs...)})
}

func nameAttr() []byte { return nlsock.AppendAttr(nil, datapathAttrName, []byte(scratchName+"\x00")) }

// dropFlow returns the attributes of a flow that matches all of IPv4 and has no actions.
func dropFlow() []byte {
	const ethernetKeySize, ipv4KeySize = 12, 12
	key := nlsock.AppendAttr(nil, keyAttrEthernet, make([]byte, ethernetKeySize))
	key = nlsock.AppendAttr(key, keyAttrEtherType, binary.BigEndian.AppendUint16(nil, unix.ETH_P_IP))
	key = nlsock.AppendAttr(key, keyAttrIPv4, make([]byte, ipv4KeySize))
	mask := nlsock.AppendAttr(nil, keyAttrEtherType, []byte{0xff, 0xff})

	attrs := nlsock.AppendAttr(nil, flowAttrKey|unix.NLA_F_NESTED, key)
	attrs = nlsock.AppendAttr(attrs, flowAttrMask|unix.NLA_F_NESTED, mask)
	return nlsock.AppendAttr(attrs, flowAttrActions|unix.NLA_F_NESTED, nil)
}

// committedPacket returns the attributes of a packet that is committed to conntrack, and is then looked up
// among the datapath's flows.
func committedPacket(flags byte) []byte {
	commit := nlsock.AppendAttr(nil, conntrackAttrCommit, nil)
	commit = nlsock.AppendAttr(commit, conntrackAttrZone, binary.NativeEndian.AppendUint16(nil, scratchConnection.Zone))
	actions := nlsock.AppendAttr(nil, actionAttrConntrack|unix.NLA_F_NESTED, commit)
	actions = nlsock.AppendAttr(actions, actionAttrRecirculate, binary.NativeEndian.AppendUint32(nil, 1))

	attrs := nlsock.AppendAttr(nil, packetAttrPacket, emptySegment(scratchConnection.Src, scratchConnection.Dst, flags))
	attrs = nlsock.AppendAttr(attrs, packetAttrKey|unix.NLA_F_NESTED, nil)
	return nlsock.AppendAttr(attrs, packetAttrActions|unix.NLA_F_NESTED, actions)
}

// Two of TCP's flags.
const (
	flagSYN = 0x02
	flagACK = 0x10
)

// emptySegment returns an Ethernet frame with TCP over IPv4. Neither OVS nor conntrack needs its MACs.
func emptySegment(src, dst netip.AddrPort, flags byte) []byte {
	const macsSize, ipSize, tcpSize, versionAndLength, ttl = 12, 20, 20, 0x45, 1
	const sizeOffset, flagsOffset, checksumOffset, ipChecksumOffset = 12, 13, 16, 10
	ethernet := binary.BigEndian.AppendUint16(make([]byte, macsSize), unix.ETH_P_IP)
	ip := []byte{versionAndLength, 0, 0, ipSize + tcpSize, 0, 0, 0, 0, ttl, unix.IPPROTO_TCP, 0, 0}
	addresses := slices.Concat(src.Addr().AsSlice(), dst.Addr().AsSlice())

	tcp := make([]byte, tcpSize)
	binary.BigEndian.PutUint16(tcp, src.Port())
	binary.BigEndian.PutUint16(tcp[2:], dst.Port())
	tcp[sizeOffset] = tcpSize / 4 << 4
	tcp[flagsOffset] = flags

	pseudoHeader := slices.Concat(addresses, []byte{0, unix.IPPROTO_TCP, 0, tcpSize})
	binary.BigEndian.PutUint16(tcp[checksumOffset:], checksum(pseudoHeader, tcp))
	binary.BigEndian.PutUint16(ip[ipChecksumOffset:], checksum(ip, addresses))
	return slices.Concat(ethernet, ip, addresses, tcp)
}

// checksum returns the Internet checksum of some parts of even length.
func checksum(parts ...[]byte) uint16 {
	var sum uint32
	for word := range slices.Chunk(slices.Concat(parts...), 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	return ^uint16(sum % 0xffff)
}
