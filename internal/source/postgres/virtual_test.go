package postgres

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

func TestVirtualColumns(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	if r.DB.Text("SELECT current_setting('server_version_num')::int >= 180000") != "t" {
		t.Skip("virtual columns need PostgreSQL 18")
	}
	r.DB.Exec(`CREATE TABLE t (n int, found text, id int GENERATED ALWAYS AS (n * 10),
			label text GENERATED ALWAYS AS (found || '\'), ratio numeric(5,2) GENERATED ALWAYS AS (1.0 / n));
		CREATE TABLE note (n int, t int GENERATED ALWAYS AS (n * 10))`)
	r.Apply(config.Entity{
		Name: "t", Key: []string{"id"}, Critical: []string{"label"}, Content: []string{"label", "ratio"},
		Watch: []config.Watch{{Table: "note", Key: []string{"t"}}},
	})
	assert.Empty(t, r.Plan())
	app := r.DB.Session()
	app.Exec("SET standard_conforming_strings = off")
	for _, step := range []struct{ sql, want string }{
		{"INSERT INTO t VALUES (1, 'a'), (2, 'b')", "insert t 10, insert t 20"},
		{"UPDATE t SET found = 'c' WHERE n = 1", "critical t 10"},
		{"UPDATE t SET n = 3 WHERE n = 1", "delete t 10, insert t 30"},
		{"DELETE FROM t WHERE n = 2", "delete t 20"},
		{"INSERT INTO t VALUES (0, 'divides by zero'); DELETE FROM t WHERE n = 0", "whole t, whole t"},
	} {
		app.Exec(step.sql)
		assert.Equal(t, step.want, strings.Join(r.Changes(), ", "), step.sql)
	}
	app.Exec("UPDATE t SET found = 'd'")
	assert.Equal(t, map[string]*string{"label": new(`c\`), "ratio": new("0.33")}, r.Scan(9, nil).List[0].Old)
	app.Exec("INSERT INTO note VALUES (3)")
	assert.Equal(t, []string{`3|d|30|d\|0.33`}, r.Live("t"))

	r.DB.Exec("ALTER TABLE t ALTER id SET EXPRESSION AS (n * 100)")
	assert.Contains(t, r.Findings(source.Drift), "out of date")
}
