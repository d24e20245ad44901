package ovs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	wire "github.com/ovn-kubernetes/libovsdb/ovsdb"

	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/ovsdb/oneshot"
	"ovn-bgp-agent/pkg/ovsdb/remote"
)

// This file connects to the switch's database, and commits a change as ovs-vsctl does.

const (
	// rootTable has the switch's one root row. The database has the same name.
	rootTable = "Open_vSwitch"
	// sourceRunDir is the run directory of an Open vSwitch that was built from source.
	// The default of ovsdb_connection is the socket there.
	sourceRunDir = "/usr/local/var/run/openvswitch"
)

// dial connects to the switch's database. The caller closes the connection.
func dial(ctx context.Context, db state.SwitchDatabase) (*oneshot.Conn, error) {
	return oneshot.Dial(ctx, oneshot.Target{
		Database: rootTable,
		Servers:  serversOf(db.Servers),
		TLS:      db.TLS,
		Timeout:  timeout,
	})
}

// serversOf returns the configured servers, unless the operator has chosen none.
//
// Distributions do not put the socket where ovsdb_connection has it by default. "cleanup"
// must find it without a configuration too, so it is then looked for in the usual places.
func serversOf(configured remote.List) remote.List {
	members := configured.Members
	byDefault := socketIn(sourceRunDir)
	isMissingDefault := len(members) == 1 && members[0] == byDefault && !exists(byDefault.Address)
	if len(members) > 0 && !isMissingDefault {
		return configured
	}

	socket := socketIn(runDir)
	other := socketIn(cmp.Or(os.Getenv("OVS_RUNDIR"), sourceRunDir))
	if !exists(socket.Address) && exists(other.Address) {
		socket = other
	}
	return remote.List{Members: []remote.Server{socket}}
}

func socketIn(dir string) remote.Server {
	return remote.Server{Scheme: "unix", Address: filepath.Join(dir, "db.sock")}
}

// TryDatabase checks that the switch's database can be reached and takes writes. It changes nothing.
func TryDatabase(ctx context.Context, db state.SwitchDatabase) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dial(ctx, db)
	if err != nil {
		return err
	}
	defer conn.Close()

	// A read-only server refuses the write. Any other gets as far as the abort, which undoes the write.
	_, err = conn.Transact(ctx, incrementNextCfg(), wire.Operation{Op: wire.OperationAbort})
	refused, ok := errors.AsType[*oneshot.RefusedError](err)
	if ok && refused.Result.Error == "aborted" {
		return nil
	}
	return err
}

// incrementNextCfg returns the operation with which a client numbers its change. ovs-vswitchd
// copies next_cfg to cur_cfg when it has applied the change.
func incrementNextCfg() wire.Operation {
	return mutate(rootTable, anyRow(), "next_cfg", wire.MutateOperationAdd, 1)
}

// transaction is a change to the switch's database.
type transaction struct {
	ops []wire.Operation
	// newInterface is the name of the interface that ops insert, if they insert one.
	newInterface state.Device
}

// commit writes the transaction, and returns once ovs-vswitchd has acted on it. It fails if
// ovs-vswitchd could not create the new interface, although the rows then stay.
func (t transaction) commit(ctx context.Context, db state.SwitchDatabase) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dial(ctx, db)
	if err != nil {
		return err
	}
	defer conn.Close()

	readBack := wire.Operation{Op: wire.OperationSelect, Table: rootTable, Columns: []string{"_uuid", "next_cfg"}}
	results, err := conn.Transact(ctx, append(slices.Clone(t.ops), incrementNextCfg(), readBack)...)
	if err != nil {
		return explainRefusal(err)
	}
	roots := results[len(t.ops)+1].Rows
	if len(roots) == 0 {
		return errors.New("the Open vSwitch database is empty")
	}

	err = awaitVswitchd(ctx, conn, roots[0])
	if err != nil || t.newInterface == "" {
		return err
	}
	return checkInterface(ctx, conn, t.newInterface)
}

