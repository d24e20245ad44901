package fastpath

// The programs are compiled for both byte orders. The objects and their bindings, whose
// names begin with "bpf", are committed so that a build needs only Go.

//go:generate go tool bpf2go -cc clang-14 -strip llvm-strip-14 -type target_kind -type device_flag -type device_layout -type slot_layout -output-stem fastpath bpf ../../bpf/fastpath/fastpath.c -- -mcpu=v3 -Wall -Wextra -Werror -nostdinc
