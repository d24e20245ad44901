package ovsdb

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const (
	defaultPort   = "6640"
	defaultRunDir = "/var/run/openvswitch"
)

var (
	hostName  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}$`)
	zoneName  = regexp.MustCompile(`^[A-Za-z0-9_.-]*$`)
	clusterID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// remote is one server.
type remote struct {
	scheme string
	// address is a socket's absolute path, or host:port.
	address string
}

func (r remote) String() string { return r.scheme + ":" + r.address }

// endpoint is the remote as libovsdb wants it: a URL.
func (r remote) endpoint() string {
	if r.scheme == "unix" {
		return (&url.URL{Scheme: r.scheme, Path: r.address}).String()
	}
	return r.String()
}

// remotes is a list of servers that hold the same database.
type remotes struct {
	members []remote
	// cluster, if set, is the only cluster ID to accept.
	cluster string
}

// parseRemotes reads the syntax of ovsdb(7): unix:FILE, tcp:HOST[:PORT],
// ssl:HOST[:PORT] and cid:UUID, separated by commas or spaces.
func parseRemotes(list string) (remotes, error) {
	var all remotes
	for _, item := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		var err error
		switch scheme, rest, _ := strings.Cut(item, ":"); scheme {
		case "unix":
			rest, err = socketPath(rest)
			all.members = append(all.members, remote{scheme, rest})
		case "tcp", "ssl":
			rest, err = hostPort(rest)
			all.members = append(all.members, remote{scheme, rest})
		case "cid":
			if all.cluster = strings.ToLower(rest); !clusterID.MatchString(all.cluster) {
				err = errors.New("the cluster ID is not a UUID")
			}
		default:
			err = errors.New("it must start with unix:, tcp: or ssl: to name a server")
		}
		if err != nil {
			return remotes{}, fmt.Errorf("remote %.100q: %w", item, err)
		}
	}
	if len(all.members) == 0 {
		return remotes{}, fmt.Errorf("remote %.100q names no server", list)
	}
	return all, nil
}

func socketPath(path string) (string, error) {
	if path == "" {
		return "", errors.New("the socket's path is missing")
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(cmp.Or(os.Getenv("OVS_RUNDIR"), defaultRunDir), path)
	}
	return filepath.Abs(path)
}

func hostPort(s string) (string, error) {
	host, port := s, ""
	// The last colon starts the port even without brackets, as in the Python
	// library of Open vSwitch.
	if i := strings.LastIndexByte(s, ':'); i >= 0 && !strings.HasSuffix(s, "]") {
		host, port = s[:i], s[i+1:]
	}
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	ip, err := netip.ParseAddr(host)
	if isIP := err == nil && zoneName.MatchString(ip.Zone()); !isIP && !hostName.MatchString(host) {
		return "", fmt.Errorf("%.100q is not an IP address or a host name", host)
	}
	port = cmp.Or(port, defaultPort)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", fmt.Errorf("%.20q is not a port number", port)
	}
	return net.JoinHostPort(host, port), nil
}
