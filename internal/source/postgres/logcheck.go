package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidings/tidings/internal/source"
)

// logServer is what reading the log depends on in the server and the role.
type logServer struct {
	Role, Database string // quoted
	Host           string // "rds", "cloudsql", "azure", or empty for a self-run server
	WALLevel       string
	Slots, Senders int // the limits
	UsedSlots      int // by others
	UsedSenders    int // likewise
	KeepsAnyWAL    bool
	MayReplicate   bool
	MayCreate      bool
}

// A managed server is known by the role that it gives its administrators.
const logServerQuery = `
	SELECT quote_ident(current_user), quote_ident(current_database()),
		coalesce((SELECT min(split_part(rolname, '_', 1)) FROM pg_roles WHERE rolname IN ('rds_replication', 'azure_pg_admin')),
			(SELECT 'cloudsql' FROM pg_roles WHERE rolname = 'cloudsqlsuperuser'), ''),
		current_setting('wal_level'), current_setting('max_replication_slots')::int, current_setting('max_wal_senders')::int,
		(SELECT count(*) FROM pg_replication_slots WHERE slot_name <> ` + ownSlot + `),
		(SELECT count(*) FROM pg_stat_replication WHERE pid IS DISTINCT FROM (
			SELECT active_pid FROM pg_replication_slots WHERE slot_name = ` + ownSlot + `)),
		current_setting('max_slot_wal_keep_size') = '-1',
		EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication)
			OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')),
		has_database_privilege(current_database(), 'CREATE')`

// checkLog reports the settings and privileges that log capture lacks, and its risks.
func (s *Source) checkLog(ctx context.Context, entities []source.Entity) ([]source.Finding, error) {
	if !s.readsLog() {
		return nil, nil
	}
	servers, err := queryAll[logServer](ctx, s.pool, logServerQuery)
	if err != nil {
		return nil, err
	}
	c, err := s.logCatalog(ctx, entities)
	if err != nil {
		return nil, err
	}
	findings := servers[0].findings(c.logState)
	for _, t := range c.tables {
		for _, e := range entities {
			for _, text := range c.risks(t, e) {
				findings = append(findings, source.Finding{Entity: e.Name, Severity: source.Risk, Text: text})
			}
		}
	}
	return findings, nil
}

// risks lists what may go wrong although an entity can take a table's changes from the log.
func (c logCatalog) risks(t logTable, e source.Entity) (risks []string) {
	if !t.serves(e) || t.refusal(e) != nil {
		return nil
	}
	if t.NotFull != "" {
		risks = append(risks, fmt.Sprintf("table %s cannot have REPLICA IDENTITY FULL, since %s; its updates fail while it is "+
			"published without a key, so replace its key in one statement", t.Name, t.NotFull))
	}
	needed, _ := t.neededColumns(e) // Check reports a broken watch as a fault
	for _, name := range t.Stored {
		if c.Server < 18_00_00 && slices.Contains(needed, name) {
			risks = append(risks, fmt.Sprintf("before PostgreSQL 18 the log lacks generated column %s of table %s, so writes make "+
				`the hub read the whole entity again; use the columns that it is made from, or set "capture" to triggers`, name, t.Name))
		}
	}
	return risks
}

func (v logServer) findings(state logState) (findings []source.Finding) {
	report := func(applies bool, severity source.Severity, text string) {
		if applies {
			findings = append(findings, source.Finding{Severity: severity, Text: text})
		}
	}
	const restart = ", then restart the server"
	report(v.WALLevel != "logical", source.Fault, "wal_level is "+v.WALLevel+", and log capture needs logical; "+v.enableLogical()+restart)
	report(v.UsedSlots >= v.Slots, source.Fault, "no replication slot is free; "+v.set("max_replication_slots", v.Slots+4)+restart)
	report(v.UsedSenders >= v.Senders, source.Fault, "no WAL sender is free; "+v.set("max_wal_senders", v.Senders+4)+restart)
	report(!v.MayReplicate, source.Fault, "role "+v.Role+" may not read the log; have an administrator run "+v.grantReplication())
	report(!v.MayCreate && !state.HasPublication, source.Fault, fmt.Sprintf(
		"role %s may not create a publication; have an administrator run GRANT CREATE ON DATABASE %s TO %[1]s", v.Role, v.Database))
	report(state.NameTaken, source.Fault, errNameTaken.Error())
	report(state.HasPublication && (!state.HasSlot || state.SlotLost), source.Risk,
		"replication slot "+state.Slot+" is missing or invalidated; a running hub makes another, and resyncs every entity")
	report(v.KeepsAnyWAL, source.Risk, "max_slot_wal_keep_size is unlimited, so the log can fill the server's disk while the hub "+
		"is down; choose a limit in megabytes, past which the hub resyncs instead: "+v.set("max_slot_wal_keep_size", 20480)+v.reload())
	return findings
}

// set says how a setting is changed on this kind of server.
func (v logServer) set(name string, value int) string { return v.setText(name, fmt.Sprint(value)) }

func (v logServer) setText(name, value string) string {
	switch v.Host {
	case "rds":
		return "set " + name + " to " + value + " in the parameter group"
	case "cloudsql":
		return "set the database flag " + name + " to " + value
	case "azure":
		return "set the server parameter " + name + " to " + value
	}
	return "run ALTER SYSTEM SET " + name + " = " + value
}

func (v logServer) reload() string {
	if v.Host != "" {
		return ""
	}
	return ", then SELECT pg_reload_conf()"
}

func (v logServer) enableLogical() string {
	switch v.Host {
	case "rds":
		return v.setText("rds.logical_replication", "1")
	case "cloudsql":
		return v.setText("cloudsql.logical_decoding", "on")
	}
	return v.setText("wal_level", "logical")
}

func (v logServer) grantReplication() string {
	if v.Host == "rds" {
		return "GRANT rds_replication TO " + v.Role
	}
	return "ALTER ROLE " + v.Role + " REPLICATION"
}
