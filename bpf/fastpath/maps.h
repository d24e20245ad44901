/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the agent tells the programs, and how they look it up. */
#pragma once

#include "../fence.h"
#include "verdict.h"

/* A key of the prefix maps. The IPv4 maps read only the first word of addr. */
struct prefix {
	__u32 bits;
	__be32 addr[4];
};

enum target_kind {
	TARGET_PINNED = 1, /* Exposed, and the next hop's MAC is fixed. */
	TARGET_RESOLVED, /* Exposed, and the kernel resolves the next hop. */
	TARGET_HOST, /* In the local table. */
	TARGET_OVERLAP, /* Exposed, but claimed by two bridges. */
	TARGET_UNMANAGED, /* Steered by a rule or route that has no entry. */
} __attribute__((packed));

/*
 * An address or subnet that the main table does not decide. The agent settles
 * precedence between the local table and the bridges' tables before it writes,
 * so that one look-up answers for all of them.
 */
struct target {
	__u32 ifindex; /* The bridge, or its VLAN device. */
	__u32 bridge;
	__u32 table;
	__u8 mac[ETH_ALEN];
	__u16 vlan;
	enum target_kind kind;
	__u8 pad[3];
} __attribute__((aligned(8)));

/* What the FIB helper does not tell of a prefix in the main table. */
struct route {
	__u32 uplinks; /* The uplink_bit of each next hop's device. */
	__u32 mtu; /* Zero if the route sets none. */
	__u32 unicast;
};

enum device_flag {
	DEVICE_UPLINK = 1 << 0,
	DEVICE_ONLY_PATCH_PORTS = 1 << 1,
	DEVICE_FORWARDS4 = 1 << 2,
	DEVICE_FORWARDS6 = 1 << 3,
	DEVICE_RP_STRICT = 1 << 4,
	DEVICE_RP_LOOSE = 1 << 5,
	DEVICE_TOS_PRIORITY = 1 << 6,
};

struct device {
	__u32 ifindex;
	enum device_flag flags;
	__u32 uplink_bit;
	__u32 mtu4;
	__u32 mtu6;
	__u8 mac[ETH_ALEN];
	__u8 pad[6];
};

struct settings {
	/*
	 * The kernel reuses a freed element of a hash map or a trie at once, even
	 * while a program reads it. So the agent counts each write before making
	 * it, and a packet is forwarded only if the count stood still from before
	 * its first look-up until after its last.
	 */
	__u64 writes;
	__u64 lease_end; /* CLOCK_MONOTONIC, in nanoseconds. */
	__u32 running;
	__u32 least_route_mtu; /* No shorter packet can exceed a route's mtu. */
};

/* The loader sets max_entries. */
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
 * Looking in the two hash maps would be half of the programs' work, so this
 * array answers for them. Each address has one slot, which holds it or nothing.
 * While the version is odd the slot is being written, or is shared by several
 * addresses, and the hash map decides.
 */
struct slot {
	__u8 version;
	__u8 pad[7];
	__be32 addr[4];
	struct target target; /* Of no kind if the slot is empty. */
};

enum slot_layout {
	SLOT_BITS = 15, /* For each family. */
	SLOT_FACTOR = 0x61c88647,
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 2 << SLOT_BITS);
	__type(key, __u32);
	__type(value, struct slot);
} slots SEC(".maps");

/*
 * A packet needs two or three devices, and the verifier inlines an array's
 * look-up, so this is an array and not a hash. A device sits in one of
 * DEVICE_PROBES slots, DEVICE_STRIDE apart, starting at its ifindex.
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

/* A next hop that the kernel resolves. The programs keep these for themselves. */
struct recent_hop {
	__u64 at;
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

/* Puts the layouts' constants in the BTF, for the loader. */
const enum device_layout *device_layout_type __attribute__((unused));
const enum slot_layout *slot_layout_type __attribute__((unused));

/* The addresses of a subnet get adjacent slots, and so do not collide. */
static __always_inline __u32 slot_of(enum family family, const __be32 *addr)
{
	__u32 sum = bpf_ntohl(addr[0]);

	if (family == V6) {
		sum = sum * SLOT_FACTOR + bpf_ntohl(addr[1]);
		sum = sum * SLOT_FACTOR + bpf_ntohl(addr[2]);
		sum = sum * SLOT_FACTOR + bpf_ntohl(addr[3]);
	}
	sum += (sum >> SLOT_BITS) * SLOT_FACTOR >> (32 - SLOT_BITS);
	return sum % (1 << SLOT_BITS) + (family == V6 ? 1 << SLOT_BITS : 0);
}

static __always_inline bool same_address(enum family family, const __be32 *a, const __be32 *b)
{
	if (family == V4)
		return a[0] == b[0];
	return !((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]));
}

static __always_inline bool copy_target(void *map, const void *key, struct target *to)
{
	const struct target *found = bpf_map_lookup_elem(map, key);

	if (!found)
		return false;
	*to = *found;
	return true;
}

static __always_inline bool find_address(enum family family, const __be32 *addr, struct target *to)
{
	__u32 index = slot_of(family, addr);
	const struct slot *slot = bpf_map_lookup_elem(&slots, &index);

	*to = (struct target){};
	if (slot) {
		__u8 version = slot->version;

		load_fence();
		if (same_address(family, slot->addr, addr))
			*to = slot->target;
		load_fence();
		if (!rarely(version & 1 || version != slot->version))
			return to->kind;
	}
	return copy_target(family == V4 ? (void *)&addresses4 : &addresses6, addr, to);
}

static __always_inline bool find_target(enum family family, const struct prefix *key, struct target *to)
{
	return find_address(family, key->addr, to) || copy_target(family == V4 ? (void *)&subnets4 : &subnets6, key, to);
}

static __always_inline const struct route *find_route(enum family family, const struct prefix *key)
{
	return bpf_map_lookup_elem(family == V4 ? (void *)&routes4 : &routes6, key);
}

static __always_inline const struct device *find_device(__u32 ifindex)
{
#pragma unroll
	for (__u32 probe = 0; probe < DEVICE_PROBES; probe++) {
		__u32 slot = (ifindex + probe * DEVICE_STRIDE) % DEVICE_SLOTS;
		const struct device *device = bpf_map_lookup_elem(&devices, &slot);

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

static __always_inline enum verdict check_lease(const struct settings *settings, __u64 now)
{
	if (rarely(!settings->running))
		return PASSED_STANDING_DOWN;
	if (rarely(now >= settings->lease_end))
		return PASSED_LEASE_EXPIRED;
	return CONTINUE;
}
