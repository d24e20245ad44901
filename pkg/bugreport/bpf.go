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
	// programPrefix begins the name of each of the agent's eBPF programs.
	programPrefix = "ovn_bgp_"
	// maxEntries limits how many entries of a map are read. The flow cache's maps can have millions.
	maxEntries = 4096
)

// describeBPF lists the agent's programs and their maps, whichever process has loaded them.
func describeBPF() string {
	l := bpfListing{listed: map[ebpf.MapID]bool{}}
	id, err := ebpf.ProgramGetNextID(0)
	for err == nil {
		l.addError(l.addProgram(id))
		id, err = ebpf.ProgramGetNextID(id)
	}
	l.addError(err)
	return l.String()
}

// bpfListing is the text of bpf.txt.
type bpfListing struct {
	strings.Builder
	// listed holds the maps that are in the text already, since programs share maps.
	listed map[ebpf.MapID]bool
}

// addError notes a failure. ErrNotExist is none: it means the end of the list of programs,
// or that a program or a map has just been unloaded.
func (l *bpfListing) addError(err error) {
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		fmt.Fprintln(l, "failed:", err)
	}
}

// addProgram lists a program with its maps, if the program is one of the agent's.
func (l *bpfListing) addProgram(id ebpf.ProgramID) error {
	program, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return err
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		return err
	}
	if !strings.HasPrefix(info.Name, programPrefix) {
		return nil
	}

	mapIDs, _ := info.MapIDs()
	fmt.Fprintf(l, "program %d %s, tag %s, maps %v\n", id, info.Name, info.Tag, mapIDs)
	for _, mapID := range mapIDs {
		l.addError(l.addMap(mapID))
	}
	return nil
}

// addMap lists a map with its entries, and then the maps that it holds.
func (l *bpfListing) addMap(id ebpf.MapID) error {
	if l.listed[id] {
		return nil
	}
	l.listed[id] = true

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
	innerMaps, err := l.addEntries(m)
	for _, inner := range innerMaps {
		l.addError(l.addMap(inner))
	}
	return err
}

// addEntries lists in hexadecimal those of the first maxEntries entries that are not all zero.
// For a map of maps, it returns the IDs of the inner maps.
func (l *bpfListing) addEntries(m *ebpf.Map) (innerMaps []ebpf.MapID, err error) {
	holdsMaps := m.Type() == ebpf.ArrayOfMaps || m.Type() == ebpf.HashOfMaps
	key, err := m.NextKeyBytes(nil)
	for range maxEntries {
		if err != nil || key == nil {
			break
		}
		value, _ := m.LookupBytes(key) // The value is nil for an empty slot.
		if strings.Trim(string(value), "\x00") != "" {
			fmt.Fprintf(l, "  %x: %.256x\n", key, value)
		}
		if holdsMaps && value != nil {
			innerMaps = append(innerMaps, ebpf.MapID(binary.NativeEndian.Uint32(value)))
		}
		key, err = m.NextKeyBytes(key)
	}
	return innerMaps, err
}
