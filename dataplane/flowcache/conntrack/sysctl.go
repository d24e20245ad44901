package conntrack

import (
	"fmt"
	"os"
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
	closeTimeout          sysctl = "net.netfilter.nf_conntrack_tcp_timeout_close"
	udpTimeout            sysctl = "net.netfilter.nf_conntrack_udp_timeout"
	udpStreamTimeout      sysctl = "net.netfilter.nf_conntrack_udp_timeout_stream"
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
	seconds, err := readSysctls(establishedTimeout, unacknowledgedTimeout, closeTimeout, udpTimeout, udpStreamTimeout)
	duration := func(name sysctl) time.Duration { return time.Duration(seconds[name]) * time.Second }
	return flowcache.Timeouts{
		TCPEstablished:    duration(establishedTimeout),
		TCPUnacknowledged: duration(unacknowledgedTimeout),
		TCPClose:          duration(closeTimeout),
		UDP:               duration(udpTimeout),
		UDPStream:         duration(udpStreamTimeout),
	}, err
}
