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
	"ovn-bgp-agent/pkg/config/oslo"
	"ovn-bgp-agent/pkg/ovsdb/remote"
)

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

func choice[T ~string](choices ...T) func(string) (T, error) {
	return func(s string) (T, error) {
		if !slices.Contains(choices, T(s)) {
			return "", fmt.Errorf("%.60q is not %s", s, oneOf(choices))
		}
		return T(s), nil
	}
}

// optional reads an empty value as unset.
func optional[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(s string) (unset T, _ error) {
		if s == "" {
			return unset, nil
		}
		return parse(s)
	}
}

func listOf[T any](parse func(string) (T, error)) func(string) ([]T, error) {
	return func(s string) ([]T, error) {
		var list []T
		for _, item := range oslo.List(s) {
			v, err := parse(item)
			if err != nil {
				return nil, err
			}
			list = append(list, v)
		}
		return list, nil
	}
}

func integer(lowest, highest int64) func(string) (int64, error) {
	return func(s string) (int64, error) {
		n, err := oslo.Int(s)
		if err == nil && (n < lowest || n > highest) {
			return 0, fmt.Errorf("%d is not between %d and %d", n, lowest, highest)
		}
		return n, err
	}
}

func seconds(lowest, highest int64) func(string) (time.Duration, error) {
	return func(s string) (time.Duration, error) {
		n, err := integer(lowest, highest)(s)
		return time.Duration(n) * time.Second, err
	}
}

// errNotPositive only warns, because the Python agent starts with such a value.
var errNotPositive = errors.New("not a positive number of seconds")

func parseInterval(s string) (time.Duration, error) {
	n, err := oslo.Int(s)
	if errors.Is(err, oslo.ErrNoValue) || err == nil && n <= 0 {
		return 0, fmt.Errorf("%.60q is %w", s, errNotPositive)
	}
	// A row of nines stands for "never", and must not overflow into "always".
	return time.Duration(min(n, math.MaxInt32)) * time.Second, err
}

func parseTable(s string) (state.Table, error) {
	n, err := integer(1, math.MaxUint32)(s)
	if n >= 253 && n <= 255 {
		return 0, fmt.Errorf("table %d is one of the kernel's own (253 to 255)", n)
	}
	return state.Table(n), err
}

// parseAS takes the plain and the dotted notation, as FRR does.
func parseAS(s string) (uint32, error) {
	n, err := strconv.ParseUint(s, 10, 32)
	if high, low, dotted := strings.Cut(s, "."); dotted {
		h, errHigh := strconv.ParseUint(high, 10, 16)
		l, errLow := strconv.ParseUint(low, 10, 16)
		n, err = h<<16|l, errors.Join(errHigh, errLow)
	}
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%.60q is not an AS number from 1 to 4294967295", s)
	}
	return uint32(n), nil
}

func parseAddr(s string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(s)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("%.60q is not an IP address", s)
	}
	return addr.Unmap(), nil
}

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

func parseRemote(s string) (Remote, error) {
	members := slices.DeleteFunc(oslo.List(s), func(m string) bool { return m == "" })
	if len(members) == 0 {
		return "", oslo.ErrNoValue
	}
	list := strings.Join(members, ",")
	if _, err := remote.Parse(list); err != nil {
		return "", err
	}
	return Remote(list), nil
}

func parsePort(s string) (uint16, error) {
	n, err := integer(1, math.MaxUint16)(s)
	return uint16(n), err
}

func hasComment(s string) bool {
	return slices.ContainsFunc([]string{" #", " ;", "\t#", "\t;"}, func(mark string) bool {
		return strings.Contains(s, mark)
	})
}

// parseLine takes any text but the kinds that have swallowed a comment or the
// next option.
func parseLine(s string) (string, error) {
	if strings.ContainsFunc(s, unicode.IsControl) || hasComment(s) {
		return "", fmt.Errorf("%.80q holds more than one value", s)
	}
	return s, nil
}

func parseSocketPath(s string) (string, error) {
	const longest = 107 // sun_path, less its NUL.
	if !strings.HasPrefix(s, "/") || len(s) > longest {
		return "", fmt.Errorf("%.60q is not an absolute path of at most %d bytes", s, longest)
	}
	return parseLine(s)
}

func parseCommand(s string) ([]string, error) {
	words, err := shlex.Split(s)
	if err != nil {
		return nil, fmt.Errorf("%.80q is not a command line: %w", s, err)
	}
	return words, nil
}

func parseAdvertiseSubnets(s string) (bool, error) {
	method, err := choice("host", "subnet")(s)
	return method == "subnet", err
}

// parseBGPDriver guards against files written for a fork of the Python agent,
// which announces through Kubernetes resources.
func parseBGPDriver(s string) (string, error) {
	if s != "frr" {
		return "", fmt.Errorf("the backend %.60q is not supported; remove the option and set bgp_speaker to frr or gobgp", s)
	}
	return s, nil
}

var facilities = map[string]syslog.Priority{
	"KERN": syslog.LOG_KERN, "USER": syslog.LOG_USER, "MAIL": syslog.LOG_MAIL, "DAEMON": syslog.LOG_DAEMON,
	"AUTH": syslog.LOG_AUTH, "SYSLOG": syslog.LOG_SYSLOG, "LPR": syslog.LOG_LPR, "NEWS": syslog.LOG_NEWS,
	"UUCP": syslog.LOG_UUCP, "CRON": syslog.LOG_CRON, "AUTHPRIV": syslog.LOG_AUTHPRIV, "FTP": syslog.LOG_FTP,
	"LOCAL0": syslog.LOG_LOCAL0, "LOCAL1": syslog.LOG_LOCAL1, "LOCAL2": syslog.LOG_LOCAL2, "LOCAL3": syslog.LOG_LOCAL3,
	"LOCAL4": syslog.LOG_LOCAL4, "LOCAL5": syslog.LOG_LOCAL5, "LOCAL6": syslog.LOG_LOCAL6, "LOCAL7": syslog.LOG_LOCAL7,
}

func parseFacility(s string) (syslog.Priority, error) {
	facility, ok := facilities[strings.TrimPrefix(strings.ToUpper(s), "LOG_")]
	if !ok {
		return 0, fmt.Errorf("%.60q is not a syslog facility such as LOG_USER, LOG_DAEMON or LOG_LOCAL0", s)
	}
	return facility, nil
}

// parseListenAddress takes ":PORT" for every address of the host.
func parseListenAddress(text string) (netip.AddrPort, error) {
	full := text
	if strings.HasPrefix(text, ":") {
		full = "[::]" + text
	}
	at, err := netip.ParseAddrPort(full)
	if err != nil || at.Port() == 0 {
		return netip.AddrPort{}, fmt.Errorf("%.60q is not an address and a port, such as 127.0.0.1:9476, [::1]:9476 or :9476", text)
	}
	return at, nil
}
