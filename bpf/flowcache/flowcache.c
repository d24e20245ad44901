// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The flow cache repeats for a flow's packets what the slow path has done to one of them. The slow
 * path is all that lies between two ends, each a VM's tap or an uplink: OVS, conntrack, Geneve and
 * the host's routing.
 *
 *  1. enter.h: at an ingress, a packet finds no entry. It is recorded as a miss, and goes on.
 *  2. probes.h: on its way, a probe notes its causes: the flows of OVS and the connections that
 *     decide its fate.
 *  3. leave.h: at an egress, the packet is compared with its record, and an entry is made.
 *  4. enter.h: the flow's next packets are rewritten in the same way, and are redirected.
 *
 * So a packet that the slow path drops makes no entry. An entry ends after its lifetime, when one of
 * its causes changes (causes.h), or when the host does (lease.h). What conntrack misses meanwhile is
 * kept in shadows (shadow.h), by which the agent corrects it (review.h).
 *
 * See docs/flow-cache.md.
 */
#include "enter.h"
#include "lease.h"
#include "leave.h"
#include "probes.h"
#include "review.h"

char program_license[] SEC("license") = "Dual BSD/GPL";
