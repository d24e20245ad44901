/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Ordering of loads, for readers that take no lock. */
#pragma once

#include "kernel.h"

/* Set by the loader on a CPU that may reorder loads. Elsewhere the verifier removes the fences. */
const volatile bool reorders_loads;

/*
 * No load crosses this. BPF has no fence instruction, but an atomic that returns
 * a value is fully ordered, and on the stack it contends with nobody.
 */
static __always_inline void load_fence(void)
{
	barrier();
	if (reorders_loads) {
		__u64 scratch = 0;

		__sync_lock_test_and_set(&scratch, 1);
		asm volatile("" : : "r"(&scratch) : "memory");
	}
	barrier();
}
