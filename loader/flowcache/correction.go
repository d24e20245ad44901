package flowcache

import (
	"net/netip"
	"time"
)

// Timeouts are conntrack's sysctls that say how long an entry lives after its last packet.
type Timeouts struct {
	TCPEstablished, TCPUnacknowledged                           time.Duration
	TCPFinWait, TCPCloseWait, TCPLastAck, TCPTimeWait, TCPClose time.Duration
	UDP, UDPStream                                              time.Duration
}

// Correction is a change to one conntrack entry, which makes up for the packets that conntrack
// has not seen because the cache carried them.
type Correction struct {
	Zone     uint16
	Protocol uint8
	// Src and Dst are those of the entry's original direction.
	Src, Dst netip.AddrPort
	// Timeout is how long the entry is to live from now on. It is rounded to whole seconds.
	// Zero leaves the entry's timeout as it is.
	Timeout time.Duration

	// The following apply to TCP only, and the flags to both directions.

	// Loosen sets BE_LIBERAL, with which conntrack accepts segments outside the window that it knows.
	Loosen bool
	// ClearUnacknowledged clears DATA_UNACKNOWLEDGED, with which conntrack gives the entry a short timeout.
	ClearUnacknowledged bool
	// ClearMaxAck clears MAXACK_SET, with which conntrack judges a reset by the last acknowledgement that it saw.
	ClearMaxAck bool
	// Close sets the state to CLOSE, as a valid reset does.
	Close bool
}
