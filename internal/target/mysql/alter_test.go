package mysql_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/mysql"
	"github.com/tidings/tidings/internal/target/targettest"
)

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		have, source string
		want         target.Fit
	}{
		{"int(11)", "int", target.Fits}, {"int", "int unsigned", target.Widens}, {"bigint", "int unsigned", target.Fits},
		{"bigint unsigned", "bigint", target.Widens}, {"decimal(65,0)", "decimal(5,2)", target.Lossy},
		{"text", "varchar(9000)", target.Fits}, {"tinytext", "varchar(100)", target.Widens}, {"varchar(9)", "text", target.Widens},
		{"binary(8)", "binary(4)", target.Widens}, {"timestamp", "datetime", target.Widens}, {"datetime(3)", "date", target.Lossy},
		{"float", "double", target.Widens}, {"double", "int", target.Lossy}, {"year(4)", "year", target.Fits},
	} {
		table := target.Layout{Table: target.Table{Columns: []wire.Column{{Name: "v", Type: c.have}}}}
		assert.Equal(t, c.want, new(mysql.Target).Judge(table, "v", "mysql", wire.Column{Type: c.source}), c)
	}
}

func TestAlterWithinLimits(t *testing.T) {
	onBoth(t, func(t *testing.T, e targettest.SQLEngine) {
		db := e.Database(t)
		to, err := mysql.New(db.URL)
		require.NoError(t, err)
		defer to.Close()
		layout := func(name string) target.Layout {
			found, err := to.Layout(t.Context(), name)
			require.NoError(t, err)
			return found
		}
		require.NoError(t, to.Install(t.Context(), nil))
		collation := db.Text("SELECT IF(VERSION() LIKE '%MariaDB%', 'utf8mb4_nopad_bin', 'utf8mb4_0900_bin')")
		db.Exec("CREATE TABLE kid (id varchar(9) NOT NULL, n int NOT NULL, big varchar(16000) NULL, " +
			"at timestamp NULL, note longtext NULL, PRIMARY KEY (id, n)) " +
			"ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE " + collation)
		db.Exec("CREATE TABLE own (id int PRIMARY KEY); INSERT INTO kid (id, n, big) VALUES ('a', 1, 'kept')")
		require.True(t, layout("kid").Made, "it was made before there were marks")
		require.False(t, layout("own").Made)

		sources := []wire.Column{{Name: "id", Kind: wire.Text, Type: "text"}, {Name: "doc", Kind: wire.JSON, Type: "json"}}
		for i := range 40 {
			sources = append(sources, wire.Column{Name: fmt.Sprint("c", i), Kind: wire.Text, Type: "varchar(60)"})
		}
		a := target.Alteration{From: layout("kid"), Engine: "mysql"}
		a.Columns = []target.ColumnChange{{From: "id", To: sources[0], Retype: true}}
		for _, c := range sources[1:] {
			a.Columns = append(a.Columns, target.ColumnChange{To: c})
		}
		require.NoError(t, to.AlterTable(t.Context(), a))
		altered := layout("kid")
		assert.Equal(t, "varchar(767)", altered.Columns[0].Type)
		assert.Empty(t, altered.Folded)
		for _, c := range sources {
			assert.Equal(t, target.Fits, to.Judge(altered, c.Name, "mysql", c), c.Name)
		}
		assert.Equal(t, "a|kept", db.Text("SELECT id, big FROM kid"))

		rename := target.ColumnChange{From: "doc", To: wire.Column{Name: "papers", ID: "papers"}}
		require.NoError(t, to.AlterTable(t.Context(), target.Alteration{From: altered, Columns: []target.ColumnChange{rename}}))
		assert.Equal(t, altered.Columns[5].Kind, layout("kid").Columns[5].Kind)

		db.Exec("CREATE TABLE mine LIKE kid")
		assert.False(t, layout("mine").Made)
	})
}
