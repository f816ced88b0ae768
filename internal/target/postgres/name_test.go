package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATableMayHaveTheNameOfAnAlias(t *testing.T) {
	t.Parallel()
	for _, table := range []string{"v", "t", "u", "updated"} {
		db := engine.Database(t)
		db.Exec("CREATE TABLE " + table + " (id int PRIMARY KEY, name text); INSERT INTO " + table + " VALUES (1, 'old')")
		require.Empty(t, copyRows(t, db.URL, table, []string{"1", "a"}, []string{"2", "b"}))
		require.Equal(t, "a,b", db.Text("SELECT string_agg(name, ',' ORDER BY id) FROM "+table))
	}
}
