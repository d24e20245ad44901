package bugreport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cilium/ebpf"
)

const (
	programPrefix = "ovn_bgp_"
	// maxEntries keeps the flow cache's millions of slots out.
	maxEntries = 4096
)

// bpf lists the agent's programs, whichever process has loaded them, and their maps.
func bpf() string {
	l := listing{seen: map[ebpf.MapID]bool{}}
	id, err := ebpf.ProgramGetNextID(0)
	for ; err == nil; id, err = ebpf.ProgramGetNextID(id) {
		l.failed(l.program(id))
	}
	l.failed(err)
	return l.String()
}

type listing struct {
	strings.Builder
	seen map[ebpf.MapID]bool
}

// failed passes over the end of a list, and what has just been unloaded.
func (l *listing) failed(err error) {
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		fmt.Fprintln(l, "failed:", err)
	}
}

func (l *listing) program(id ebpf.ProgramID) error {
	p, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return err
	}
	defer p.Close()
	info, err := p.Info()
	if err != nil || !strings.HasPrefix(info.Name, programPrefix) {
		return err
	}
	maps, _ := info.MapIDs()
	fmt.Fprintf(l, "program %d %s, tag %s, maps %v\n", id, info.Name, info.Tag, maps)
	for _, id := range maps {
		l.failed(l.table(id))
	}
	return nil
}

func (l *listing) table(id ebpf.MapID) error {
	if l.seen[id] {
		return nil
	}
	l.seen[id] = true
	m, err := ebpf.NewMapFromID(id)
	if err != nil {
		return err
	}
	defer m.Close()
	info, err := m.Info()
	if err != nil {
		return err
	}
	fmt.Fprintf(l, "map %d %s, %v of at most %d entries\n", id, info.Name, info.Type, info.MaxEntries)
	var inner []ebpf.MapID
	key, err := m.NextKeyBytes(nil)
	for n := 0; err == nil && key != nil && n < maxEntries; key, err = m.NextKeyBytes(key) {
		value, _ := m.LookupBytes(key) // It is nil for an empty slot.
		if n++; strings.Trim(string(value), "\x00") != "" {
			fmt.Fprintf(l, "  %x: %.256x\n", key, value)
		}
		if value != nil && (info.Type == ebpf.ArrayOfMaps || info.Type == ebpf.HashOfMaps) {
			inner = append(inner, ebpf.MapID(binary.NativeEndian.Uint32(value)))
		}
	}
	for _, id := range inner {
		l.failed(l.table(id))
	}
	return err
}
