/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The formats of packet headers. They have no bit fields, so that they suit both byte orders. */
#pragma once

#include "kernel.h"

#define ETH_ALEN 6
#define ETH_HLEN 14
#define ETH_P_IP 0x0800
#define ETH_P_8021Q 0x8100
#define ETH_P_IPV6 0x86dd
#define VLAN_VID_MASK 0x0fff
/* A short frame is padded to 60 bytes, or to 64 by a switch that removes its VLAN tag. */
#define ETH_PADDED_MAX 64

#define PROTO_HOP_BY_HOP 0
#define PROTO_TCP 6
#define PROTO_UDP 17
#define PROTO_DCCP 33
#define PROTO_ROUTING 43
#define PROTO_FRAGMENT 44
#define PROTO_ICMPV6 58
#define PROTO_DEST_OPTIONS 60
#define PROTO_SCTP 132
#define PROTO_UDPLITE 136

/* The first byte of an IPv4 header: the version, and the header's length in 32-bit words. */
#define IP4_NO_OPTIONS 0x45
#define IP4_MAX_OPTIONS 0x4f
#define IP4_FRAGMENT_MASK 0x3fff /* The "more fragments" flag and the offset. */
#define IP6_FLOWINFO_MASK 0x0fffffff

/* The first and the last ICMPv6 type of neighbour discovery. */
#define ND_ROUTER_SOLICIT 133
#define ND_REDIRECT 137

struct ip4 {
	__u8 version_ihl;
	__u8 tos;
	__be16 length;
	__be16 id;
	__be16 fragment;
	__u8 ttl;
	__u8 protocol;
	__u16 checksum;
	__be32 src;
	__be32 dst;
};

struct ip6 {
	__be32 version_flowinfo;
	__be16 payload_length;
	__u8 next_header;
	__u8 hop_limit;
	__be32 src[4];
	__be32 dst[4];
};

struct ports {
	__be16 src;
	__be16 dst;
};

/* A TCP header up to its flags. */
struct tcp_start {
	struct ports ports;
	__be32 seq;
	__be32 ack;
	__u8 data_offset; /* The upper four bits are the header's length in 32-bit words. */
	__u8 flags;
} __attribute__((packed));

/*
 * Every function that takes a family is inlined into a caller that passes a constant. So each
 * family gets code of its own, and "family == V4" costs nothing at run time.
 */
enum family { V4, V6 };

static __always_inline __u32 ip_header_size(enum family family)
{
	return family == V4 ? sizeof(struct ip4) : sizeof(struct ip6);
}