// awaitVswitchd returns when cur_cfg has reached the next_cfg of root. A wait operation
// without a timeout has the server hold its reply back until then.
func awaitVswitchd(ctx context.Context, conn *oneshot.Conn, root wire.Row) error {
	applied := wire.NewCondition("cur_cfg", wire.ConditionGreaterThanOrEqual, root["next_cfg"])
	_, err := conn.Transact(ctx, wire.Operation{
		Op:      wire.OperationWait,
		Table:   rootTable,
		Where:   []wire.Condition{applied},
		Columns: []string{"_uuid"},
		Until:   string(wire.WaitConditionEqual),
		Rows:    []wire.Row{{"_uuid": root["_uuid"]}},
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("ovs-vswitchd has not applied the change within %s", timeout)
	}
	return err
}

// interfaceStatus is what ovs-vswitchd reports of an interface.
type interfaceStatus struct {
	// OFPort is -1 if the interface could not be created.
	OFPort *int    `ovsdb:"ofport"`
	Error  *string `ovsdb:"error"`
}

// checkInterface fails if ovs-vswitchd has given an interface no OpenFlow port.
func checkInterface(ctx context.Context, conn *oneshot.Conn, name state.Device) error {
	var rows []interfaceStatus
	err := conn.Read(ctx, oneshot.Select("Interface", &rows, named(name)))
	if err != nil {
		return err
	}
	for _, row := range rows {
		if row.OFPort == nil || *row.OFPort < 0 {
			reason := *cmp.Or(row.Error, new("its log says why"))
			return fmt.Errorf("ovs-vswitchd cannot set up %s: %.300s", name, reason)
		}
	}
	return nil
}

// requireRow returns an operation that aborts its transaction unless a table has a row with the name.
func requireRow(table string, name state.Device) wire.Operation {
	return wire.Operation{
		Op:      wire.OperationWait,
		Table:   table,
		Timeout: new(0),
		Where:   []wire.Condition{named(name)},
		Columns: []string{"name"},
		Until:   string(wire.WaitConditionEqual),
		Rows:    []wire.Row{{"name": string(name)}},
	}
}

// requireNoRow returns an operation that aborts its transaction if a table has a row with the name.
func requireNoRow(table string, name state.Device) wire.Operation {
	op := requireRow(table, name)
	op.Until = string(wire.WaitConditionNotEqual)
	return op
}

// explainRefusal takes the error of a transaction. The server reports a failed requireRow
// only as a timeout, so that error is reworded. A failed requireNoRow is no error: someone
// else has just made what the transaction would have.
func explainRefusal(err error) error {
	refused, ok := errors.AsType[*oneshot.RefusedError](err)
	if !ok || refused.Operation == nil || refused.Result.Error != "timed out" {
		return err
	}
	op := refused.Operation
	if op.Until == string(wire.WaitConditionNotEqual) {
		return nil
	}
	return fmt.Errorf("no %s named %s", strings.ToLower(op.Table), op.Rows[0]["name"])
}

func named(name state.Device) wire.Condition { return oneshot.Equal("name", string(name)) }

// anyRow is a condition that every row meets. libovsdb cannot send an empty list of conditions.
func anyRow() wire.Condition {
	noRow := wire.UUID{GoUUID: "00000000-0000-0000-0000-000000000000"}
	return wire.NewCondition("_uuid", wire.ConditionNotEqual, noRow)
}

// insert returns an operation that adds a row, and the name by which later operations of
// the transaction refer to that row. So a transaction inserts at most one row into each table.
func insert(table string, row wire.Row) (wire.Operation, wire.UUID) {
	id := wire.UUID{GoUUID: "new" + table}
	return wire.Operation{Op: wire.OperationInsert, Table: table, Row: row, UUIDName: id.GoUUID}, id
}

func update(table string, where wire.Condition, row wire.Row) wire.Operation {
	return wire.Operation{Op: wire.OperationUpdate, Table: table, Where: []wire.Condition{where}, Row: row}
}

func mutate(table string, where wire.Condition, column string, how wire.Mutator, value any) wire.Operation {
	return wire.Operation{
		Op:        wire.OperationMutate,
		Table:     table,
		Where:     []wire.Condition{where},
		Mutations: []wire.Mutation{{Column: column, Mutator: how, Value: value}},
	}
}
