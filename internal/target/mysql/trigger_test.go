package mysql_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/mysql"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestOnUpdateCurrentTimestampKeepsTheRecordsValue(t *testing.T) {
	t.Parallel()
	db := testenv.MariaDB(t)
	db.Exec("CREATE TABLE item (id int PRIMARY KEY, n int, changed datetime ON UPDATE CURRENT_TIMESTAMP)")
	to, err := mysql.New(db.URL)
	require.NoError(t, err)
	t.Cleanup(to.Close)
	ctx := t.Context()
	require.NoError(t, to.Install(ctx, nil))
	table, err := to.Describe(ctx, "item")
	require.NoError(t, err)
	for step, action := range []target.Action{target.Upsert, target.Upsert, target.Update} {
		tx, err := to.Begin(ctx, "s", int64(step))
		require.NoError(t, err)
		row := []wire.Value{{Text: "1", Valid: true}, {Text: "123"[step:], Valid: true}, {Text: "2006-02-15T04:34:33", Valid: true}}
		write := target.Write{Table: table, Action: action, Columns: table.Columns, KeyLen: 1, Rows: [][]wire.Value{row}}
		refusals, err := tx.Write(ctx, []target.Write{write})
		require.NoError(t, err)
		require.Empty(t, refusals)
		require.NoError(t, tx.Commit(ctx, nil, []byte("{}")))
		assert.Equal(t, "123"[step:]+"|2006-02-15 04:34:33", db.Text("SELECT n, changed FROM item"))
	}
}

func TestCaptureTriggersAndTheirOwner(t *testing.T) {
	t.Parallel()
	db := testenv.MariaDB(t)
	db.Exec("CREATE TABLE item (id int PRIMARY KEY)")
	db.Exec("CREATE TRIGGER tidings_item AFTER INSERT ON item FOR EACH ROW SET @seen = 1")
	to, err := mysql.New(db.URL)
	require.NoError(t, err)
	t.Cleanup(to.Close)
	triggers, err := to.Triggers(t.Context(), "`item`")
	require.NoError(t, err)
	require.Len(t, triggers, 1)
	assert.True(t, triggers[0].Capture)

	owner := func() string {
		found, err := to.CaptureOwner(t.Context())
		require.NoError(t, err)
		return found.Hub
	}
	assert.Empty(t, owner())
	db.Exec("CREATE TABLE tidings_capture (hub varchar(255))")
	assert.Empty(t, owner())
	db.Exec("INSERT INTO tidings_capture VALUES ('shop')")
	assert.Equal(t, "shop", owner())
}
