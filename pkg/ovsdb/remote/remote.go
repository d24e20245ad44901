// Package remote reads the notation of ovsdb(7) for where a database is.
package remote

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

// Server is one member of a List.
type Server struct {
	// Scheme is "unix", "tcp" or "ssl".
	Scheme string
	// Address is a socket's absolute path, or host:port.
	Address string
}

func (r Server) String() string { return r.Scheme + ":" + r.Address }

// URL is the form that libovsdb takes.
func (r Server) URL() string {
	if r.Scheme == "unix" {
		return (&url.URL{Scheme: r.Scheme, Path: r.Address}).String()
	}
	return r.String()
}

// List holds servers that have the same database.
type List struct {
	Members []Server
	// Cluster, if set, is the only cluster ID to accept.
	Cluster string
}

// Parse reads unix:PATH, tcp:HOST[:PORT], ssl:HOST[:PORT] and cid:UUID,
// separated by commas or spaces.
func Parse(list string) (List, error) {
	var all List
	for _, item := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		var err error
		switch scheme, rest, _ := strings.Cut(item, ":"); scheme {
		case "unix":
			rest, err = socketPath(rest)
			all.Members = append(all.Members, Server{scheme, rest})
		case "tcp", "ssl":
			rest, err = hostPort(rest)
			all.Members = append(all.Members, Server{scheme, rest})
		case "cid":
			if all.Cluster = strings.ToLower(rest); !clusterID.MatchString(all.Cluster) {
				err = errors.New("the cluster ID is not a UUID")
			}
		default:
			return List{}, fmt.Errorf("%.80q is not unix:PATH, tcp:HOST:PORT or ssl:HOST:PORT", item)
		}
		if err != nil {
			return List{}, fmt.Errorf("%w, in %.80q", err, item)
		}
	}
	if len(all.Members) == 0 {
		return List{}, fmt.Errorf("%.80q names no server", list)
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
		return "", fmt.Errorf("port of %s: %.20q is not a number from 1 to 65535", host, port)
	}
	return net.JoinHostPort(host, port), nil
}
