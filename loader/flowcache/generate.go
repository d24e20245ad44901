package flowcache

// The programs are compiled for both byte orders. The objects and their bindings, whose
// names begin with "bpf", are committed so that a build needs only Go.

//go:generate go tool bpf2go -cc clang-14 -strip llvm-strip-14 -output-stem flowcache bpf ../../bpf/flowcache/flowcache.c -- -mcpu=v3 -Wall -Wextra -Werror -nostdinc
