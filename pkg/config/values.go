package config

import (
	"errors"
	"fmt"
	"log/syslog"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/google/shlex"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/loader/flowcache"
	"ovn-bgp-agent/pkg/config/oslo"
	"ovn-bgp-agent/pkg/ovsdb/remote"
)

// This file holds the parsers of the common kinds of value, and the functions that combine parsers.
// A message cuts the text that it quotes short, as with %.60q, since a bad value can be of any length.

// oneOf joins choices for a message, as in "a, b or c".
func oneOf[T ~string](choices []T) string {
	words := make([]string, len(choices))
	for i, c := range choices {
		words[i] = string(c)
	}
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// choice returns a parser that accepts exactly one of the choices.
func choice[T ~string](choices ...T) parser[T] {
	return func(s string) (T, error) {
		if !slices.Contains(choices, T(s)) {
			return "", fmt.Errorf("%.60q is not %s", s, oneOf(choices))
		}
		return T(s), nil
	}
}

// optional returns a parser that also accepts an empty text, and gives the zero value for it.
func optional[T any](parse parser[T]) parser[T] {
	return func(s string) (T, error) {
		if s == "" {
			var unset T
			return unset, nil
		}
		return parse(s)
	}
}

// listOf returns a parser for a comma-separated list, given the parser for one item.
func listOf[T any](parse parser[T]) parser[[]T] {
	return func(s string) ([]T, error) {
		var list []T
		for _, item := range oslo.List(s) {
			value, err := parse(item)
			if err != nil {
				return nil, err
			}
			list = append(list, value)
		}
		return list, nil
	}
}

// integer returns a parser for a whole number from lowest to highest.
func integer(lowest, highest int64) parser[int64] {
	return func(s string) (int64, error) { return parseInteger(s, lowest, highest) }
}

func parseInteger(s string, lowest, highest int64) (int64, error) {
	n, err := oslo.Int(s)
	if err != nil {
		return 0, err
	}
	if n < lowest || n > highest {
		return 0, fmt.Errorf("%d is not between %d and %d", n, lowest, highest)
	}
	return n, nil
}

// seconds returns a parser for a whole number of seconds from lowest to highest.
func seconds(lowest, highest int64) parser[time.Duration] {
	return duration(time.Second, lowest, highest)
}

// duration returns a parser for a whole number of a unit of time, from lowest to highest.
func duration(unit time.Duration, lowest, highest int64) parser[time.Duration] {
	return func(s string) (time.Duration, error) {
		n, err := parseInteger(s, lowest, highest)
		return time.Duration(n) * unit, err
	}
}

// errNotPositive is for an interval that is empty, zero or negative. The loader only warns of it and
// uses the default, because the Python agent starts with such a value.
var errNotPositive = errors.New("not a positive number of seconds")

// parseInterval reads a positive number of seconds.
func parseInterval(s string) (time.Duration, error) {
	n, err := oslo.Int(s)
	if err != nil && !errors.Is(err, oslo.ErrNoValue) {
		return 0, err
	}
	if n <= 0 {
		return 0, fmt.Errorf("%.60q is %w", s, errNotPositive)
	}
	// Operators write a huge number for "never". It must not overflow into a tiny interval.
	return time.Duration(min(n, math.MaxInt32)) * time.Second, nil
}

// parseTable reads the number of a routing table.
func parseTable(s string) (state.Table, error) {
	n, err := parseInteger(s, 1, math.MaxUint32)
	if err != nil {
		return 0, err
	}
	if n >= 253 && n <= 255 {
		return 0, fmt.Errorf("table %d is one of the kernel's own (253 to 255)", n)
	}
	return state.Table(n), nil
}

// parseAS reads an AS number. As FRR does, it takes both the plain notation, like 65546, and the
// dotted one, like 1.10 (RFC 5396).
func parseAS(s string) (uint32, error) {
	var number uint64
	var err error
	if highText, lowText, dotted := strings.Cut(s, "."); dotted {
		high, highErr := strconv.ParseUint(highText, 10, 16)
		low, lowErr := strconv.ParseUint(lowText, 10, 16)
		number = high<<16 | low
		err = errors.Join(highErr, lowErr)
	} else {
		number, err = strconv.ParseUint(s, 10, 32)
	}
	if err != nil || number == 0 {
		return 0, fmt.Errorf("%.60q is not an AS number from 1 to 4294967295", s)
	}
	return uint32(number), nil
}

// parseAddr reads an IP address. An IPv4-mapped IPv6 address becomes an IPv4 address.
func parseAddr(s string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(s)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("%.60q is not an IP address", s)
	}
	return addr.Unmap(), nil
}

// parsePrefix reads an IP prefix, which may have host bits.
func parsePrefix(s string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%.60q is not an IP prefix", s)
	}
	return prefix, nil
}

func parseRouterID(s string) (netip.Addr, error) {
	id, err := netip.ParseAddr(s)
	if err != nil || !id.Is4() || id.IsUnspecified() {
		return netip.Addr{}, fmt.Errorf("%.60q is not a router ID, which is written like an IPv4 address", s)
	}
	return id, nil
}

// parseRemote reads the address of an OVSDB server, or those of a cluster's members. It drops spaces
// and empty items.
func parseRemote(s string) (Remote, error) {
	members := slices.DeleteFunc(oslo.List(s), func(member string) bool { return member == "" })
	if len(members) == 0 {
		return "", oslo.ErrNoValue
	}
	list := strings.Join(members, ",")
	if _, err := remote.Parse(list); err != nil {
		return "", err
	}
	return Remote(list), nil
}

