// Package object holds the programs of bpf/, compiled for both byte orders,
// and their generated bindings. They are committed so that a build needs only Go.
package object

//go:generate go tool bpf2go -cc clang-14 -strip llvm-strip-14 -type target_kind -type device_flag -type device_layout -type slot_layout -output-stem fastpath FastPath ../../../bpf/fastpath/fastpath.c -- -mcpu=v3 -Wall -Wextra -Werror -nostdinc
