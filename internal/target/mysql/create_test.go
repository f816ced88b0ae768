package mysql_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/targettest"
)

func TestCreatedTypesFromPostgres(t *testing.T) {
	from := func(typ string, kind wire.Kind, created string, ascending ...string) targettest.Created {
		return targettest.Created{Engine: "postgres", From: typ, Kind: kind, Type: created, Ascending: ascending}
	}
	onBoth(t, func(t *testing.T, e targettest.SQLEngine) {
		targettest.RunCreated(t, e, []targettest.Created{
			from("money", wire.Other, "decimal(19,2)", "-$92,233,720,368,547,758.08", "$9.99", "$12,345.67"),
			from("numeric(2,4)", wire.Decimal, "decimal(4,4)", "0.0012"),
			from("numeric(3,-2)", wire.Decimal, "decimal(5,0)", "12300"),
			from("character varying(3)", wire.Text, "varchar(3)", "a", "a "),
			from("character(3)", wire.Text, "varchar(3)", "a"),
			from("character varying(100000)", wire.Text, "longtext", "a"),
			from("timestamp(3) with time zone", wire.Instant, "datetime(3)", "2040-03-05T08:00:00.123Z"),
		})
	})
}

func TestWideTablesAreCreated(t *testing.T) {
	onBoth(t, func(t *testing.T, e targettest.SQLEngine) {
		db := e.Database(t)
		to, err := e.New(db.URL)
		require.NoError(t, err)
		defer to.Close()
		for typ, count := range map[string]int{"varchar(255)": 70, "varchar(60)": 60, "char(50)": 50, "varchar(1000)": 20} {
			table := target.Table{Name: fmt.Sprint("wide", count), Engine: "mysql", Key: []string{"c0", "c1"}}
			for i := range count {
				table.Columns = append(table.Columns, wire.Column{Name: fmt.Sprint("c", i), Kind: wire.Text, Type: typ})
			}
			require.NoError(t, to.Install(t.Context(), []target.Table{table}), typ)
			described, err := to.Describe(t.Context(), table.Name)
			require.NoError(t, err)
			assert.Equal(t, typ, described.Columns[2].Type)
			assert.Equal(t, "text", described.Columns[count-1].Type, typ)
		}
	})
}
