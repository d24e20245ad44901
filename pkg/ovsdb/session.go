package ovsdb

import (
	"context"
	"crypto/tls"
	"math"
	"net"
	"sync/atomic"
	"time"

	"ovn-bgp-agent/pkg/ovsdb/remote"
)

const (
	// dialTimeout keeps an unreachable member from holding up the others. It limits the
	// dial, and then all the requests that come before the download.
	dialTimeout = 10 * time.Second

	// maxReply limits the bytes that a server may send before the download. The largest
	// reply until then is a schema, of some 40 KiB. It also limits any reply that is
	// held as a whole.
	maxReply = 8 << 20

	// maxWrites limits the writes that may wait for a server. Those are a request and the replies to probes.
	maxWrites = 8
)

// A session is one connection to one server. It decodes rows as they arrive, and waits
// for the replies to its requests. It is for one goroutine, except for its atomic fields.
type session struct {
	db      Database
	opts    Options
	history *clusterHistory
	conn    net.Conn
	in      *scanner
	// readable is set while the goroutine of awaitInput has the scanner. That goroutine
	// closes it when input has arrived.
	readable chan struct{}
	// writing holds an element for each write that is under way, and writeErr is the first error of any.
	writing  chan struct{}
	writeErr atomic.Pointer[error]

	// sub is nil until the download starts.
	sub *subscription
	// emit receives each change that is read.
	emit func(Change)
	// lastTransaction is the ID of the last transaction that the server has named.
	lastTransaction string
	// advancedAfter is the time of the check after which the server first named that transaction.
	advancedAfter time.Time

	// checkedAt is when the last check of the server that succeeded was sent.
	checkedAt *time.Time
	// justChecked is set from a check that came along with other requests until the next request or check.
	justChecked bool

	// loaded is set once the Store has its rows. Until then, timeout limits the current
	// step as a whole. Afterwards, only silence is limited.
	loaded  bool
	timeout time.Duration
	// bytesLeft is how much more the server may send.
	bytesLeft int64

	// server is what the server last said of its copy of the database.
	server atomic.Pointer[serverRow]
	// lastHeard is when the server last sent anything.
	lastHeard atomic.Pointer[time.Time]
	// confirmedAt is checkedAt, once the Store has been given all that came before that check's reply.
	confirmedAt atomic.Pointer[time.Time]
	// rowCount is the number of rows in the subscription when the Store last caught up.
	rowCount atomic.Int64
}

// openSession connects to a server. The connection ends when ctx does, or when
// closeSession is called, which the caller must do in any case.
func openSession(
	ctx context.Context, server remote.Server, db Database, opts Options, history *clusterHistory,
) (_ *session, closeSession func(), _ error) {
	conn, err := dial(ctx, server, opts)
	if err != nil {
		return nil, nil, err
	}
	stopWatching := context.AfterFunc(ctx, func() { conn.Close() })
	closeSession = func() {
		stopWatching()
		conn.Close()
	}
	return newSession(conn, db, opts, history), closeSession, nil
}

func dial(ctx context.Context, server remote.Server, opts Options) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, min(dialTimeout, opts.Timeout))
	defer cancel()
	if server.Scheme != "ssl" {
		var dialer net.Dialer
		return dialer.DialContext(ctx, server.Scheme, server.Address)
	}

	config, err := opts.TLS.Config(server)
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{Config: config}
	return dialer.DialContext(ctx, "tcp", server.Address)
}

func newSession(conn net.Conn, db Database, opts Options, history *clusterHistory) *session {
	s := &session{
		db:        db,
		opts:      opts,
		history:   history,
		conn:      conn,
		writing:   make(chan struct{}, maxWrites),
		bytesLeft: maxReply,
	}
	s.in = newScanner(s)
	return s
}

// handshake starts the timeout for the steps before the download, and fails if the
// server's copy of the database must not be used.
func (s *session) handshake() error {
	if err := s.setTimeout(min(dialTimeout, s.opts.Timeout)); err != nil {
		return err
	}
	return s.checkServer()
}

// allowDownload lifts the limit on bytes, and starts the timeout for the download.
func (s *session) allowDownload() error {
	s.bytesLeft = math.MaxInt64
	return s.setTimeout(s.opts.Timeout)
}

func (s *session) setTimeout(timeout time.Duration) error {
	s.timeout = timeout
	return s.conn.SetDeadline(time.Now().Add(timeout))
}
