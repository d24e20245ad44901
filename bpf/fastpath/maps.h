/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The maps of the fast path, which loader/fastpath writes, and the functions that read them. */
#pragma once

#include "../fence.h"
#include "verdict.h"

/* A key of the prefix maps. The IPv4 maps read only the first word of addr. */
struct prefix {
	__u32 bits;
	__be32 addr[4];
};

/* Packets are forwarded for the first two kinds, and left to the kernel for the others. */
enum target_kind {
	TARGET_PERMANENT = 1, /* Exposed, and the next hop has a permanent neighbour entry. */
	TARGET_RESOLVED, /* Exposed, and the kernel resolves the next hop. */
	TARGET_HOST, /* The host's own, as listed in the local routing table. */
	TARGET_OVERLAP, /* Exposed, but claimed by two bridges. */
	TARGET_UNMANAGED, /* Steered by a rule or route that the fast path does not reproduce. */
} __attribute__((packed));

/*
 * A target is an address or subnet that is not routed by the main table, but by the local table or
 * by a provider bridge's table. The agent settles the precedence between those tables before it
 * writes the maps, so that one look-up answers for all of them.
 */
struct target {
	__u32 ifindex; /* The bridge, or its VLAN device. */
	__u32 bridge; /* The ifindex of the provider bridge. */
	__u32 table; /* The routing table that has the next hop, for TARGET_RESOLVED. */
	__u8 mac[ETH_ALEN]; /* The next hop's MAC, for TARGET_PERMANENT. */
	__u16 vlan; /* Zero on a flat network. */
	enum target_kind kind;
	__u8 pad[3];
} __attribute__((aligned(8)));

/* The facts about a prefix of the main table that bpf_fib_lookup() does not return. */
struct route {
	__u32 uplinks; /* The uplink_bit of each next hop's device. */
	__u32 mtu; /* Zero if the route sets none. */
	__u32 unicast; /* Zero for a route of another type, such as a blackhole. */
};

enum device_flag {
	DEVICE_UPLINK = 1 << 0,
	DEVICE_ONLY_PATCH_PORTS = 1 << 1, /* A bridge on which every frame comes from OVN. */

	/* The other flags mirror the sysctls for packets that come in by the device. */
	DEVICE_FORWARDS4 = 1 << 2,
	DEVICE_FORWARDS6 = 1 << 3,
	DEVICE_RP_STRICT = 1 << 4, /* rp_filter = 1 */
	DEVICE_RP_LOOSE = 1 << 5, /* rp_filter = 2 */
	DEVICE_TOS_PRIORITY = 1 << 6, /* ip_forward_update_priority */
};

/* A provider bridge, one of its VLAN devices, or an uplink. */
struct device {
	__u32 ifindex;
	enum device_flag flags;
	__u32 uplink_bit; /* The bit that stands for this device in route.uplinks. */
	__u32 mtu4;
	__u32 mtu6;
	__u8 mac[ETH_ALEN];
	__u8 pad[6];
};

struct settings {
	/*
	 * The number of writes to the prefix maps. The kernel reuses a freed element of a hash map
	 * or a trie at once, even while a program reads it. So the agent counts each write before
	 * making it, and a packet is forwarded only if the count stayed the same from before the
	 * packet's first look-up until after its last.
	 */
	__u64 writes;
	__u64 lease_end; /* By CLOCK_MONOTONIC, in nanoseconds. */
	__u32 running; /* Zero while the fast path stands down. */
	__u32 least_route_mtu; /* The smallest route.mtu. Shorter packets skip that look-up. */
};

/* Declares a map that is keyed by an address or a prefix. The loader sets max_entries. */
#define ADDRESS_MAP(name, map_type, key_bytes, value_type) \
	struct {                                           \
		__uint(type, map_type);                    \
		__uint(max_entries, 1);                    \
		__uint(map_flags, BPF_F_NO_PREALLOC);      \
		__type(key, __u32[(key_bytes) / 4]);       \
		__type(value, value_type);                 \
	} name SEC(".maps")

ADDRESS_MAP(addresses4, BPF_MAP_TYPE_HASH, 4, struct target);
ADDRESS_MAP(addresses6, BPF_MAP_TYPE_HASH, 16, struct target);
ADDRESS_MAP(subnets4, BPF_MAP_TYPE_LPM_TRIE, 4 + 4, struct target);
ADDRESS_MAP(subnets6, BPF_MAP_TYPE_LPM_TRIE, 4 + 16, struct target);
ADDRESS_MAP(routes4, BPF_MAP_TYPE_LPM_TRIE, 4 + 4, struct route);
ADDRESS_MAP(routes6, BPF_MAP_TYPE_LPM_TRIE, 4 + 16, struct route);

/*
 * Look-ups in addresses4 and addresses6 would be half of the programs' work, so the array "slots"
 * is a faster copy of both. Each address hashes to one slot. If the slot's version is even, the
 * slot is the whole answer: an address that is not in its slot is not in the hash map either. If
 * the version is odd, the slot is being written or several addresses hash to it, and the program
 * must ask the hash map.
 */
