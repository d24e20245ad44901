//go:build lab

package fastpath

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

func loadForTest(t *testing.T) *Programs {
	p, err := Load(64)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return p
}

// frameTo has a bare IP header, with no checksum.
func frameTo(dst netip.Addr) []byte {
	if dst.Is4() {
		return slices.Concat(make([]byte, 12), []byte{8, 0, 0x45, 0, 0, 20, 0, 0, 0, 0, 64, unix.IPPROTO_NONE, 0, 0, 203, 0, 113, 1}, dst.AsSlice())
	}
	src := netip.MustParseAddr("2001:db8::1")
	return slices.Concat(make([]byte, 12), []byte{0x86, 0xdd, 0x60, 0, 0, 0, 0, 0, unix.IPPROTO_NONE, 64}, src.AsSlice(), dst.AsSlice())
}

// rivals returns addresses that have one slot.
func rivals(first string, count int) (all []netip.Addr) {
	for addr := netip.MustParseAddr(first); len(all) < count; addr = addr.Next() {
		if len(all) == 0 || slotOf(addr) == slotOf(all[0]) {
			all = append(all, addr)
		}
	}
	return all
}

// The programs tell these kinds apart by counter, with nothing else set up.
var counterOf = map[TargetKind]string{0: "not_exposed", Host: "host_address", Overlap: "overlap", Unmanaged: "unmanaged"}

func TestProgramsFindWhatWasSet(t *testing.T) {
	p, random := loadForTest(t), rand.New(rand.NewPCG(1, 1))
	addrs := slices.Concat(rivals("198.18.0.1", 3), rivals("2001:db8:a:b:c:d:e:f", 3),
		[]netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified(), netip.MustParseAddr("192.0.2.1")})
	want := map[netip.Prefix]Target{}
	for step := range 200 {
		addr := addrs[random.IntN(len(addrs))]
		prefix := netip.PrefixFrom(addr, addr.BitLen())
		if want[prefix] = (Target{Kind: Host + TargetKind(random.IntN(3))}); random.IntN(2) == 0 {
			delete(want, prefix)
		}
		if err := p.SetTargets(want); err != nil {
			t.Fatal(err)
		}
		for _, addr := range addrs {
			_, before, errBefore := p.Counters()
			_, _, errRun := p.program(UplinkHook).Test(frameTo(addr))
			_, after, errAfter := p.Counters()
			if err := errors.Join(errBefore, errRun, errAfter); err != nil {
				t.Fatal(err)
			}
			if counter := counterOf[want[netip.PrefixFrom(addr, addr.BitLen())].Kind]; after[counter] != before[counter]+1 {
				t.Fatalf("step %d: %s is not counted as %s with the targets %v", step, addr, counter, want)
			}
		}
	}
}

// While a rival comes and goes, and takes over the memory of replaced elements,
// no packet is forwarded as if it were the rival's.
func TestSlotsChangeUnderTraffic(t *testing.T) {
	p := loadForTest(t)
	addrs := rivals("2001:db8::", 3)
	first, second, absent := netip.PrefixFrom(addrs[0], 128), netip.PrefixFrom(addrs[1], 128), addrs[2]
	rival := Target{Kind: Permanent, Bridge: bridge, Device: bridge}
	if err := errors.Join(p.SetTargets(map[netip.Prefix]Target{first: {Kind: Host}}), p.SetDevices(testDevices), p.Renew(time.Hour)); err != nil {
		t.Fatal(err)
	}
	var sender sync.WaitGroup
	stop, sent := make(chan struct{}), uint64(0)
	sender.Go(func() {
		const repeat = 1000
		for {
			for _, addr := range []netip.Addr{first.Addr(), absent} {
				if _, err := p.program(UplinkHook).Run(&ebpf.RunOptions{Data: frameTo(addr), Repeat: repeat}); err != nil {
					t.Error(err)
				}
			}
			sent += repeat
			select {
			case <-stop:
				return
			default:
			}
		}
	})
	for range 5000 {
		if err := errors.Join(
			p.SetTargets(map[netip.Prefix]Target{first: {Kind: Host}, second: rival}),
			p.SetTargets(map[netip.Prefix]Target{first: {Kind: Host, Table: 1}}),
		); err != nil {
			t.Error(err)
			break
		}
	}
	close(stop)
	sender.Wait()
	forwarded, passed, err := p.Counters()
	t.Logf("%d packets met a change", passed["maps_changed"])
	if err != nil || forwarded["inbound"] != 0 || passed["not_exposed"] < sent {
		t.Errorf("of %d packets each to a host address and an unknown one, forwarded %v, passed %v, error %v", sent, forwarded, passed, err)
	}
}
