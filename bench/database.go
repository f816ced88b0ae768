package main

import (
	"context"
	"database/sql"
	"hash/maphash"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/localserver"
)

// database is the benchmark's own client of a source or a target.
type database struct {
	*sql.DB
	lab *lab
	url config.URL
}

func (l *lab) adopt(url config.URL, db *sql.DB, err error) *database {
	l.check(err)
	l.cleanup(func() { _ = db.Close() })
	return &database{DB: db, lab: l, url: url}
}

// postgres starts a server with fsync and synchronous_commit on, as they are by default.
func (l *lab) postgres(settings ...string) *localserver.Postgres {
	pg, err := localserver.StartPostgres(l.ctx, localserver.Options{Settings: append([]string{"shared_buffers=1GB", "max_wal_size=8GB"}, settings...)})
	l.check(err)
	l.cleanup(func() { _ = pg.Close() })
	return pg
}

func (l *lab) database(pg *localserver.Postgres, name string) *database {
	url, err := pg.CreateDatabase(l.ctx, name)
	l.check(err)
	db, err := sql.Open("pgx", string(url))
	return l.adopt(url, db, err)
}

// mySQL starts MariaDB or MySQL with a cache like PostgreSQL's, and returns an empty database.
func (l *lab) mySQL(start func(context.Context, localserver.Options) (*localserver.MySQL, error)) *database {
	s, err := start(l.ctx, localserver.Options{Settings: []string{"innodb_buffer_pool_size=1G", "innodb_flush_log_at_trx_commit=1"}})
	l.check(err)
	l.cleanup(func() { _ = s.Close() })
	open := func(name string) *database {
		cfg, err := mysqldb.Config(s.URL(name))
		l.check(err)
		cfg.MultiStatements = true
		db, err := mysqldb.Pool(cfg)
		return l.adopt(s.URL(name), db, err)
	}
	open("mysql").exec("CREATE DATABASE bench")
	return open("bench")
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

// tally sums up a set of lines in any order, so that rows compare across engines.
type tally struct {
	lines int
	sum   uint64
}

var seed = maphash.MakeSeed()

func (t *tally) add(line string) { t.lines, t.sum = t.lines+1, t.sum+maphash.String(seed, line) }

func (d *database) tally(query string) (t tally) {
	d.each(query, t.add)
	return t
}