struct slot {
	__u8 version;
	__u8 pad[7];
	__be32 addr[4];
	struct target target; /* Its kind is zero if the slot is empty. */
};

enum slot_layout {
	SLOT_BITS = 15, /* Each family has 1 << SLOT_BITS slots, and IPv4's come first. */
	SLOT_FACTOR = 0x61c88647, /* The multiplier of the hash. */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 2 << SLOT_BITS);
	__type(key, __u32);
	__type(value, struct slot);
} slots SEC(".maps");

/*
 * The devices are in an array and not in a hash map, because each packet needs two or three of
 * them and the verifier inlines a look-up in an array. A device is at one of DEVICE_PROBES
 * indexes, which start at its ifindex and are DEVICE_STRIDE apart.
 */
enum device_layout {
	DEVICE_PROBES = 4,
	DEVICE_STRIDE = 1031,
	DEVICE_SLOTS = 4096,
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, DEVICE_SLOTS);
	__type(key, __u32);
	__type(value, struct device);
} devices SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct settings);
} settings SEC(".maps");

/*
 * A next hop that a packet was recently sent to; see hop_used_this_tick(). Only the programs write
 * this map.
 */
struct recent_hop {
	__u64 used_at;
	__be32 addr[4];
	__u32 ifindex;
	__u32 pad;
};

#define RECENT_HOPS 256

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, RECENT_HOPS);
	__type(key, __u32);
	__type(value, struct recent_hop);
} recent_hops SEC(".maps");

/* These unused variables put the two enums in the BTF, from which bpf2go makes Go constants. */
const enum device_layout *device_layout_type __attribute__((unused));
const enum slot_layout *slot_layout_type __attribute__((unused));

/*
 * Returns the index of an address's slot. Adjacent addresses get adjacent slots, so those of one
 * subnet do not collide. slotOf in loader/fastpath must compute the same.
 */
static __always_inline __u32 slot_of(enum family family, const __be32 *addr)
{
	__u32 sum = bpf_ntohl(addr[0]);

	if (family == V6) {
		sum = sum * SLOT_FACTOR + bpf_ntohl(addr[1]);
		sum = sum * SLOT_FACTOR + bpf_ntohl(addr[2]);
		sum = sum * SLOT_FACTOR + bpf_ntohl(addr[3]);
	}
	/* A hash of the high bits gives each subnet another starting point. */
	sum += ((sum >> SLOT_BITS) * SLOT_FACTOR) >> (32 - SLOT_BITS);
	return sum % (1 << SLOT_BITS) + (family == V6 ? 1 << SLOT_BITS : 0);
}

static __always_inline bool same_address(enum family family, const __be32 *a, const __be32 *b)
{
	if (family == V4)
		return a[0] == b[0];
	return !((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]));
}

/* Copies a map's target for a key to *target. Returns false if the map has none. */
static __always_inline bool copy_target(void *map, const void *key, struct target *target)
{
	const struct target *found = bpf_map_lookup_elem(map, key);

	if (!found)
		return false;
	*target = *found;
	return true;
}

/* Finds the target for exactly this address: in its slot if possible, or else in the hash map. */
static __always_inline bool find_address(enum family family, const __be32 *addr,
					 struct target *target)
{
	__u32 index = slot_of(family, addr);
	const struct slot *slot = bpf_map_lookup_elem(&slots, &index);

	*target = (struct target){};
	if (slot) {
		/* As with a seqlock, the copy is good if the version is even and stays the same. */
		__u8 version = slot->version;

		load_fence();
		if (same_address(family, slot->addr, addr))
			*target = slot->target;
		load_fence();
		if (!unlikely((version & 1) || version != slot->version))
			return target->kind != 0;
	}
	return copy_target(family == V4 ? (void *)&addresses4 : &addresses6, addr, target);
}

/* Finds the target with the longest prefix that holds an address. */
static __always_inline bool find_target(enum family family, const struct prefix *key,
					struct target *target)
{
	return find_address(family, key->addr, target) ||
	       copy_target(family == V4 ? (void *)&subnets4 : &subnets6, key, target);
}

static __always_inline const struct route *find_route(enum family family, const struct prefix *key)
{
	return bpf_map_lookup_elem(family == V4 ? (void *)&routes4 : &routes6, key);
}

static __always_inline const struct device *find_device(__u32 ifindex)
{
#pragma unroll
	for (__u32 probe = 0; probe < DEVICE_PROBES; probe++) {
		__u32 index = (ifindex + probe * DEVICE_STRIDE) % DEVICE_SLOTS;
		const struct device *device = bpf_map_lookup_elem(&devices, &index);

		if (device && device->ifindex == ifindex)
			return device;
	}
	return NULL;
}

static __always_inline const struct settings *find_settings(void)
{
	__u32 key = 0;

	return bpf_map_lookup_elem(&settings, &key);
}

/* Checks that the agent allows forwarding, and has said so recently. */
static __always_inline enum verdict check_lease(const struct settings *settings, __u64 now)
{
	if (unlikely(!settings->running))
		return PASSED_STANDING_DOWN;
	if (unlikely(now >= settings->lease_end))
		return PASSED_LEASE_EXPIRED;
	return CONTINUE;
}
