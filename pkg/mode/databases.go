package mode

import (
	"ovn-bgp-agent/dataplane/state"
	"ovn-bgp-agent/pkg/config"
	"ovn-bgp-agent/pkg/ovsdb"
	"ovn-bgp-agent/pkg/ovsdb/remote"
)

// TLS returns the TLS settings for a connection that uses the key and certificates of db.
func TLS(cfg config.Config, db config.Database) remote.TLSFiles {
	return remote.TLSFiles{
		PrivateKey:     db.PrivateKey,
		Certificate:    db.Certificate,
		CACert:         db.CACert,
		VerifyHostname: cfg.OVN.VerifyHostname,
	}
}

// LocalDatabase says how to reach the database of the local Open vSwitch. That database has no
// TLS options of its own, so it gets those of the OVN database that the driver reads.
func LocalDatabase(cfg config.Config) ovsdb.Options {
	db := cfg.OVN.SB
	if cfg.Driver == config.DriverNB {
		db = cfg.OVN.NB
	}
	return ovsdb.Options{Remote: string(cfg.OVSDB), TLS: TLS(cfg, db), Timeout: cfg.OVN.Timeout}
}

// SwitchDatabase is LocalDatabase for the dataplane. For an ssl: remote it reads the TLS files,
// because the root helper must not open a file that its caller names.
//
// Files that cannot be used give no credentials, and the dataplane then fails to connect.
// The agent's monitor reads the same files, and reports what is wrong with them.
func SwitchDatabase(cfg config.Config) state.SwitchDatabase {
	at := LocalDatabase(cfg)
	servers, _ := remote.Parse(at.Remote) // Loading the configuration has checked the syntax.
	db := state.SwitchDatabase{Servers: servers}
	if servers.UsesTLS() {
		db.TLS, _ = at.TLS.Read()
	}
	return db
}
