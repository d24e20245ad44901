package databases

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/mode"
	"ovn-bgp-agent/pkg/ovn/intent"
	"ovn-bgp-agent/pkg/ovsdb/oneshot"
	"ovn-bgp-agent/pkg/ovsdb/remote"
	"ovn-bgp-agent/pkg/vswitch"
)

// This file reads the MTUs of networks, once. Only the subcommand check needs them, so no driver monitors them.

const (
	mtuKey = "neutron:mtu"
	// mtuDialTimeout is short, because a node with a Southbound driver need not reach the Northbound database.
	mtuDialTimeout = 5 * time.Second
	// maxSelectsByName is how many switches are selected one by one. Each costs the server a scan of the table.
	maxSelectsByName = 16
)

// MTUs holds the MTU that Neutron has given each network.
type MTUs map[intent.NeutronNetwork]uint32

// add takes the MTU of a switch from some external_ids, if they have a usable one.
func (m MTUs) add(switchName string, externalIDs map[string]string) {
	mtu, err := strconv.ParseUint(externalIDs[mtuKey], 10, 16)
	if err == nil {
		m[intent.NetworkOfSwitch(switchName)] = uint32(mtu)
	}
}

// ReadMTUs returns the MTUs of some networks, and maybe of others. A network for which OVN has none is missing.
//
// The Northbound database has the MTU of every network. If that is out of reach, a Southbound driver can still
// find those that recent releases of Neutron note in a network's metadata port.
func ReadMTUs(
	ctx context.Context, cfg config.Config, local vswitch.Snapshot, networks []intent.Network,
) (MTUs, error) {
	credentials := cfg.OVN.NB
	if cfg.Driver != config.DriverNB && cfg.OVN.NB.Remote == "" {
		credentials = cfg.OVN.SB
	}
	north := cmp.Or(string(cfg.OVN.NB.Remote), local.NBRemote)
	mtus, err := readSwitchMTUs(ctx, Endpoint{Remote: north, TLS: mode.TLS(cfg, credentials)}, networks)
	if len(mtus) > 0 || cfg.Driver == config.DriverNB {
		return mtus, err
	}

	south := cmp.Or(string(cfg.OVN.SB.Remote), local.SBRemote)
	mtus, southErr := readMetadataMTUs(ctx, Endpoint{Remote: south, TLS: mode.TLS(cfg, cfg.OVN.SB)})
	if len(mtus) > 0 {
		return mtus, nil
	}
	return nil, cmp.Or(err, southErr)
}

func readSwitchMTUs(ctx context.Context, at Endpoint, networks []intent.Network) (MTUs, error) {
	const table = "Logical_Switch"
	type row struct {
		Name        string            `ovsdb:"name"`
		ExternalIDs map[string]string `ovsdb:"external_ids"`
	}
	results := make([][]row, len(networks)+1)
	queries := []oneshot.Query{oneshot.Select(table, &results[len(networks)])}
	if len(networks) <= maxSelectsByName {
		queries = nil
		for i, network := range networks {
			isItsSwitch := oneshot.Equal("name", "neutron-"+string(network.Neutron))
			queries = append(queries, oneshot.Select(table, &results[i], isItsSwitch))
		}
	}
	err := readOnce(ctx, "OVN_Northbound", at, queries...)

	mtus := MTUs{}
	for _, rows := range results {
		for _, r := range rows {
			mtus.add(r.Name, r.ExternalIDs)
		}
	}
	return mtus, err
}

func readMetadataMTUs(ctx context.Context, at Endpoint) (MTUs, error) {
	var rows []struct {
		ExternalIDs map[string]string `ovsdb:"external_ids"`
	}
	isMetadata := oneshot.Equal("type", "localport")
	err := readOnce(ctx, "OVN_Southbound", at, oneshot.Select("Port_Binding", &rows, isMetadata))

	mtus := MTUs{}
	for _, r := range rows {
		mtus.add(r.ExternalIDs["neutron:network_name"], r.ExternalIDs)
	}
	return mtus, err
}

// readOnce runs some queries on a connection of their own. It finds nothing at an Endpoint without a remote.
func readOnce(ctx context.Context, database string, at Endpoint, queries ...oneshot.Query) error {
	if at.Remote == "" {
		return nil
	}
	servers, err := remote.Parse(at.Remote)
	if err != nil {
		return fmt.Errorf("%s: %w", database, err)
	}
	target := oneshot.Target{Database: database, Servers: servers, TLS: at.TLS, Timeout: mtuDialTimeout}
	conn, err := oneshot.Dial(ctx, target)
	if err != nil {
		return fmt.Errorf("connect to %s: %w", database, err)
	}
	defer conn.Close()
	if err := conn.Read(ctx, queries...); err != nil {
		return fmt.Errorf("read %s: %w", database, err)
	}
	return nil
}