// parsePort reads a TCP or UDP port.
func parsePort(s string) (uint16, error) {
	n, err := parseInteger(s, 1, math.MaxUint16)
	return uint16(n), err
}

// hasComment reports whether a value seems to end in a comment. oslo.config has no such comments, and
// takes the whole line for the value.
func hasComment(s string) bool {
	return slices.ContainsFunc([]string{" #", " ;", "\t#", "\t;"}, func(mark string) bool {
		return strings.Contains(s, mark)
	})
}

// parseLine reads free text, such as a path. It refuses a value that has taken in a comment or, by an
// indent, the next line.
func parseLine(s string) (string, error) {
	if strings.ContainsFunc(s, unicode.IsControl) || hasComment(s) {
		return "", fmt.Errorf("%.80q holds more than one value", s)
	}
	return s, nil
}

// parseSocketPath reads the path of a Unix socket.
func parseSocketPath(s string) (string, error) {
	const maxLength = 107 // The size of sun_path in struct sockaddr_un, less the closing NUL.
	if !strings.HasPrefix(s, "/") || len(s) > maxLength {
		return "", fmt.Errorf("%.60q is not an absolute path of at most %d bytes", s, maxLength)
	}
	return parseLine(s)
}

// parseCommand splits a command line into words, with the quoting rules of a shell.
func parseCommand(s string) ([]string, error) {
	words, err := shlex.Split(s)
	if err != nil {
		return nil, fmt.Errorf("%.80q is not a command line: %w", s, err)
	}
	return words, nil
}

// parseAdvertiseSubnets reads advertisement_method_tenant_networks, and returns true for "subnet".
func parseAdvertiseSubnets(s string) (bool, error) {
	parseMethod := choice("host", "subnet")
	method, err := parseMethod(s)
	return method == "subnet", err
}

// parseFlowCacheMode reads "auto" or a boolean. Like a boolean, "auto" may be in any case.
func parseFlowCacheMode(s string) (state.FlowCacheMode, error) {
	if strings.EqualFold(s, "auto") {
		return state.FlowCacheAuto, nil
	}
	on, err := oslo.Bool(s)
	if err != nil {
		return state.FlowCacheOff, fmt.Errorf("%.60q is not auto, true or false", s)
	}
	if on {
		return state.FlowCacheOn, nil
	}
	return state.FlowCacheOff, nil
}

// parseFlows reads the size of the flow cache.
func parseFlows(s string) (int, error) {
	n, err := parseInteger(s, flowcache.MinFlows, flowcache.MaxFlows)
	return int(n), err
}

// parseBGPDriver accepts only "frr". The option bgp_driver comes from a fork of the Python agent that
// can announce through Kubernetes resources. A file that asks for that must not seem to work here.
func parseBGPDriver(s string) (string, error) {
	if s != "frr" {
		const unsupported = "the backend %.60q is not supported; remove the option and set bgp_speaker to frr or gobgp"
		return "", fmt.Errorf(unsupported, s)
	}
	return s, nil
}

var facilities = map[string]syslog.Priority{
	"KERN":     syslog.LOG_KERN,
	"USER":     syslog.LOG_USER,
	"MAIL":     syslog.LOG_MAIL,
	"DAEMON":   syslog.LOG_DAEMON,
	"AUTH":     syslog.LOG_AUTH,
	"SYSLOG":   syslog.LOG_SYSLOG,
	"LPR":      syslog.LOG_LPR,
	"NEWS":     syslog.LOG_NEWS,
	"UUCP":     syslog.LOG_UUCP,
	"CRON":     syslog.LOG_CRON,
	"AUTHPRIV": syslog.LOG_AUTHPRIV,
	"FTP":      syslog.LOG_FTP,
	"LOCAL0":   syslog.LOG_LOCAL0,
	"LOCAL1":   syslog.LOG_LOCAL1,
	"LOCAL2":   syslog.LOG_LOCAL2,
	"LOCAL3":   syslog.LOG_LOCAL3,
	"LOCAL4":   syslog.LOG_LOCAL4,
	"LOCAL5":   syslog.LOG_LOCAL5,
	"LOCAL6":   syslog.LOG_LOCAL6,
	"LOCAL7":   syslog.LOG_LOCAL7,
}

// parseFacility reads the name of a syslog facility in any case, with or without "LOG_".
func parseFacility(s string) (syslog.Priority, error) {
	name := strings.TrimPrefix(strings.ToUpper(s), "LOG_")
	facility, ok := facilities[name]
	if !ok {
		return 0, fmt.Errorf("%.60q is not a syslog facility such as LOG_USER, LOG_DAEMON or LOG_LOCAL0", s)
	}
	return facility, nil
}

// parseListenAddress reads ADDRESS:PORT, or ":PORT" for every address of the host.
func parseListenAddress(s string) (netip.AddrPort, error) {
	full := s
	if strings.HasPrefix(s, ":") {
		full = "[::]" + s
	}
	address, err := netip.ParseAddrPort(full)
	if err != nil || address.Port() == 0 {
		const invalid = "%.60q is not an address and a port, such as 127.0.0.1:9476, [::1]:9476 or :9476"
		return netip.AddrPort{}, fmt.Errorf(invalid, s)
	}
	return address, nil
}
