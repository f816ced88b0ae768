package postgres

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

func TestATableThatCannotBeReadBreaksOnlyItsEntity(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ sql, mention string }{
		"rewritten": {"ALTER TABLE room ADD luck float8 DEFAULT random()", "rewritten"},
		"truncated": {"TRUNCATE room; INSERT INTO room VALUES (1, '2')", "truncated"},
		"swapped":   {"CREATE TABLE copy AS TABLE room; DROP TABLE room; ALTER TABLE copy RENAME TO room", "rewritten"},
		"locked":    {"BEGIN; LOCK TABLE room", "lock"},
		"dropped":   {"DROP TABLE room", "does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.DB.Exec("CREATE TABLE room (id int PRIMARY KEY, size text); CREATE TABLE bed (id int PRIMARY KEY); " +
				"INSERT INTO room VALUES (1, '2'); INSERT INTO bed VALUES (1)")
			r.Apply(config.Entity{Name: "room"}, config.Entity{Name: "bed"},
				config.Entity{Name: "joined", Table: "bed", Query: "SELECT id, size FROM bed JOIN room USING (id)"})
			r.Peek(func(snap source.Snapshot) {
				r.DB.Session().Exec(c.sql)
				_, err := r.Read(snap, "joined", wire.Key{"1"})
				r.RequireBroken(err, c.mention)
				_, err = snap.Keys(t.Context(), r.Entity("room"), nil, 10)
				r.RequireBroken(err, c.mention)
				rows, err := r.Read(snap, "bed", wire.Key{"1"})
				require.NoError(t, err)
				assert.Equal(t, []string{"1"}, rows)
			})
		})
	}
}

func TestARangeThatEndsEarlyStillNoticesARewrittenTable(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec("CREATE TABLE room (id int PRIMARY KEY); CREATE TABLE spare () INHERITS (room); " +
		"INSERT INTO spare VALUES (1); INSERT INTO room VALUES (2)")
	r.Apply(config.Entity{Name: "room"})
	r.Peek(func(snap source.Snapshot) {
		errFull := errors.New("full")
		stop := func([][]byte, bool) error { return errFull }
		ranges := snap.(source.RangeReader)
		require.ErrorIs(t, ranges.ReadRange(t.Context(), r.Entity("room"), nil, 10, stop), errFull)
		r.DB.Session().Exec("SET lock_timeout = '10s'; ALTER TABLE spare ADD luck float8 DEFAULT random()")
		r.RequireBroken(ranges.ReadRange(t.Context(), r.Entity("room"), nil, 10, stop), "rewritten")
	})
}

func TestAFailingQueryQuotesNoRow(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec("CREATE TABLE room (id int PRIMARY KEY, size text); INSERT INTO room VALUES (1, 'private')")
	r.Apply(config.Entity{Name: "room", Query: "SELECT id, size::int FROM room"})
	r.Peek(func(snap source.Snapshot) {
		_, err := r.Read(snap, "room", wire.Key{"1"})
		r.RequireBroken(err, "22P02")
		assert.NotContains(t, err.Error(), "private")
	})
}
