package vrffilter

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

var errNoNftables = errors.New("the kernel has no nftables")

// connect opens a socket for one comparison or one transaction. The caller must disconnect it.
func connect() (*nftables.Conn, error) {
	const (
		timeout = 30 * time.Second
		// A transaction must fit the send buffer whole. This size holds some 100,000 elements.
		sendBuffer = 8 << 20
	)
	configure := func(socket *netlink.Conn) error {
		// If this fails, the default size is still enough for a few hundred VNIs.
		_ = socket.SetWriteBuffer(sendBuffer)
		return socket.SetDeadline(time.Now().Add(timeout))
	}
	conn, err := nftables.New(nftables.AsLasting(), nftables.WithSockOptions(configure))
	if errors.Is(err, unix.EPROTONOSUPPORT) {
		return nil, errNoNftables
	}
	if err != nil {
		return nil, fmt.Errorf("open a netfilter socket: %w", err)
	}
	return conn, nil
}

// disconnect closes the socket. It ignores an error, because every reply has been read by then.
func disconnect(conn *nftables.Conn) { _ = conn.CloseLasting() }

// readTable looks the agent's table up. It returns nil if the kernel has nftables, but not the table.
func readTable(conn *nftables.Conn) (*nftables.Table, error) {
	found, err := conn.ListTableOfFamily(table.Name, table.Family)
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil, nil
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.EOPNOTSUPP):
		return nil, errNoNftables
	case err != nil:
		return nil, fmt.Errorf("look for the table: %w", err)
	}
	return found, nil
}

// hasChains reports whether the table has these chains, each with exactly its rules.
// The sets and the counter then exist too, because the rules refer to them.
func hasChains(conn *nftables.Conn, want []chain) (bool, error) {
	all, err := conn.ListChainsOfTableFamily(table.Family)
	if err != nil {
		return false, fmt.Errorf("list the chains: %w", err)
	}
	for _, c := range want {
		if !slices.ContainsFunc(all, func(got *nftables.Chain) bool { return sameChain(got, c.Chain) }) {
			return false, nil
		}
		rules, err := conn.GetRules(table, c.Chain)
		if err != nil {
			return false, fmt.Errorf("list the rules of chain %s: %w", c.Name, err)
		}
		if !slices.EqualFunc(rules, c.rules, sameRule) {
			return false, nil
		}
	}
	return true, nil
}

func sameChain(got, want *nftables.Chain) bool {
	return got.Table.Name == want.Table.Name && got.Name == want.Name &&
		reflect.DeepEqual(got.Hooknum, want.Hooknum) && reflect.DeepEqual(got.Policy, want.Policy)
}

func sameRule(got *nftables.Rule, want rule) bool {
	return slices.EqualFunc(readable(got.Exprs), readable(want), sameExpression)
}

// readable leaves out socket expressions, which the library writes but does not read back.
func readable(r rule) rule {
	return slices.DeleteFunc(slices.Clone(r), func(e expr.Any) bool {
		_, isSocket := e.(*expr.Socket)
		return isSocket
	})
}

func sameExpression(a, b expr.Any) bool {
	encodedA, errA := expr.Marshal(byte(table.Family), a)
	encodedB, errB := expr.Marshal(byte(table.Family), b)
	return errA == nil && errB == nil && bytes.Equal(encodedA, encodedB)
}

func readElements(conn *nftables.Conn) ([]element, error) {
	var all []element
	for _, name := range setNames {
		members, err := conn.GetSetElements(name.definition())
		if err != nil {
			return nil, fmt.Errorf("list the set %s: %w", name, err)
		}
		for _, m := range members {
			all = append(all, parseElement(name, m.Key))
		}
	}
	return all, nil
}

// readDropped reads the counter of dropped packets. It is zero without nftables or the table.
func readDropped() (uint64, error) {
	conn, err := connect()
	if errors.Is(err, errNoNftables) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer disconnect(conn)

	found, err := readTable(conn)
	if err != nil && !errors.Is(err, errNoNftables) {
		return 0, err
	}
	if found == nil {
		return 0, nil
	}

	object, err := conn.GetObject(&nftables.CounterObj{Table: table, Name: dropCounter})
	if err != nil {
		return 0, fmt.Errorf("read the counter: %w", err)
	}
	counter, isCounter := object.(*nftables.CounterObj)
	if !isCounter {
		return 0, errors.New("the table has no counter")
	}
	return counter.Packets, nil
}
