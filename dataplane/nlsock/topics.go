package nlsock

import "golang.org/x/sys/unix"

// Topics is a set of kinds of rtnetlink event.
type Topics uint8

// The topics. Each covers both IPv4 and IPv6, where the kernel tells them apart.
const (
	Links Topics = 1 << iota
	Addresses
	Routes
	Nexthops
	Rules
	Neighbours
	// Netconf is the few sysctls whose changes the kernel reports, such as forwarding and rp_filter.
	Netconf
	// TrafficControl is qdiscs, classes, chains, filters and actions.
	TrafficControl

	allTopics = ^Topics(0)
)

// rtnetlinkGroups are the multicast groups that carry the topics.
var rtnetlinkGroups = []int{
	unix.RTNLGRP_LINK,
	unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR,
	unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE,
	unix.RTNLGRP_NEXTHOP,
	unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV6_RULE,
	unix.RTNLGRP_NEIGH,
	unix.RTNLGRP_IPV4_NETCONF, unix.RTNLGRP_IPV6_NETCONF,
	unix.RTNLGRP_TC,
}

// topicOf returns the topic of a message type. An unknown type belongs to every topic,
// so that a guard can decide for itself to distrust it.
func topicOf(messageType uint16) Topics {
	// Each kind of object has four consecutive types: RTM_NEW*, RTM_DEL*, RTM_GET* and RTM_SET*.
	switch messageType &^ 3 {
	case unix.RTM_NEWLINK:
		return Links
	case unix.RTM_NEWADDR:
		return Addresses
	case unix.RTM_NEWROUTE:
		return Routes
	case unix.RTM_NEWNEXTHOP, unix.RTM_NEWNEXTHOPBUCKET:
		return Nexthops
	case unix.RTM_NEWRULE:
		return Rules
	case unix.RTM_NEWNEIGH:
		return Neighbours
	case unix.RTM_NEWNETCONF:
		return Netconf
	case unix.RTM_NEWQDISC, unix.RTM_NEWTCLASS, unix.RTM_NEWCHAIN, unix.RTM_NEWTFILTER, unix.RTM_NEWACTION:
		return TrafficControl
	}
	return allTopics
}
