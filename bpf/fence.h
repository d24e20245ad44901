/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A memory fence, for programs that read a map without a lock while it may be written. */
#pragma once

#include "kernel.h"

/*
 * The loader sets this on a CPU that may reorder loads, such as arm64. On other CPUs the verifier
 * removes the fences as dead code.
 */
const volatile bool reorders_loads;

/*
 * Keeps the compiler and the CPU from moving a load across this call. BPF has no fence
 * instruction, but an atomic operation that returns a value is fully ordered. Its operand is on
 * the stack, so that no other CPU contends for the cache line.
 */
static __always_inline void load_fence(void)
{
	barrier();
	if (reorders_loads) {
		__u64 scratch = 0;

		__sync_lock_test_and_set(&scratch, 1);
		/* The compiler must not drop the exchange as having no effect. */
		asm volatile("" : : "r"(&scratch) : "memory");
	}
	barrier();
}
