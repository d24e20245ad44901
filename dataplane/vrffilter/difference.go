package vrffilter

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"ovn-bgp-agent/dataplane/kernel"
	"ovn-bgp-agent/dataplane/state"
)

// This file compares the agent's nftables table with the wanted chains (rules.go) and sets (sets.go),
// and writes what differs.

// difference is what must be written to make the kernel's table the wanted one.
type difference struct {
	// op is what must happen to the table as a whole. An update deletes the table and
	// creates it again. op is empty if at most the sets' elements differ.
	op     state.Op
	chains []chain
	add    []element
	remove []element
}

// compare reads the table and returns how it differs from what the VRFs need. Without
// any VRF, a kernel that lacks nftables is no error.
func compare(vrfs []kernel.VRF) (difference, error) {
	d, err := compareWithKernel(vrfs)
	if len(vrfs) == 0 && errors.Is(err, errNoNftables) {
		return difference{}, nil
	}
	return d, err
}

func compareWithKernel(vrfs []kernel.VRF) (difference, error) {
	conn, err := connect()
	if err != nil {
		return difference{}, err
	}
	defer disconnect(conn)

	found, err := readTable(conn)
	switch {
	case err != nil:
		return difference{}, err
	case len(vrfs) == 0 && found == nil:
		return difference{}, nil
	case len(vrfs) == 0:
		return difference{op: state.Remove}, nil
	}

	ephemeral, err := readEphemeralPorts()
	if err != nil {
		return difference{}, err
	}
	wantChains := chains(ephemeral)
	wantElements := elementsOf(vrfs)
	if found == nil {
		return difference{op: state.Add, chains: wantChains, add: wantElements}, nil
	}

	intact, err := hasChains(conn, wantChains)
	if err != nil {
		return difference{}, err
	}
	// The agent sets no flag on its table. Someone else may have set "dormant", which turns it off.
	if !intact || found.Flags != 0 {
		return difference{op: state.Update, chains: wantChains, add: wantElements}, nil
	}

	haveElements, err := readElements(conn)
	if err != nil {
		return difference{}, err
	}
	return difference{add: without(wantElements, haveElements), remove: without(haveElements, wantElements)}, nil
}

// without returns the elements that are not among the others.
func without(elements, others []element) []element {
	excluded := make(map[element]bool, len(others))
	for _, e := range others {
		excluded[e] = true
	}
	return slices.DeleteFunc(slices.Clone(elements), func(e element) bool { return excluded[e] })
}

// changes describes the difference for the log and for a plan.
func (d difference) changes() []state.Change {
	var all []state.Change
	if d.op != "" {
		all = append(all, state.Change{Op: d.op, Object: "VRF filter: nftables table inet " + table.Name})
	}
	for _, e := range d.add {
		all = append(all, state.Change{Op: state.Add, Object: e.String()})
	}
	for _, e := range d.remove {
		all = append(all, state.Change{Op: state.Remove, Object: e.String()})
	}
	return all
}

// write sends one transaction, which the kernel applies whole or not at all.
func (d difference) write() error {
	if d.op == "" && len(d.add) == 0 && len(d.remove) == 0 {
		return nil
	}
	conn, err := connect()
	if err != nil {
		return err
	}
	defer disconnect(conn)
	err = d.queue(conn)
	if err != nil {
		return fmt.Errorf("encode the table: %w", err)
	}
	err = conn.Flush()
	if err == nil {
		return nil
	}

	// The library joins one error for each message that has failed. The first is the cause.
	var cause unix.Errno
	if errors.As(err, &cause) {
		err = cause
	}
	if d.op == state.Add && errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("write the table: %w; the kernel may lack the module nft_socket", err)
	}
	return fmt.Errorf("write the table: %w", err)
}

// queue adds the messages of the transaction to conn, and sends nothing yet.
func (d difference) queue(conn *nftables.Conn) error {
	if d.op == state.Remove || d.op == state.Update {
		conn.DelTable(table)
	}
	if d.op == state.Add || d.op == state.Update {
		err := queueTable(conn, d.chains)
		if err != nil {
			return err
		}
	}
	addErr := queueElements(d.add, conn.SetAddElements)
	removeErr := queueElements(d.remove, conn.SetDeleteElements)
	return errors.Join(addErr, removeErr)
}

func queueTable(conn *nftables.Conn, chains []chain) error {
	conn.CreateTable(table)
	conn.AddObj(&nftables.CounterObj{Table: table, Name: dropCounter})
	for _, name := range setNames {
		err := conn.AddSet(name.definition(), nil)
		if err != nil {
			return err
		}
	}
	// A chain must exist before a rule jumps to it.
	for _, c := range chains {
		conn.AddChain(c.Chain)
	}
	for _, c := range chains {
		for _, r := range c.rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: c.Chain, Exprs: r})
		}
	}
	return nil
}

func queueElements(elements []element, queue func(*nftables.Set, []nftables.SetElement) error) error {
	// The elements of one message must fit a netlink attribute, which ends at 64 KiB.
	const perMessage = 1000
	members := map[setName][]nftables.SetElement{}
	for _, e := range elements {
		members[e.set] = append(members[e.set], nftables.SetElement{Key: e.key()})
	}
	for _, name := range setNames {
		for some := range slices.Chunk(members[name], perMessage) {
			err := queue(name.definition(), some)
			if err != nil {
				return err
			}
		}
	}
	return nil
}
