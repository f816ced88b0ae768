package mysql_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/mysql"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestAnAlterationThatIsCancelledKeepsItsStamp(t *testing.T) {
	t.Parallel()
	db := testenv.MariaDB(t)
	first, err := mysql.New(db.URL)
	require.NoError(t, err)
	id := wire.Column{Name: "id", Kind: wire.Int, Type: "int"}
	kid := target.Table{Name: "kid", Engine: "mysql", Columns: []wire.Column{id}, Key: []string{"id"}}
	require.NoError(t, first.Install(t.Context(), []target.Table{kid}))
	db.Exec("INSERT INTO kid SELECT seq FROM seq_1_to_50000")
	before, err := first.Stamps(t.Context(), []string{"kid"})
	require.NoError(t, err)
	layout, err := first.Layout(t.Context(), "kid")
	require.NoError(t, err)

	wider := target.ColumnChange{From: "id", To: wire.Column{Name: "id", Kind: wire.BigInt, Type: "bigint"}, Retype: true}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		defer cancel()
		_ = first.AlterTable(ctx, target.Alteration{From: layout, Engine: "mysql", Columns: []target.ColumnChange{wider}})
	}()
	const running = "SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'ALTER%'"
	testenv.Until(t, "the statement runs", func() bool { return ctx.Err() != nil || db.Text(running) == "1" })
	cancel()
	first.Close()

	next, err := mysql.New(db.URL)
	require.NoError(t, err)
	defer next.Close()
	testenv.Until(t, "the key is wider", func() bool {
		now, err := next.Layout(t.Context(), "kid")
		return err == nil && now.Columns[0].Kind == wire.BigInt
	})
	after, err := next.Stamps(t.Context(), []string{"kid"})
	require.NoError(t, err)
	require.False(t, after["kid"].Replaces(before["kid"]))
}
