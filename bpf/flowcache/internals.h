/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The kernel's own structures that the programs read. They are no stable interface. Each is
 * declared with only the members in use, and the loader takes their offsets from the running
 * kernel's BTF.
 */
#pragma once

#include "../kernel.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct net_device {
	int ifindex;
};

struct sk_buff {
	struct net_device *dev;
	unsigned long _nfct;
	int skb_iif;
	__u16 tc_index;
	__u8 ip_summed : 2;
	__u8 encapsulation : 1;
	__u16 csum_start;
	unsigned char *head;
	unsigned char *data;
};

struct nf_conntrack_zone {
	__u16 id;
};

struct nf_conntrack_tuple {
	struct {
		__u16 l3num;
	} src;
	struct {
		__u8 protonum;
	} dst;
};

struct nf_conntrack_tuple_hash {
	struct nf_conntrack_tuple tuple;
};

struct ip_ct_tcp_state {
	__u32 td_end;
	__u32 td_maxack;
	__u8 td_scale;
	__u8 flags;
};

struct ip_ct_tcp {
	struct ip_ct_tcp_state seen[2];
	__u8 state;
	__u8 last_index;
};

struct nf_ct_udp {
	unsigned long stream_ts;
};

union nf_conntrack_proto {
	struct ip_ct_tcp tcp;
	struct nf_ct_udp udp;
};

struct nf_ct_ext {
	__u8 offset[1];
};

struct nf_conn {
	__u32 timeout;
	struct nf_conntrack_zone zone;
	struct nf_conntrack_tuple_hash tuplehash[2];
	unsigned long status;
	__u32 mark;
	struct nf_ct_ext *ext;
	union nf_conntrack_proto proto;
};

struct ovs_key_ct_labels {
	__u8 ct_labels[16];
};

struct sw_flow_key {
	struct {
		__be16 flags;
	} tp;
	struct {
		__u32 mark;
		struct ovs_key_ct_labels labels;
	} ct;
};

struct sw_flow_mask {
	struct sw_flow_key key;
};

struct nlattr {
	__u16 nla_len;
};

struct sw_flow_actions {
	__u32 actions_len;
	struct nlattr actions[];
};

struct sw_flow {
	struct sw_flow_key key;
	struct sw_flow_mask *mask;
	struct sw_flow_actions *sf_acts;
};

struct ovs_conntrack_info {
	struct nf_conntrack_zone zone;
};

struct ns_common {
	unsigned int inum;
};

struct net {
	struct ns_common ns;
};

struct nsproxy {
	struct net *net_ns;
};

struct task_struct {
	struct nsproxy *nsproxy;
};

struct printk_buffers {
	char outbuf[1];
};

#pragma clang attribute pop

enum nf_ct_ext_id { NF_CT_EXT_HELPER, NF_CT_EXT_TIMEOUT, NF_CT_EXT_LABELS };
enum ovs_action_attr { OVS_ACTION_ATTR_SET_TO_MASKED };

/* The values of sk_buff's ip_summed. */
enum checksum_state { CHECKSUM_NONE, CHECKSUM_UNNECESSARY, CHECKSUM_COMPLETE, CHECKSUM_PARTIAL };

/* What the loader can tell about a member. These are the numbers of enum bpf_core_relo_kind. */
enum { MEMBER_OFFSET, MEMBER_SIZE, MEMBER_LEFT_SHIFT = 4, MEMBER_RIGHT_SHIFT };

#define member_info(type, member, what) __builtin_preserve_field_info(((type *)0)->member, what)
#define offset_of(type, member) member_info(type, member, MEMBER_OFFSET)
#define enum_exists(type, name) __builtin_preserve_enum_value(*(type *)name, 0)
#define enum_value(type, name) __builtin_preserve_enum_value(*(type *)name, 1)

extern void *bpf_cast_to_kern_ctx(void *context) SEC(".ksyms");
extern void *bpf_rdonly_cast(const void *object, __u32 type) SEC(".ksyms");

/*
 * Returns a pointer by which the kernel's memory at an address can be read. Such a read cannot
 * fault, even if the memory has been freed. It gives zero where nothing is mapped.
 *
 * The verifier wants a type for the memory, and accepts none of a module's. This type begins with
 * 2 KiB of plain bytes, and so allows any read within that range.
 */
static __always_inline const void *kernel_memory(__u64 address)
{
	return bpf_rdonly_cast((void *)address,
			       __builtin_btf_type_id(*(struct printk_buffers *)0, 1));
}

/* Returns the memory to which a pointer that was read from the kernel's memory points. */
#define follow(pointer) ((const typeof(*(pointer)) *)kernel_memory((__u64)(pointer)))

/* Returns the kernel's own view of a tc program's packet, which is cheaper to read. */
#define internal_skb(skb) ((const struct sk_buff *)bpf_cast_to_kern_ctx(skb))

/* Reads a bit field of an sk_buff. The loader gives its place as a word and two shifts. */
#define skb_bits(skb, member)                                                                     \
	((read_word((const void *)internal_skb(skb) + offset_of(struct sk_buff, member),          \
		    member_info(struct sk_buff, member, MEMBER_SIZE))                             \
	  << member_info(struct sk_buff, member, MEMBER_LEFT_SHIFT)) >>                           \
	 member_info(struct sk_buff, member, MEMBER_RIGHT_SHIFT))

static __always_inline __u64 read_word(const void *at, __u32 size)
{
	if (size == 1)
		return *(const __u8 *)at;
	return size == 2 ? *(const __u16 *)at : *(const __u32 *)at;
}
