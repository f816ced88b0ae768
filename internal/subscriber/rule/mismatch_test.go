package rule_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/target"
)

// copyRule compiles the copy of a column v, given each side as "engine kind type".
func copyRule(t *testing.T, from, into string) *rule.Rule {
	side := func(spec string) (engine string, columns []wire.Column) {
		words := strings.SplitN(spec, " ", 3)
		v := wire.Column{Name: "v", Kind: wire.Kind(words[1]), Type: words[2]}
		return words[0], []wire.Column{{Name: "id", Kind: wire.Int, Type: "smallint"}, v}
	}
	schema := wire.Schema{Entity: "e", Key: []string{"id"}}
	schema.Engine, schema.Columns = side(from)
	table := target.Table{Name: "e", Key: []string{"id"}}
	table.Engine, table.Columns = side(into)
	r, err := rule.Compile(config.Rule{Entity: "e"}, schema, table)
	require.NoError(t, err)
	return r
}

func TestMismatches(t *testing.T) {
	const fits, narrower, incompatible = "", "may not fit", "does not go into"
	for _, c := range []struct{ from, into, want string }{
		{"postgres text text", "postgres int integer", incompatible},
		{"mysql text varchar(9)", "sqlite bigint INTEGER", incompatible},
		{"postgres uuid uuid", "mysql bigint bigint", incompatible},
		{"postgres date date", "postgres time time without time zone", incompatible},
		{"postgres bigint bigint", "postgres int integer", narrower},
		{"mysql bigint int(10) unsigned", "postgres int integer", narrower},
		{"postgres int integer", "mysql bigint int unsigned", narrower},
		{"postgres decimal numeric(5,2)", "postgres int integer", narrower},
		{"postgres decimal numeric(5,2)", "mysql decimal decimal(5,1)", narrower},
		{"postgres decimal numeric", "sqlite decimal NUMERIC", narrower},
		{"postgres text text", "mysql text varchar(9)", narrower},
		{"postgres text text", "postgres date date", narrower},
		{"postgres float double precision", "postgres float real", narrower},
		{"mysql time time", "postgres time time without time zone", narrower},
		{"postgres timestamp timestamp without time zone", "mysql timestamp datetime", narrower},
		{"postgres int integer", "mysql int int(11)", fits},
		{"postgres bool boolean", "mysql int tinyint(1)", fits},
		{"mysql int tinyint(1)", "postgres bool boolean", fits},
		{"mysql int smallint(5) unsigned", "postgres int integer", fits},
		{"mysql bigint bigint unsigned", "postgres decimal numeric(20,0)", fits},
		{"mysql bigint bigint unsigned", "sqlite decimal DECIMAL BLOB", fits},
		{"mysql timestamp datetime", "postgres timestamp timestamp(0) without time zone", fits},
		{"mysql time time", "postgres other interval", fits},
		{"postgres other money", "mysql decimal decimal(19,2)", fits},
		{"postgres decimal numeric(5,2)", "sqlite decimal DECIMAL(5,2)", fits},
		{"postgres text character(20)", "mysql text varchar(20)", fits},
		{"postgres bigint bigint", "postgres text text", fits},
	} {
		found := copyRule(t, c.from, c.into).Mismatches
		if c.want == fits {
			assert.Empty(t, found, c)
		} else if assert.Len(t, found, 1, c) {
			assert.Contains(t, found[0].Text, c.want)
			assert.Equal(t, c.want == incompatible, found[0].Incompatible, c)
		}
	}
}

func TestPaddingGoesWhereItWouldCount(t *testing.T) {
	for into, want := range map[string]string{
		"sqlite text CHAR(4)": " a", "postgres text text": " a", "mysql text varchar(4)": " a", "postgres text character(4)": " a  ",
	} {
		rows, err := copyRule(t, "postgres text character(4)", into).Rows(values("1", " a  "))
		require.NoError(t, err)
		assert.Equal(t, want, rows[0][1].Text, into)
	}
	rows, err := copyRule(t, "postgres text character varying(4)", "sqlite text TEXT").Rows(values("1", "a "))
	require.NoError(t, err)
	assert.Equal(t, "a ", rows[0][1].Text)
}
