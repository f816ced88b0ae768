package postgres

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

func TestAScanDoesNotDeadlockWithAMigrationOfManyTables(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var defs []config.Entity
	for i := range 8 {
		defs = append(defs, config.Entity{Name: fmt.Sprint("t", i)})
		r.DB.Exec(fmt.Sprintf("CREATE TABLE t%d (id int PRIMARY KEY)", i))
	}
	r.Apply(defs...)
	app := r.DB.Session()
	app.Exec("BEGIN; LOCK t1, t2, t3, t4, t5, t6, t7")
	var migration errgroup.Group
	r.Peek(func(snap source.Snapshot) {
		_, err := r.Read(snap, "t0", wire.Key{"1"})
		require.NoError(t, err)
		migration.Go(func() error { return app.Try("ALTER TABLE t0 ADD n int; COMMIT") })
		for _, def := range defs[1:] {
			_, err = r.Read(snap, def.Name, wire.Key{"1"})
			r.RequireBroken(err, "lock")
		}
	})
	assert.NoError(t, migration.Wait())
}

func TestDescribeDoesNotDeadlockWithAMigration(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY); CREATE TABLE room (id int PRIMARY KEY)")
	app := r.DB.Session()
	app.Exec("BEGIN; ALTER TABLE room ADD size int")
	var migration errgroup.Group
	migration.Go(func() error { return app.Try("SELECT pg_sleep(1.5); ALTER TABLE seat ADD who text; COMMIT") })
	r.Describe(config.Entity{Name: "seat", Query: "SELECT * FROM seat JOIN room USING (id)"})
	require.NoError(t, migration.Wait())
	assert.Len(t, r.Entity("seat").Schema.Columns, 3)
}
