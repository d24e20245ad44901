/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The part of the kernel's stable BPF interface that the programs use; see
 * include/uapi/linux/bpf.h. It is declared here because system headers would make the compiled
 * objects depend on the build machine.
 */
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16, __be16;
typedef unsigned int __u32, __be32;
typedef unsigned long long __u64;
typedef int __s32;
typedef _Bool bool;

#define false 0
#define true 1
#define NULL ((void *)0)
#define offsetof __builtin_offsetof
#define __always_inline inline __attribute__((always_inline))
#define __noinline __attribute__((noinline))
#define barrier() asm volatile("" ::: "memory")
#define unlikely(x) __builtin_expect(!!(x), 0)

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define bpf_htons(x) __builtin_bswap16(x)
#define bpf_htonl(x) __builtin_bswap32(x)
#else
#define bpf_htons(x) ((__u16)(x))
#define bpf_htonl(x) ((__u32)(x))
#endif
#define bpf_ntohs bpf_htons
#define bpf_ntohl bpf_htonl

/* These macros describe a map in BTF, as libbpf's macros of the same names do. */
#define SEC(name) __attribute__((section(name), used))
#define __uint(name, value) int(*name)[value]
#define __type(name, type) typeof(type) *name

#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_PERCPU_ARRAY 6
#define BPF_MAP_TYPE_LPM_TRIE 11
#define BPF_MAP_TYPE_QUEUE 22
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_F_NO_PREALLOC 1

#define TC_ACT_UNSPEC (-1) /* Go on with the next filter, and then with the kernel's own path. */
#define TC_ACT_SHOT 2
#define TC_ACT_REDIRECT 7

#define PACKET_HOST 0
#define PACKET_OTHERHOST 3

#define AF_INET 2
#define AF_INET6 10

/* The fields that no program reads are named "unused", and only keep the offsets right. */
struct __sk_buff {
	__u32 len;
	__u32 pkt_type;
	__u32 mark;
	__u32 unused1;
	__u32 protocol;
	__u32 vlan_present;
	__u32 vlan_tci;
	__u32 vlan_proto;
	__u32 priority;
	__u32 ingress_ifindex;
	__u32 ifindex;
	__u32 tc_index;
	__u32 unused2[5];
	__u32 hash;
	__u32 unused3;
	__u32 data;
	__u32 data_end;
	__u32 unused4[23];
	__u32 gso_size;
};
_Static_assert(offsetof(struct __sk_buff, data) == 76, "kernel ABI");
_Static_assert(offsetof(struct __sk_buff, gso_size) == 176, "kernel ABI");

/*
 * Reads skb->data and skb->data_end. This is assembly because clang may turn the same in C into
 * 32-bit moves, which the verifier refuses.
 */
static __always_inline void read_bounds(struct __sk_buff *skb, void **data, void **end)
{
	asm volatile("%0 = *(u32 *)(%2 + %3)\n\t"
		     "%1 = *(u32 *)(%2 + %4)"
		     : "=&r"(*data), "=r"(*end)
		     : "r"(skb),
		       "i"(offsetof(struct __sk_buff, data)),
		       "i"(offsetof(struct __sk_buff, data_end)));
}

#define BPF_CSUM_LEVEL_QUERY 0

#define BPF_ADJ_ROOM_MAC 1
#define BPF_F_ADJ_ROOM_ENCAP_L3_IPV4 (1ULL << 1)
#define BPF_F_ADJ_ROOM_ENCAP_L3_IPV6 (1ULL << 2)
#define BPF_F_ADJ_ROOM_ENCAP_L4_UDP (1ULL << 4)
#define BPF_F_ADJ_ROOM_ENCAP_L2_ETH (1ULL << 6)
#define BPF_F_ADJ_ROOM_DECAP_L3_IPV4 (1ULL << 7)
#define BPF_F_ADJ_ROOM_DECAP_L3_IPV6 (1ULL << 8)
#define BPF_F_ADJ_ROOM_ENCAP_L2(size) ((__u64)(size) << 56)

#define BPF_F_TUNINFO_IPV6 (1U << 0)
#define BPF_F_ZERO_CSUM_TX (1U << 1)
#define BPF_F_DONT_FRAGMENT (1U << 2)
#define BPF_F_TUNINFO_FLAGS (1U << 4)

/* An IPv4 address is the first element of its array, in the host's byte order. */
struct bpf_tunnel_key {
	__u32 tunnel_id;
	__u32 remote[4];
	__u8 tos;
	__u8 ttl;
	__be16 flags;
	__u32 label;
	__u32 local[4];
};

