package vrffilter

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
)

// setName names one of the table's sets. Whatever depends on the node's VNIs is in a set,
// so a VNI comes and goes without a change to the rules.
type setName string

const (
	// devices holds the names of the devices by which a VNI's packets come in.
	devices setName = "vni-devices"
	// The other sets hold pairs of a VRF's name and an address of the host in that VRF.
	// The agent's addresses take only ICMP and replies, and the operator's take everything.
	agent4    setName = "agent4"
	agent6    setName = "agent6"
	operator4 setName = "operator4"
	operator6 setName = "operator6"
)

var setNames = []setName{devices, agent4, agent6, operator4, operator6}

// definition returns the set as the nftables library describes it.
func (name setName) definition() *nftables.Set {
	s := &nftables.Set{Table: table, Name: string(name)}
	switch name {
	case devices:
		s.KeyType = nftables.TypeIFName
		s.KeyByteOrder = binaryutil.NativeEndian // Otherwise nft lists the names as empty.
	case agent4, operator4:
		s.KeyType = nftables.MustConcatSetType(nftables.TypeIFName, nftables.TypeIPAddr)
	case agent6, operator6:
		s.KeyType = nftables.MustConcatSetType(nftables.TypeIFName, nftables.TypeIP6Addr)
	}
	return s
}

// element is a member of a set. In the set of devices it has no address.
type element struct {
	set    setName
	device state.Device
	ip     netip.Addr
}

// elementsOf returns what the sets must hold for some VRFs.
func elementsOf(vrfs []kernel.VRF) []element {
	var all []element
	addAddresses := func(vrf state.Device, addresses []netip.Addr, set4, set6 setName) {
		for _, ip := range addresses {
			set := set6
			if ip.Is4() {
				set = set4
			}
			all = append(all, element{set: set, device: vrf, ip: ip})
		}
	}
	for _, v := range vrfs {
		for _, device := range v.Devices {
			all = append(all, element{set: devices, device: device})
		}
		addAddresses(v.VNI.VRF(), v.AgentAddresses, agent4, agent6)
		addAddresses(v.VNI.VRF(), v.OperatorAddresses, operator4, operator6)
	}
	return all
}

// sameElements reports whether two VRFs put the same elements in the sets.
func sameElements(a, b kernel.VRF) bool {
	return a.VNI == b.VNI &&
		slices.Equal(a.Devices, b.Devices) &&
		slices.Equal(a.AgentAddresses, b.AgentAddresses) &&
		slices.Equal(a.OperatorAddresses, b.OperatorAddresses)
}

// key is the element as the kernel holds it: the name padded with zeros, then the address.
func (e element) key() []byte {
	name := make([]byte, unix.IFNAMSIZ)
	copy(name, e.device)
	return append(name, e.ip.AsSlice()...)
}

// parseElement is the inverse of key.
func parseElement(set setName, key []byte) element {
	nameEnd := min(len(key), unix.IFNAMSIZ)
	name := bytes.TrimRight(key[:nameEnd], "\x00")
	ip, _ := netip.AddrFromSlice(key[nameEnd:]) // A key without an address gives the invalid one.
	return element{set: set, device: state.Device(name), ip: ip}
}

func (e element) String() string {
	switch e.set {
	case agent4, agent6:
		return fmt.Sprintf("VRF filter: let ICMP and replies reach %s in %s", e.ip, e.device)
	case operator4, operator6:
		return fmt.Sprintf("VRF filter: let everything reach %s in %s", e.ip, e.device)
	}
	return fmt.Sprintf("VRF filter: close the host to %s", e.device)
}
