package postgres_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		have, source string
		want         target.Fit
	}{
		{"integer", "bigint", target.Widens}, {"bigint", "integer", target.Fits}, {"bigint", "double precision", target.Lossy},
		{"numeric(5,2)", "numeric(5,1)", target.Widens}, {"numeric(5,2)", "smallint", target.Widens}, {"numeric", "bigint", target.Fits},
		{"real", "double precision", target.Widens}, {"double precision", "numeric", target.Lossy},
		{"character(9)", "character varying(5)", target.Widens}, {"text", "character(3)", target.Fits}, {"text", "uuid", target.Lossy},
		{"uuid", "text", target.Widens}, {"integer", "character varying(5)", target.Lossy}, {"integer[]", "bigint[]", target.Widens},
		{"integer", "integer[]", target.Lossy}, {"date", "timestamp(3) without time zone", target.Widens},
		{"timestamp without time zone", "timestamp with time zone", target.Lossy}, {"json", "jsonb", target.Fits},
		{"timestamp(0) with time zone", "timestamp with time zone", target.Widens}, {"inet", "macaddr", target.Lossy},
	} {
		table := target.Layout{Table: target.Table{Columns: []wire.Column{{Name: "v", Type: c.have}}}}
		assert.Equal(t, c.want, new(postgres.Target).Judge(table, "v", "postgres", wire.Column{Type: c.source}), c)
	}
}

func TestUnmarkedTablesAndLocks(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	to, err := postgres.New(db.URL)
	require.NoError(t, err)
	defer to.Close()
	require.NoError(t, to.Install(t.Context(), nil))
	db.Exec(`CREATE TABLE IF NOT EXISTS "public"."kid" ("id" integer, "name" text, PRIMARY KEY ("id"));
		GRANT SELECT, INSERT, UPDATE, DELETE ON kid TO current_user`)
	db.Exec(`CREATE TABLE own (id integer PRIMARY KEY, name text); CREATE VIEW ids AS SELECT id FROM kid`)
	own, err := to.Layout(t.Context(), "own")
	require.NoError(t, err)
	assert.False(t, own.Made)
	kid, err := to.Layout(t.Context(), "kid")
	require.NoError(t, err)
	require.True(t, kid.Made)

	widen := target.ColumnChange{From: "id", To: wire.Column{Name: "id", Kind: wire.BigInt}, Retype: true}
	err = to.AlterTable(t.Context(), target.Alteration{From: kid, Columns: []target.ColumnChange{widen}})
	require.ErrorAs(t, err, new(target.RefusedError), "a view reads the column")

	reader, err := pgx.Connect(t.Context(), string(db.URL))
	require.NoError(t, err)
	_, err = reader.Exec(t.Context(), "BEGIN; SELECT FROM kid")
	require.NoError(t, err)
	add := target.Alteration{From: kid, Columns: []target.ColumnChange{{To: wire.Column{Name: "grade", Kind: wire.Int}}}}
	require.ErrorIs(t, to.AlterTable(t.Context(), add), target.ErrBusy)
	require.NoError(t, reader.Close(t.Context()))
	require.NoError(t, to.AlterTable(t.Context(), add))
	assert.Equal(t, "Made by tidings", db.Text("SELECT obj_description('kid'::regclass)"))
}
