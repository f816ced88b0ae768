package postgres

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/sourcetest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestPublishedTableThatRejoinsItsParentIsResynced(t *testing.T) {
	t.Parallel()
	fromLog := engine
	fromLog.Capture = config.CaptureLog
	r := sourcetest.NewRig(t, fromLog, testenv.Postgres(t))
	r.DB.Exec(`CREATE TABLE seat (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF seat FOR VALUES IN (1);
		CREATE TABLE branch PARTITION OF seat FOR VALUES IN (2) PARTITION BY LIST (id); CREATE TABLE leaf PARTITION OF branch DEFAULT`)
	r.Describe(config.Entity{Name: "seat"})
	require.NoError(t, r.Source.Install(t.Context(), r.Entities))
	before := r.Stamps()["seat"]
	for _, step := range []struct {
		ddl    string
		resync bool
	}{
		{"ALTER TABLE seat DETACH PARTITION one", true},
		{"ALTER TABLE seat ATTACH PARTITION one FOR VALUES IN (1)", true},
		{"ALTER TABLE seat DETACH PARTITION one; ALTER TABLE seat ATTACH PARTITION one FOR VALUES IN (1)", true},
		{"ALTER TABLE seat DETACH PARTITION branch; ALTER TABLE seat ATTACH PARTITION branch FOR VALUES IN (2)", true},
		{"CREATE TABLE three PARTITION OF seat FOR VALUES IN (3)", false},
	} {
		r.DB.Exec(step.ddl)
		require.NoError(t, r.Source.(source.Maintainer).Maintain(t.Context(), r.Entities))
		after := r.Stamps()["seat"]
		assert.Equal(t, step.resync, after.NeedsResync(before), step.ddl)
		before = after
	}
}
