package pgdb

// StorageOf returns SQL that identifies the files of the table whose pg_class row has this alias. TRUNCATE and a rewrite
// change it. A crash or a failover empties an unlogged table and keeps its relfilenode, so there it includes the time at which
// the archiver's statistics began: recovery discards them, a standby has its own, and a clean restart keeps them.
func StorageOf(alias string) string {
	return "concat(" + alias + ".relfilenode, CASE WHEN " + alias + ".relpersistence = 'u' THEN " +
		"' since ' || extract(epoch FROM (SELECT stats_reset FROM pg_stat_archiver)) END)"
}
