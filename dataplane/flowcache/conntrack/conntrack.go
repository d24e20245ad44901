// Package conntrack keeps the kernel's connection tracking true while the flow cache carries
// packets past it. It corrects single entries over ctnetlink, and sets no sysctl for that. It also
// gives back the sysctls that an earlier release has set for its cache.
//
// Each function acts on the network namespace of the thread that calls it. A [Table] stays with the
// namespace in which it was opened.
package conntrack

import (
	"errors"
	"fmt"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/nlsock"
	"ovn-bgp-agent/loader/flowcache"
)

// Table is the kernel's table of connections. It belongs to one goroutine.
type Table struct {
	sender *nlsock.Sender
}

// Open returns the Table, which the caller must close.
func Open() (*Table, error) {
	sender, err := nlsock.OpenSender(unix.NETLINK_NETFILTER)
	if err != nil {
		return nil, fmt.Errorf("open conntrack: %w", err)
	}
	return &Table{sender: sender}, nil
}

// Close closes the Table's socket.
func (t *Table) Close() { t.sender.Close() }

// Correct applies the corrections in their order. It never creates an entry, and an entry that is gone
// is no error. A correction that the kernel refuses does not stop the others; the first such error is returned.
func (t *Table) Correct(corrections []flowcache.Correction) error {
	var refusal error
	var withoutTimeout []flowcache.Correction

	build := func(i int, buffer []byte) nlsock.Message {
		return nlsock.Message{Type: messageNew, Data: appendCorrection(buffer, &corrections[i])}
	}
	failed := func(i int, err error) {
		c := corrections[i]
		switch {
		case isGone(err):
		case errors.Is(err, unix.EPERM) && c.Timeout != 0:
			// Someone has fixed the entry's timeout, and the kernel has stopped before it came to the rest.
			c.Timeout = 0
			withoutTimeout = append(withoutTimeout, c)
		case refusal == nil:
			refusal = fmt.Errorf("correct the conntrack entry %v: %w", keyOf(&c), err)
		}
	}
	if err := t.sender.Send(len(corrections), build, failed); err != nil {
		return fmt.Errorf("correct conntrack entries: %w", err)
	}

	if len(withoutTimeout) > 0 {
		return errors.Join(refusal, t.Correct(withoutTimeout))
	}
	return refusal
}

// isGone reports whether the kernel's error says that an entry does not exist, or is being deleted.
func isGone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ETIME) }

// Create adds an entry without NAT, which expires after a second.
func Create(key Key) error {
	data := appendKey(nil, key)
	data = appendTuple(data, nl.CTA_TUPLE_REPLY, key.Protocol, key.Dst, key.Src)
	data = appendTimeout(data, time.Second)

	request := nlsock.Message{Type: messageNew, Flags: unix.NLM_F_CREATE | unix.NLM_F_EXCL, Data: data}
	if err := nlsock.Do(unix.NETLINK_NETFILTER, request); err != nil {
		return fmt.Errorf("create the conntrack entry %v: %w", key, err)
	}
	return nil
}

// Delete removes an entry, if it exists.
func Delete(key Key) error {
	err := nlsock.Do(unix.NETLINK_NETFILTER, nlsock.Message{Type: messageDelete, Data: appendKey(nil, key)})
	if err != nil && !isGone(err) {
		return fmt.Errorf("delete the conntrack entry %v: %w", key, err)
	}
	return nil
}
