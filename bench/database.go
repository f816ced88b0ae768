package main

import (
	"database/sql"
	"hash/maphash"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// database is a source or a target with a connection pool, so that no timing includes connecting.
type database struct {
	*sql.DB
	lab  *lab
	name string
	url  config.URL
}

func (l *lab) connect(db *testenv.DB) *database {
	return &database{DB: db.Pool(), lab: l, name: db.Name, url: db.URL}
}

// postgresSettings restore the defaults that tests give up for speed, and size the cache and the WAL.
var postgresSettings = []string{
	"fsync=on", "full_page_writes=on", "max_connections=100", "dynamic_shared_memory_type=posix",
	"wal_level=replica", "shared_buffers=1GB", "max_wal_size=8GB",
}

// postgres starts a server with durable commits.
func (l *lab) postgres(settings ...string) *testenv.OwnPostgres {
	return testenv.PrivatePostgres(l, slices.Concat(postgresSettings, settings)...)
}

func (l *lab) database(pg *testenv.OwnPostgres) *database { return l.connect(pg.Database(l)) }

// mySQL starts MariaDB or MySQL with a cache like PostgreSQL's, and returns an empty database.
func (l *lab) mySQL(start testenv.MySQLStarter) *database {
	return l.connect(testenv.PrivateMySQL(l, start, "innodb_buffer_pool_size=1G", "innodb_flush_log_at_trx_commit=1"))
}

// exec runs scripts, each of which may have several statements.
func (d *database) exec(scripts ...string) {
	for _, script := range scripts {
		_, err := d.ExecContext(d.lab.ctx, script)
		d.lab.check(err)
	}
}

func (d *database) text(query string) string { return value[string](d, query) }

func (d *database) number(query string) int { return value[int](d, query) }

func value[T any](d *database, query string) (v T) {
	d.lab.check(d.QueryRowContext(d.lab.ctx, query).Scan(&v))
	return v
}

// each yields the lines of a query that has one column.
func (d *database) each(query string, yield func(line string)) {
	rows, err := d.QueryContext(d.lab.ctx, query)
	d.lab.check(err)
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var line string
		d.lab.check(rows.Scan(&line))
		yield(line)
	}
	d.lab.check(rows.Err())
}

// tally is a checksum of lines that ignores their order, so that rows compare across engines.
type tally struct {
	lines int
	sum   uint64
}

var seed = maphash.MakeSeed()

func (t *tally) add(line string) {
	t.lines++
	t.sum += maphash.String(seed, line)
}

func (d *database) tally(query string) (t tally) {
	d.each(query, t.add)
	return t
}
