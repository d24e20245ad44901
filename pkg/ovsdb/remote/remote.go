// Package remote says where an OVSDB database is and how to authenticate to it. It parses
// the connection strings of ovsdb(7), and builds the TLS settings of an ssl: connection.
// It opens no connection.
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
	"slices"
	"strconv"
	"strings"
)

const (
	defaultPort = "6640"
	// defaultRunDir is where a relative socket path starts, unless OVS_RUNDIR is set.
	defaultRunDir = "/var/run/openvswitch"
)

var (
	hostName  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}$`)
	zoneName  = regexp.MustCompile(`^[A-Za-z0-9_.-]*$`)
	clusterID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

var errClusterID = errors.New("the cluster ID is not a UUID")

// Server is the address of one ovsdb-server.
type Server struct {
	// Scheme is "unix", "tcp" or "ssl".
	Scheme string `json:"scheme"`
	// Address is a socket's absolute path, or host:port.
	Address string `json:"address"`
}

// String returns the server in the notation of ovsdb(7).
func (s Server) String() string { return s.Scheme + ":" + s.Address }

// URL returns the server in the notation of libovsdb, which parses an endpoint as a URL.
func (s Server) URL() string {
	if s.Scheme != "unix" {
		return s.String()
	}
	escaped := url.URL{Scheme: s.Scheme, Path: s.Address}
	return escaped.String()
}

// List holds servers that have the same database, such as the members of a Raft cluster.
type List struct {
	Members []Server `json:"members,omitempty"`
	// Cluster, if set, is the only cluster ID to accept.
	Cluster string `json:"cluster,omitempty"`
}

// UsesTLS reports whether a member is reached by ssl:.
func (l List) UsesTLS() bool {
	return slices.ContainsFunc(l.Members, func(s Server) bool { return s.Scheme == "ssl" })
}

// Validate refuses a List that Parse could not have returned. It is for a List that comes
// from another process.
func (l List) Validate() error {
	if l.Cluster != "" && !clusterID.MatchString(l.Cluster) {
		return errClusterID
	}
	for _, member := range l.Members {
		parsed, err := parseServer(member.String())
		if err != nil {
			return err
		}
		if parsed != member {
			return fmt.Errorf("%.80q is not in its full form", member)
		}
	}
	return nil
}

// Parse reads unix:PATH, tcp:HOST[:PORT], ssl:HOST[:PORT] and cid:UUID,
// separated by commas or spaces.
func Parse(text string) (List, error) {
	var list List
	for _, item := range strings.Fields(strings.ReplaceAll(text, ",", " ")) {
		id, isClusterID := strings.CutPrefix(item, "cid:")
		if isClusterID {
			list.Cluster = strings.ToLower(id)
			if !clusterID.MatchString(list.Cluster) {
				return List{}, fmt.Errorf("%w, in %.80q", errClusterID, item)
			}
			continue
		}

		server, err := parseServer(item)
		if err != nil {
			return List{}, err
		}
		list.Members = append(list.Members, server)
	}

	if len(list.Members) == 0 {
		return List{}, fmt.Errorf("%.80q names no server", text)
	}
	return list, nil
}

func parseServer(item string) (Server, error) {
	scheme, address, _ := strings.Cut(item, ":")
	var err error
	switch scheme {
	case "unix":
		address, err = parseSocketPath(address)
	case "tcp", "ssl":
		address, err = parseHostPort(address)
	default:
		return Server{}, fmt.Errorf("%.80q is not unix:PATH, tcp:HOST:PORT or ssl:HOST:PORT", item)
	}
	if err != nil {
		return Server{}, fmt.Errorf("%w, in %.80q", err, item)
	}
	return Server{Scheme: scheme, Address: address}, nil
}

// parseSocketPath returns the absolute path. As for the tools of Open vSwitch, a relative
// path starts at their run directory.
func parseSocketPath(path string) (string, error) {
	if path == "" {
		return "", errors.New("the socket's path is missing")
	}
	if !filepath.IsAbs(path) {
		runDir := cmp.Or(os.Getenv("OVS_RUNDIR"), defaultRunDir)
		path = filepath.Join(runDir, path)
	}
	return filepath.Abs(path)
}

// parseHostPort returns host:port as the net package takes it.
func parseHostPort(text string) (string, error) {
	host, port := splitHostPort(text)

	ip, err := netip.ParseAddr(host)
	isIP := err == nil && zoneName.MatchString(ip.Zone())
	if !isIP && !hostName.MatchString(host) {
		return "", fmt.Errorf("%.100q is not an IP address or a host name", host)
	}

	port = cmp.Or(port, defaultPort)
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return "", fmt.Errorf("port of %s: %.20q is not a number from 1 to 65535", host, port)
	}
	return net.JoinHostPort(host, port), nil
}

// splitHostPort returns an empty port if text has none. The last colon starts the port
// even in an IPv6 address without brackets, as in the Python library of Open vSwitch.
func splitHostPort(text string) (host, port string) {
	host = text
	colon := strings.LastIndexByte(text, ':')
	if colon >= 0 && !strings.HasSuffix(text, "]") {
		host = text[:colon]
		port = text[colon+1:]
	}
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	return host, port
}
