package postgres

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

func TestApplyUpgradesFormat1(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile("testdata/format1.sql")
	require.NoError(t, err)
	r := newRig(t)
	r.DB.Exec("CREATE TABLE seat (id serial PRIMARY KEY, who text)")
	r.DB.Exec(string(script))
	r.Describe(config.Entity{Name: "seat"})
	r.StartOver()
	app := r.DB.Session() // it keeps its plans
	app.Exec("INSERT INTO seat (who) VALUES ('a'), ('b'), ('c')")
	assert.Contains(t, r.Findings(source.Fault), "run tidings apply")
	waiting := r.DB.Text("SELECT string_agg(c::text, ' ' ORDER BY id) FROM tidings.change c")
	require.Len(t, r.Scan(1, nil).List, 1)

	r.Apply(config.Entity{Name: "seat"})
	assert.Empty(t, r.Plan())
	assert.Equal(t, waiting, r.DB.Text("SELECT string_agg(c::text, ' ' ORDER BY id) FROM tidings.change c"))
	assert.Equal(t, "4", app.Text("INSERT INTO seat (who) VALUES ('d'); UPDATE seat SET who = 'e' WHERE id = 4; SELECT lastval()"))
	assert.Equal(t, []string{"insert seat 2", "insert seat 3", "insert seat 4", "update seat 4"}, r.Changes())
	r.Notify()
	assert.Equal(t, 5, r.Archive())
}
