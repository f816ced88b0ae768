package targettest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// Created is a source's column, and what a created table makes of it.
type Created struct {
	Engine, From string
	Kind         wire.Kind
	Type         string   // as the target describes it
	Ascending    []string // wire texts
}

// RunCreated checks each column's type, and that it holds its values exactly and sorts them as the source does.
func RunCreated(t *testing.T, e SQLEngine, cases []Created) {
	r := e.fixture(t)
	for _, c := range cases {
		table := newTable(1, column("id", wire.Int), wire.Column{Name: "v", Kind: c.Kind, Type: c.From})
		table.Engine = c.Engine
		r.install(table)
		w := target.Write{Table: r.describe(table), Columns: table.Columns, KeyLen: 1}
		assert.Equal(t, c.Type, w.Table.Columns[1].Type, c.From)
		var ids []string
		for i, text := range c.Ascending {
			ids = append(ids, fmt.Sprint(i))
			w.Rows = append(w.Rows, row(ids[i], text))
		}
		require.Empty(t, r.try(w), c.From)
		for i, found := range r.compare(w) {
			assert.Equal(t, target.Comparison{Key: wire.Key{ids[i]}}, found, c.From)
		}
		assert.Equal(t, strings.Join(ids, "\n"), r.db.Text("SELECT id FROM "+w.Table.Name+" ORDER BY v, id DESC"), c.From)
	}
}
