package hub_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/hub"
	"github.com/tidings/tidings/internal/hub/pack"
	"github.com/tidings/tidings/internal/store"
)

func TestABatchSendsOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	r := newRig(t, hub.DefaultLimits, schools+"INSERT INTO guardian VALUES (9, 'gu')", pupils, guardians)
	for _, step := range []struct{ sql, want string }{
		{"INSERT INTO pupil (id, name, guardian) VALUES (1, 'x', 9); UPDATE pupil SET name = 'an'",
			"insert pupil/a/1 1, insert guardian/a/1 9"},
		{"UPDATE pupil SET name = 'x'; UPDATE pupil SET name = 'an'", ""},
		{"INSERT INTO pupil VALUES (5, 'brief'); DELETE FROM pupil WHERE id = 5", ""},
		{"INSERT INTO pupil VALUES (2, 'bo', 'a', '2', 9)", "insert pupil/a/2 2, insert guardian/a/2 9"},
		{"UPDATE pupil SET district = 'b' WHERE id = 2",
			"leave pupil/a/2 2, insert pupil/b/2 2, update guardian/a/1 9, leave guardian/a/2 9, insert guardian/b/2 9"},
		{"DELETE FROM guardian", "delete guardian/a/1 9, delete guardian/b/2 9"},
		{"UPDATE pupil SET id = 3, district = NULL, school = 'x/#' WHERE id = 1", "insert pupil/_/x%2F%23 3, delete pupil/a/1 1"},
		{"TRUNCATE pupil; INSERT INTO pupil VALUES (2, 'bo', 'b', '2', 9)", "delete pupil/_/x%2F%23 3"},
	} {
		require.ElementsMatch(t, strings.Split(step.want, ", "), strings.Split(strings.Join(r.after(step.sql), ", "), ", "), step.sql)
	}
}

func TestAnEntryTellsItsKindOfChangeAndTheOldContent(t *testing.T) {
	t.Parallel()
	def := pupils
	def.Critical, def.Content = []string{"guardian"}, []string{"name"}
	r := newRig(t, hub.DefaultLimits, schools, def)
	types := map[int]bool{}
	for _, step := range []struct{ sql, old string }{
		{"INSERT INTO pupil VALUES (1, 'an')", ""},
		{"UPDATE pupil SET name = 'x'; UPDATE pupil SET name = 'bo'", `{"name":"an"}`},
		{"UPDATE pupil SET guardian = 1", `{"name":"bo"}`},
		{"DELETE FROM pupil", `{"name":"bo"}`},
	} {
		require.Len(t, r.after(step.sql), 1)
		e := r.messages()[len(types)].Entries[0]
		require.Equal(t, step.old, string(e.Old), step.sql)
		require.Equal(t, 7, e.Type%10)
		require.False(t, types[e.Type], "type %d again after %s", e.Type, step.sql)
		types[e.Type] = true
	}
}

// load returns the current records of a scope as a new consumer gets them.
func (r *rig) load(entity string, scope wire.Scope) (messages []wire.Message) {
	ids, err := r.site.Entities().IDs(ctx)
	require.NoError(r.t, err)
	require.NoError(r.t, r.site.View(ctx, func(v *store.View) error {
		var after *store.Record
		for more := true; more; more = after != nil {
			var records []*store.Record
			records, after, err = v.Records(ctx, ids[entity], scope, false, after, -1, store.Budget{Entries: 5, Bytes: 200})
			if err != nil {
				return err
			}
			for _, packed := range pack.Messages(wire.Header{V: wire.Version, Batch: v.Head.Batch, Entity: entity}, records) {
				m, err := wire.ParseMessage(packed.Body)
				require.NoError(r.t, err)
				messages = append(messages, m)
			}
		}
		return nil
	}))
	return messages
}

func TestAConsumerOfAnyScopeConverges(t *testing.T) {
	t.Parallel()
	r := newRig(t, tiny, schools, pupils, guardians)
	sql := r.db.Session()
	statement := rapid.Custom(func(t *rapid.T) string {
		return strings.NewReplacer(
			"$id", fmt.Sprint(rapid.IntRange(1, 8).Draw(t, "id")), "$g", fmt.Sprint(rapid.IntRange(1, 3).Draw(t, "guardian")),
			"$name", rapid.SampledFrom([]string{"'an'", "'bo'", "'cy'"}).Draw(t, "name"),
			"$scope", rapid.SampledFrom([]string{"'a', '1'", "'a', '10'", "'ab', '1'", "'a', NULL", "NULL, NULL"}).Draw(t, "scope"),
		).Replace(rapid.SampledFrom([]string{
			"INSERT INTO pupil SELECT i, $name, $scope, 1 + i % 3 FROM generate_series($id, 8) i ON CONFLICT DO NOTHING",
			"UPDATE pupil SET (district, school) = ($scope) WHERE id % 3 = $id % 3",
			"INSERT INTO guardian SELECT i, $name FROM generate_series($g, 3) i ON CONFLICT (id) DO UPDATE SET name = $name",
			"UPDATE pupil SET name = $name, guardian = $g WHERE id <= $id",
			"DELETE FROM pupil WHERE id % 4 = $id % 4",
			"DELETE FROM guardian WHERE id = $g",
			"TRUNCATE pupil",
		}).Draw(t, "statement"))
	})
	rapid.Check(t, func(t *rapid.T) {
		r.t = t
		for _, s := range rapid.SliceOfN(statement, 4, 8).Draw(t, "statements") {
			sql.Exec(s)
			switch rapid.SampledFrom([]string{"nothing", "batch", "scan", "transform", "restart", "resync"}).Draw(t, "then") {
			case "batch":
				r.batch()
			case "scan":
				_, err := r.Scan(ctx, r.head().Batch+1)
				require.NoError(t, err)
			case "transform": // with a stage that is older than the statement, or with none
				_, err := r.Transform(ctx, r.head().Batch+1)
				require.NoError(t, err)
			case "restart":
				r.Hub = r.process()
			case "resync":
				require.NoError(t, r.Resync(ctx, nil))
			}
		}
		r.batch() // publishes what was only logged
		r.drain()
		sent := r.messages()
		conditions := map[wire.Scope]string{
			"": "true", "a": "district = 'a'", "a/1": "district = 'a' AND school = '1'", "ab": "district = 'ab'",
		}
		for scope, where := range conditions {
			for entity, from := range map[string]string{"pupil": "pupil", "guardian": "(" + guardians.Query + ") g"} {
				want := sql.Text("SELECT DISTINCT id, name FROM " + from + " WHERE " + where + " ORDER BY 1")
				require.Equal(t, want, r.consume(sent, entity, scope), "%s in %q, from the broker", entity, scope)
				require.Equal(t, want, r.consume(r.load(entity, scope), entity, scope), "%s in %q, from a load", entity, scope)
			}
		}
	})
}
