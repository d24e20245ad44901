/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Wire formats, free of bit fields so that they suit both byte orders. */
#pragma once

#include "kernel.h"

#define ETH_ALEN 6
#define ETH_HLEN 14
#define ETH_P_IP 0x0800
#define ETH_P_8021Q 0x8100
#define ETH_P_IPV6 0x86dd
#define VLAN_VID_MASK 0x0fff
/* A short frame is padded to 60 bytes, or to 64 by a switch that untags it. */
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

#define IP4_PLAIN 0x45 /* Version 4, five words of header. */
#define IP4_FRAGMENT_MASK 0x3fff
#define IP6_FLOWINFO_MASK 0x0fffffff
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

/* As much of a TCP header as tells its length. */
struct tcp_start {
	struct ports ports;
	__be32 seq;
	__be32 ack;
	__u8 words; /* In the upper four bits. */
	__u8 flags;
} __attribute__((packed));

/*
 * Functions that take a family are inlined into a caller that passes a
 * constant, so each family gets straight code of its own.
 */
enum family { V4, V6 };

static __always_inline __u32 ip_header_size(enum family family)
{
	return family == V4 ? sizeof(struct ip4) : sizeof(struct ip6);
}
