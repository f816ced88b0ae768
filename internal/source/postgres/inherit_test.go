package postgres

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

func TestWritesToInheritingTables(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.DB.Exec("CREATE TABLE t (id int PRIMARY KEY, rv bigint); CREATE TABLE child (n int) INHERITS (t); " +
		"CREATE TABLE grandchild () INHERITS (child)")
	def := config.Entity{Name: "t", RVersion: "rv"}
	r.Apply(def)
	for _, step := range []struct{ sql, want string }{
		{"INSERT INTO t VALUES (1); INSERT INTO child VALUES (2); INSERT INTO grandchild VALUES (3)", "insert t 1, insert t 2, insert t 3"},
		{"UPDATE t SET rv = 4000000000", "update t 1, update t 2, update t 3"},
		{"TRUNCATE grandchild", "whole t"},
	} {
		r.DB.Exec(step.sql)
		assert.Equal(t, step.want, strings.Join(r.Changes(), ", "), step.sql)
	}
	_, err := r.Source.Acknowledge(t.Context(), r.Entities[0], []source.Receipt{{Key: wire.Key{"2"}, RVersion: 4000000000}})
	require.NoError(t, err)
	assert.Equal(t, "4000000001", r.DB.Text("SELECT rv FROM child"))
	assert.Empty(t, r.Changes())

	r.DB.Exec("CREATE TABLE later () INHERITS (t)")
	assert.Contains(t, r.Findings(source.Fault), "public.later")
	r.Apply(def)
	r.DB.Exec("INSERT INTO later VALUES (4)")
	assert.Equal(t, []string{"insert t 4"}, r.Changes())
}
