package nlsock

import (
	"encoding/binary"
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sys/unix"
)

var (
	ip     = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

func attr(kind uint16, value ...[]byte) []byte { return AppendAttr(nil, kind, slices.Concat(value...)) }
func number(n uint32) []byte                   { return binary.NativeEndian.AppendUint32(nil, n) }
func addr(text string) []byte                  { return ip(text).AsSlice() }

func via6(gateway string) []byte {
	return attr(unix.RTA_VIA, binary.NativeEndian.AppendUint16(nil, unix.AF_INET6), addr(gateway))
}

func encode(header any, attrs ...[]byte) []byte {
	data, err := binary.Append(nil, binary.NativeEndian, header)
	if err != nil {
		panic(err)
	}
	return append(data, slices.Concat(attrs...)...)
}

func nexthop(ifindex int32, flags uint8, attrs []byte) []byte {
	return encode(unix.RtNexthop{Len: uint16(unix.SizeofRtNexthop + len(attrs)), Flags: flags, Ifindex: ifindex}, attrs)
}

var routeCases = map[string]struct {
	data []byte
	// want is nil if the message is to be refused.
	want *Route
}{
	"a default route has no destination": {
		encode(unix.RtMsg{Family: unix.AF_INET, Table: 254, Protocol: 3, Type: unix.RTN_UNICAST},
			attr(unix.RTA_GATEWAY, addr("192.0.2.1")), attr(unix.RTA_OIF, number(2))),
		&Route{Table: 254, To: prefix("0.0.0.0/0"), Protocol: 3, Type: unix.RTN_UNICAST, Hops: []Hop{{2, ip("192.0.2.1"), false}}},
	},
	"IPv6 in a table past 255, with what the kernel always adds": {
		encode(unix.RtMsg{Family: unix.AF_INET6, Dst_len: 64, Table: unix.RT_TABLE_COMPAT, Flags: unix.RTNH_F_DEAD},
			attr(unix.RTA_TABLE, number(1000)), attr(unix.RTA_DST, addr("2001:db8::")), attr(unix.RTA_PRIORITY, number(1024)),
			attr(unix.RTA_PREFSRC, addr("2001:db8::1")), attr(unix.RTA_OIF, number(3)),
			attr(unix.RTA_CACHEINFO, make([]byte, 32)), attr(unix.RTA_PREF, []byte{0})),
		&Route{Table: 1000, To: prefix("2001:db8::/64"), Metric: 1024, Source: ip("2001:db8::1"), Hops: []Hop{{Device: 3, Dead: true}}},
	},
	"an IPv6 gateway for IPv4": {
		encode(unix.RtMsg{Family: unix.AF_INET}, via6("fe80::1"), attr(unix.RTA_OIF, number(2))),
		&Route{To: prefix("0.0.0.0/0"), Hops: []Hop{{2, ip("fe80::1"), false}}},
	},
	"multipath": {
		encode(unix.RtMsg{Family: unix.AF_INET, Dst_len: 24}, attr(unix.RTA_DST, addr("198.51.100.0")), attr(unix.RTA_MULTIPATH,
			nexthop(2, 0, attr(unix.RTA_GATEWAY, addr("192.0.2.1"))), nexthop(3, unix.RTNH_F_DEAD, via6("fe80::1")), nexthop(4, 0, nil))),
		&Route{To: prefix("198.51.100.0/24"), Multipath: true, Hops: []Hop{{2, ip("192.0.2.1"), false}, {3, ip("fe80::1"), true}, {Device: 4}}},
	},
	"a nexthop object": {
		encode(unix.RtMsg{Family: unix.AF_INET}, attr(attrNexthopID, number(7))),
		&Route{To: prefix("0.0.0.0/0"), NexthopID: 7},
	},
	"an MTU": {
		encode(unix.RtMsg{Family: unix.AF_INET}, attr(unix.RTA_METRICS|unix.NLA_F_NESTED, attr(unix.RTAX_MTU, number(1400)))),
		&Route{To: prefix("0.0.0.0/0"), MTU: 1400, HasOtherOptions: true},
	},
	"an attribute from a future kernel": {
		encode(unix.RtMsg{Family: unix.AF_INET}, attr(200, number(1))),
		&Route{To: prefix("0.0.0.0/0"), HasOtherOptions: true},
	},
	"a tunnel": {
		encode(unix.RtMsg{Family: unix.AF_INET}, attr(unix.RTA_ENCAP, number(1))),
		&Route{To: prefix("0.0.0.0/0"), Encapsulates: true},
	},
	"a TOS":              {encode(unix.RtMsg{Family: unix.AF_INET, Tos: 16}), &Route{To: prefix("0.0.0.0/0"), Selective: true}},
	"a source prefix":    {encode(unix.RtMsg{Family: unix.AF_INET6, Src_len: 48}), &Route{To: prefix("::/0"), Selective: true}},
	"a cached exception": {encode(unix.RtMsg{Family: unix.AF_INET6, Flags: unix.RTM_F_CLONED}), nil},
	"MPLS":               {encode(unix.RtMsg{Family: unix.AF_MPLS}), nil},
	"too long a prefix":  {encode(unix.RtMsg{Family: unix.AF_INET, Dst_len: 33}), nil},
	"nothing":            {nil, nil},
}

func TestParseRoute(t *testing.T) {
	for name, tt := range routeCases {
		var got *Route
		if route, ok := ParseRoute(tt.data); ok {
			got = &route
		}
		// The conversion hides Route.Equal, so that a failure names the field.
		type fields Route
		if diff := cmp.Diff((*fields)(tt.want), (*fields)(got), cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestEqualComparesEveryField(t *testing.T) {
	full := reflect.ValueOf(Route{1, prefix("::/0"), 1, 1, 1, 1, ip("::1"), []Hop{{}}, 1, true, true, true, true})
	for i := range full.NumField() {
		var route Route
		reflect.ValueOf(&route).Elem().Field(i).Set(full.Field(i))
		if route.Equal(Route{}) {
			t.Errorf("Equal ignores %s", full.Type().Field(i).Name)
		}
	}
}

func FuzzParseRoute(f *testing.F) {
	for _, tt := range routeCases {
		f.Add(tt.data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		buffer := slices.Clone(data)
		route, ok := ParseRoute(buffer)
		if !ok {
			return
		}
		if !route.To.IsValid() || route.To != route.To.Masked() || route.To.Addr().Is4() != (data[RtmFamily] == unix.AF_INET) {
			t.Errorf("the destination is %v", route.To)
		}
		if len(route.Hops) > len(data)/unix.SizeofRtNexthop {
			t.Errorf("%d bytes gave %d hops", len(data), len(route.Hops))
		}
		clear(buffer)
		if again, _ := ParseRoute(data); !route.Equal(again) {
			t.Errorf("the route depends on its buffer: %+v, then %+v", again, route)
		}
	})
}

func TestParseAddress(t *testing.T) {
	for _, tt := range []struct {
		want  string
		attrs [][]byte
	}{
		{"192.0.2.7/24", [][]byte{attr(unix.IFA_ADDRESS, addr("192.0.2.7")), attr(unix.IFA_LOCAL, addr("192.0.2.7"))}},
		{"192.0.2.7/32", [][]byte{attr(unix.IFA_ADDRESS, addr("198.51.100.1")), attr(unix.IFA_LOCAL, addr("192.0.2.7"))}},
		{"2001:db8::7/24", [][]byte{attr(unix.IFA_ADDRESS, addr("2001:db8::7"))}},
		{"2001:db8::7/128", [][]byte{attr(unix.IFA_LOCAL, addr("2001:db8::7")), attr(unix.IFA_ADDRESS, addr("2001:db8::1"))}},
	} {
		data := encode(unix.IfAddrmsg{Prefixlen: 24, Index: 9}, tt.attrs...)
		if got := ParseAddress(data); got != prefix(tt.want) || Ifindex(data) != 9 {
			t.Errorf("got %v on device %d, want %s on 9", got, Ifindex(data), tt.want)
		}
	}
}
