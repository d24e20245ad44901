// Package object holds the flow cache's programs, compiled for both byte orders, and
// their generated bindings.
package object

//go:generate go tool bpf2go -cc clang-14 -strip llvm-strip-14 -output-stem flowcache FlowCache ../../../bpf/flowcache/flowcache.c -- -mcpu=v3 -Wall -Wextra -Werror -nostdinc
