package conntrack

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"ovn-bgp-agent/loader/flowcache"
)

// sysctl is the name of one of conntrack's sysctls, as sysctl(8) writes it. Its value is a number.
type sysctl string

const (
	beLiberal             sysctl = "net.netfilter.nf_conntrack_tcp_be_liberal"
	ignoreInvalidReset    sysctl = "net.netfilter.nf_conntrack_tcp_ignore_invalid_rst"
	establishedTimeout    sysctl = "net.netfilter.nf_conntrack_tcp_timeout_established"
	unacknowledgedTimeout sysctl = "net.netfilter.nf_conntrack_tcp_timeout_unacknowledged"
)

func (s sysctl) path() string { return "/proc/sys/" + strings.ReplaceAll(string(s), ".", "/") }

func (s sysctl) write(value int) error { return os.WriteFile(s.path(), []byte(strconv.Itoa(value)), 0) }

func readSysctls(names ...sysctl) (map[sysctl]int, error) {
	values := map[sysctl]int{}
	for _, name := range names {
		text, err := os.ReadFile(name.path())
		if err != nil {
			return nil, fmt.Errorf("read conntrack's settings: %w", err)
		}
		values[name], err = strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
	}
	return values, nil
}

// ReadTimeouts reads the timeouts that conntrack gives to the entries of cached flows.
func ReadTimeouts() (flowcache.Timeouts, error) {
	var t flowcache.Timeouts
	fields := map[sysctl]*time.Duration{
		establishedTimeout:    &t.TCPEstablished,
		unacknowledgedTimeout: &t.TCPUnacknowledged,
		"net.netfilter.nf_conntrack_tcp_timeout_fin_wait":   &t.TCPFinWait,
		"net.netfilter.nf_conntrack_tcp_timeout_close_wait": &t.TCPCloseWait,
		"net.netfilter.nf_conntrack_tcp_timeout_last_ack":   &t.TCPLastAck,
		"net.netfilter.nf_conntrack_tcp_timeout_time_wait":  &t.TCPTimeWait,
		"net.netfilter.nf_conntrack_tcp_timeout_close":      &t.TCPClose,
		"net.netfilter.nf_conntrack_udp_timeout":            &t.UDP,
		"net.netfilter.nf_conntrack_udp_timeout_stream":     &t.UDPStream,
	}
	seconds, err := readSysctls(slices.Collect(maps.Keys(fields))...)
	for name, field := range fields {
		*field = time.Duration(seconds[name]) * time.Second
	}
	return t, err
}
