package traffic

import (
	"encoding/binary"
	"net"
	"net/netip"
	"testing"

	"pgregory.net/rapid"
)

var someMAC = net.HardwareAddr{2, 0, 0, 0, 0, 1}

// intact checks an Internet checksum by another arithmetic than the code's own.
func intact(data []byte) bool {
	total := 0
	for i := 0; i < len(data); i += 2 {
		total += int(binary.BigEndian.Uint16(data[i:]))
	}
	return total%0xffff == 0
}

func TestFramesAreWellFormed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		addresses := rapid.SliceOfN(rapid.Byte(), 2*size, 2*size).Draw(t, "addresses")
		src, _ := netip.AddrFromSlice(addresses[:size])
		dst, _ := netip.AddrFromSlice(addresses[size:])
		f := NewFrame(someMAC, someMAC, src, dst)

		header, length := f[14:54], 10
		lengthField := header[4:]
		if size == 4 {
			header, length = f[14:34], 50
			lengthField = header[2:]
			if !intact(header) {
				t.Errorf("the header checksum is wrong: %x", f)
			}
		}
		udp := f[14+len(header):]
		if string(header[len(header)-2*size:]) != string(addresses) || int(binary.BigEndian.Uint16(lengthField)) != length {
			t.Errorf("the addresses or the length are wrong: %x", f)
		}
		pseudo := append(addresses, 0, 17, 0, byte(len(udp)))
		if !intact(append(pseudo, udp...)) || binary.BigEndian.Uint16(udp[6:]) == 0 {
			t.Errorf("the UDP checksum is wrong: %x", f)
		}
	})
}

func TestArrangeIsEven(t *testing.T) {
	for _, n := range []int{1, 10, batch, 100, 1000} {
		frames := make([]Frame, n)
		for i := range frames {
			frames[i] = binary.BigEndian.AppendUint16(nil, uint16(i))
		}
		ring := arrange(frames)
		counts := map[string]int{}
		for _, f := range ring {
			counts[string(f)]++
		}
		if len(ring) < batch || len(counts) != n {
			t.Errorf("%d frames became %d, of which %d differ", n, len(ring), len(counts))
		}
		for _, count := range counts {
			if count*n != len(ring) {
				t.Fatalf("of %d frames, one is %d times in a ring of %d", n, count, len(ring))
			}
		}
	}
}
