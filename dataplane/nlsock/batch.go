package nlsock

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/state"
)

// This file sends requests for learned routes to the kernel, many with each system call.
//
// The kernel copies a request's sequence number into the event that it causes. The upper half of that number
// marks the agent's own requests, so that their events can be told from those of other programs.

const (
	markMask uint32 = 0xffff_0000
	// loudMark is for a request whose event is passed on, and quietMark for one whose event is dropped.
	loudMark  uint32 = 0xffb2_0000
	quietMark uint32 = 0xffb3_0000

	// maxRequestsPerSend is small enough for a socket's default buffer to hold an error for each request.
	maxRequestsPerSend = 64
)

// ManyLearnedRoutes is the type of the event that stands for all quiet requests of a batch. It has no data,
// belongs to the topic [Routes], and reaches only the listeners of the process that has sent the batch.
const ManyLearnedRoutes = unix.RTM_GETROUTE

// Request adds, replaces or deletes a learned route.
type Request struct {
	Type  uint16
	Flags uint16
	Data  []byte
	// Quiet keeps the request's event from the listeners of every agent process.
	Quiet bool
}

// IsOwn reports whether an event was caused by a [Request].
func (m Message) IsOwn() bool { return m.Sequence&markMask == loudMark }

// Batcher sends requests. It belongs to one goroutine.
type Batcher struct {
	sender    *Sender
	namespace namespaceID
}

// OpenBatcher returns a Batcher, which the caller must close.
func OpenBatcher() (*Batcher, error) {
	namespace, err := currentNamespace()
	if err != nil {
		return nil, err
	}
	sender, err := OpenSender(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	return &Batcher{sender: sender, namespace: namespace}, nil
}

// Close closes the Batcher's socket.
func (b *Batcher) Close() error { return b.sender.Close() }

// Send has the kernel carry out the requests in their order, and calls failed with the index of each one
// that it refuses. After an error, it is unknown which were carried out.
func (b *Batcher) Send(requests []Request, failed func(index int, err error)) error {
	if slices.ContainsFunc(requests, func(r Request) bool { return r.Quiet }) {
		defer publish(b.namespace, Message{Type: ManyLearnedRoutes})
	}
	build := func(index int, _ []byte) Message {
		r := requests[index]
		mark := loudMark
		if r.Quiet {
			mark = quietMark
		}
		return Message{Type: r.Type, Flags: r.Flags, Sequence: mark, Data: r.Data}
	}
	return b.sender.Send(len(requests), build, failed)
}

// parseError decodes struct nlmsgerr, and the explanation that the kernel may have added.
func parseError(data Bytes) error {
	errno := unix.Errno(-data.Uint32At(0))
	explanation := data.From(unix.SizeofNlMsgerr).Attr(unix.NLMSGERR_ATTR_MSG).String()
	if explanation == "" {
		return errno
	}
	return fmt.Errorf("%s (%w)", explanation, errno)
}

// quietFilter is the socket filter that drops the events of quiet requests, before they take any room or
// wake anyone.
func quietFilter() []bpf.RawInstruction {
	const sequenceOffset = 8 // In struct nlmsghdr.
	// A filter loads numbers in network byte order, and netlink has them in the host's.
	asLoaded := func(n uint32) uint32 { return binary.BigEndian.Uint32(binary.NativeEndian.AppendUint32(nil, n)) }
	program, _ := bpf.Assemble([]bpf.Instruction{ // These instructions are valid.
		bpf.LoadAbsolute{Off: sequenceOffset, Size: 4},
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: asLoaded(markMask)},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: asLoaded(quietMark), SkipTrue: 3},
		bpf.LoadAbsolute{Off: unix.NLMSG_HDRLEN + RtmProtocol, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: state.LearnedProtocol, SkipTrue: 1},
		bpf.RetConstant{Val: 0},
		bpf.RetConstant{Val: math.MaxUint32},
	})
	return program
}