#define BPF_FIB_LOOKUP_DIRECT (1U << 0)
/* This flag came with Linux 6.5 and the stable 6.1 series. Older kernels refuse the look-up. */
#define BPF_FIB_LOOKUP_TBID (1U << 3)

#define BPF_FIB_LKUP_RET_SUCCESS 0
#define BPF_FIB_LKUP_RET_FWD_DISABLED 5
#define BPF_FIB_LKUP_RET_NO_NEIGH 7
#define BPF_FIB_LKUP_RET_FRAG_NEEDED 8

struct bpf_fib_lookup {
	__u8 family;
	__u8 l4_protocol;
	__be16 sport;
	__be16 dport;
	__u16 tot_len;
	__u32 ifindex;
	union {
		__u8 tos;
		__be32 flowinfo;
	};
	__be32 src[4];
	__be32 dst[4];
	__u32 tbid;
	__u8 smac[6];
	__u8 dmac[6];
} __attribute__((aligned(8)));
_Static_assert(sizeof(struct bpf_fib_lookup) == 64, "kernel ABI");

struct bpf_redir_neigh {
	__u32 family;
	__be32 addr[4];
};

/* The kernel's helpers, each with its number in enum bpf_func_id. See bpf-helpers(7). */
static void *(*const bpf_map_lookup_elem)(void *map, const void *key) = (void *)1;
static __u32 (*const bpf_get_smp_processor_id)(void) = (void *)8;
static long (*const bpf_skb_store_bytes)(struct __sk_buff *skb, __u32 offset, const void *from,
					 __u32 size, __u64 flags) = (void *)9;
static long (*const bpf_skb_vlan_push)(struct __sk_buff *skb, __be16 protocol,
				       __u16 tci) = (void *)18;
static long (*const bpf_skb_vlan_pop)(struct __sk_buff *skb) = (void *)19;
static long (*const bpf_skb_get_tunnel_key)(struct __sk_buff *skb, struct bpf_tunnel_key *key,
					    __u32 size, __u64 flags) = (void *)20;
static long (*const bpf_skb_set_tunnel_key)(struct __sk_buff *skb, struct bpf_tunnel_key *key,
					    __u32 size, __u64 flags) = (void *)21;
static long (*const bpf_redirect)(__u32 ifindex, __u64 flags) = (void *)23;
static long (*const bpf_skb_load_bytes)(struct __sk_buff *skb, __u32 offset, void *to,
					__u32 size) = (void *)26;
static long (*const bpf_skb_get_tunnel_opt)(struct __sk_buff *skb, void *options,
					    __u32 size) = (void *)29;
static long (*const bpf_skb_set_tunnel_opt)(struct __sk_buff *skb, void *options,
					    __u32 size) = (void *)30;
static long (*const bpf_skb_change_type)(struct __sk_buff *skb, __u32 type) = (void *)32;
static __u64 (*const bpf_get_current_task)(void) = (void *)35;
static long (*const bpf_skb_change_tail)(struct __sk_buff *skb, __u32 size,
					 __u64 flags) = (void *)38;
static long (*const bpf_skb_pull_data)(struct __sk_buff *skb, __u32 size) = (void *)39;
static long (*const bpf_csum_update)(struct __sk_buff *skb, __u32 sum) = (void *)40;
static long (*const bpf_set_hash)(struct __sk_buff *skb, __u32 hash) = (void *)48;
static long (*const bpf_skb_adjust_room)(struct __sk_buff *skb, __s32 change, __u32 mode,
					 __u64 flags) = (void *)50;
static long (*const bpf_fib_lookup)(struct __sk_buff *skb, struct bpf_fib_lookup *fib, int size,
				    __u32 flags) = (void *)69;
static long (*const bpf_map_push_elem)(void *map, const void *value, __u64 flags) = (void *)87;
static long (*const bpf_map_pop_elem)(void *map, void *value) = (void *)88;
static __u64 (*const bpf_jiffies64)(void) = (void *)118;
static long (*const bpf_ringbuf_output)(void *map, void *data, __u64 size,
					__u64 flags) = (void *)130;
static long (*const bpf_csum_level)(struct __sk_buff *skb, __u64 level) = (void *)135;
static long (*const bpf_redirect_neigh)(__u32 ifindex, struct bpf_redir_neigh *hop, int size,
					__u64 flags) = (void *)152;
static __u64 (*const bpf_ktime_get_coarse_ns)(void) = (void *)160;
static __u64 (*const bpf_get_attach_cookie)(void *context) = (void *)174;
static long (*const bpf_loop)(__u32 times, void *function, void *argument,
			      __u64 flags) = (void *)181;
