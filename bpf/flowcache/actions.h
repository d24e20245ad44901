/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reading the actions of a flow of OVS's datapath, to see whether the cache can repeat them. */
#pragma once

#include "miss.h"

/* See enum ovs_action_attr in include/uapi/linux/openvswitch.h. */
enum action {
	ACTION_OUTPUT = 1,
	ACTION_SET = 3,
	ACTION_PUSH_VLAN = 4,
	ACTION_POP_VLAN = 5,
	ACTION_RECIRC = 7,
	ACTION_HASH = 8,
	ACTION_SET_MASKED = 11,
	ACTION_CT = 12,
	ACTION_CT_CLEAR = 16,
	ACTION_CLONE = 20,
	ACTION_CHECK_PKT_LEN = 21,
};

/* Each action is a netlink attribute. */
struct attribute {
	__u16 length;
	__u16 type;
};

#define NLA_ALIGN(length) (((length) + 3) & ~3)
/* The actions that nest others begin with an attribute of this size. */
#define ARGUMENT_SIZE 8
#define MAX_ACTIONS 24

/* Stands for the zone of a packet that has no connection. */
#define NO_ZONE 0x10000

static __always_inline struct attribute attribute_at(__u64 address)
{
	const __u32 word = *(const __u32 *)kernel_memory(address);
	struct attribute attribute;

	__builtin_memcpy(&attribute, &word, sizeof(attribute));
	return attribute;
}

static __always_inline bool only_rewrites(__u32 type)
{
	const __u32 types = 1 << ACTION_SET | 1 << ACTION_SET_MASKED | 1 << ACTION_PUSH_VLAN |
			    1 << ACTION_POP_VLAN | 1 << ACTION_HASH;

	return (type < 32 && (types >> type & 1)) ||
	       type == enum_value(enum ovs_action_attr, OVS_ACTION_ATTR_SET_TO_MASKED);
}

/*
 * Reports whether the actions from the address at to the address end only rewrite the packet and
 * hand it on once. A meter, a log, a sample or a copy does more.
 *
 * The packet's connection can be seen only when it comes to the next flow. So a connection that an
 * action looks up must still be the packet's then, unless it is the one that is known already. zone
 * is that one's zone.
 */
__noinline int note_actions(struct miss *miss, __u64 at, __u64 end, __u32 zone)
{
	bool unseen = false;

	if (!miss)
		return false;
	miss->looked_up = false;
	for (__u32 i = 0; i < MAX_ACTIONS && at < end; i++) {
		const struct attribute action = attribute_at(at);
		const __u64 data = at + sizeof(struct attribute);

		at += NLA_ALIGN(action.length);
		if (only_rewrites(action.type))
			continue;

		if (action.type == ACTION_CT || action.type == ACTION_CT_CLEAR) {
			const struct ovs_conntrack_info *info = kernel_memory(data);

			if (unseen)
				return false;
			miss->looked_up = action.type == ACTION_CT;
			if (action.type == ACTION_CT)
				unseen = info->zone.id != zone;
			else
				zone = NO_ZONE;
			continue;
		}

		/* Each of the other actions works on a copy of the packet, unless it is the last. */
		if (at != end)
			return false;
		if (action.type == ACTION_RECIRC || action.type == ACTION_OUTPUT) {
			miss->recirculates = action.type == ACTION_RECIRC;
			return action.type == ACTION_RECIRC || !unseen;
		}
		at = data + ARGUMENT_SIZE;
		if (action.type == ACTION_CHECK_PKT_LEN) {
			const __u16 *frame_limit = kernel_memory(data + sizeof(struct attribute));
			const __u32 limit = *frame_limit - ETH_HLEN;

			if (*frame_limit < ETH_PADDED_MAX || miss->packet.size > limit)
				return false;
			if (limit < miss->longest)
				miss->longest = limit;
			/* The actions for a packet within the limit come first. */
			end = at + NLA_ALIGN(attribute_at(at).length);
			at += sizeof(struct attribute);
		} else if (action.type != ACTION_CLONE) {
			return false;
		}
	}
	return false;
}
