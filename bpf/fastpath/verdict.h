/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The verdicts that the fast path can reach on a packet, and their counters. */
#pragma once

#include "../wire.h"

/*
 * A FORWARDED packet is redirected to another device, and a PASSED one is left to the kernel.
 * docs/fast-path.md explains each. The loader derives the counters' names in the status and the
 * metrics from these names, so they must not change.
 */
enum verdict {
	CONTINUE, /* A check has found nothing wrong. This is never a packet's final verdict. */

	FORWARDED_OUTBOUND,
	FORWARDED_INBOUND,
	FORWARDED_LOCAL,

	PASSED_NOT_IP,
	PASSED_NOT_EXPOSED,
	PASSED_HOST_ADDRESS,
	PASSED_TAGGED,
	PASSED_FOREIGN_MAC,
	PASSED_STANDING_DOWN,
	PASSED_LEASE_EXPIRED,
	PASSED_UNKNOWN_DEVICE,
	PASSED_FORWARDING_OFF,
	PASSED_BAD_HEADER,
	PASSED_BAD_LENGTH,
	PASSED_BAD_CHECKSUM,
	PASSED_IP_OPTIONS,
	PASSED_EXTENSION_HEADER,
	PASSED_FRAGMENT,
	PASSED_TTL_EXPIRED,
	PASSED_MULTICAST,
	PASSED_LINK_LOCAL,
	PASSED_MARTIAN,
	PASSED_NEIGHBOUR_DISCOVERY,
	PASSED_OTHER_GSO,
	PASSED_LOCAL_SOURCE,
	PASSED_RP_FILTER,
	PASSED_OVERLAP,
	PASSED_UNMANAGED,
	PASSED_SAME_DEVICE,
	PASSED_TOO_BIG,
	PASSED_NO_ROUTE,
	PASSED_NO_NEIGHBOUR,
	PASSED_NOT_UPLINK,
	PASSED_NO_MEMORY,
	PASSED_MAPS_CHANGED,

	VERDICTS
};

/* The number of packets with each verdict. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, VERDICTS);
	__type(key, enum verdict);
	__type(value, __u64);
} counters SEC(".maps");

static __always_inline bool is_forwarded(enum verdict verdict)
{
	return verdict <= FORWARDED_LOCAL;
}

/*
 * Counts a verdict and returns its tc action. Both programs return only through this function, so
 * they can never drop a packet.
 */
static __always_inline int count_verdict(enum verdict verdict)
{
	enum verdict key = verdict;
	__u64 *count = bpf_map_lookup_elem(&counters, &key);

	if (count)
		*count += 1;
	return is_forwarded(verdict) ? TC_ACT_REDIRECT : TC_ACT_UNSPEC;
}
