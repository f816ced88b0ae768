package draft_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/draft"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/workers"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// applied drafts a config, and requires that it loads and applies as it is.
func applied(t *testing.T, from, to config.URL) (*config.File, string) {
	t.Helper()
	drafted, err := draft.Make(t.Context(), workers.Engines, from, to)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "tidings.yaml")
	require.NoError(t, os.WriteFile(path, []byte(drafted.Text), 0o600))
	file, err := config.Load(path)
	require.NoError(t, err, drafted.Text)
	s, err := site.Draft(t.Context(), file, workers.Engines)
	require.NoError(t, err)
	defer s.Close()
	plan, err := admin.NewPlan(t.Context(), s, file)
	require.NoError(t, err, drafted.Text)
	for _, target := range plan.Targets {
		require.NoError(t, target.Unchecked)
	}
	require.NoError(t, admin.Apply(t.Context(), s, plan, "test"))
	for _, e := range plan.Entities { // as if the file had named them
		if !slices.Contains(entityNames(file), e.Name) {
			file.Hub.Entities = append(file.Hub.Entities, e.Entity)
		}
	}
	return file, drafted.Text
}

func entityNames(file *config.File) (names []string) {
	for _, e := range file.Hub.Entities {
		names = append(names, e.Name)
	}
	return names
}

const oddTables = `
	CREATE SCHEMA hr;
	CREATE TABLE hr.person (id int PRIMARY KEY);
	CREATE TABLE "Order Lines" (id int PRIMARY KEY, "a: #b" text);
	CREATE TABLE order_lines (id int PRIMARY KEY);
	CREATE TABLE "user" (id int PRIMARY KEY);
	CREATE TABLE "null" (id int PRIMARY KEY);
	CREATE TABLE "2024" (id int PRIMARY KEY);
	CREATE TABLE "学生" (id int PRIMARY KEY);
	CREATE TABLE "it's ""${HOME}"".x" (id int PRIMARY KEY);
	CREATE TABLE U&"two\000Alines" (id int PRIMARY KEY, U&"c\000Astore: x" int);
	CREATE TABLE "???" (id int PRIMARY KEY);
	CREATE TABLE log (line text)`

func TestOddTablesReachEachKindOfTarget(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *testenv.DB{"postgres": testenv.Postgres, "sqlite": testenv.SQLite} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from, to := testenv.Postgres(t), open(t)
			from.Exec(oddTables)
			file, text := applied(t, from.URL, to.URL)
			assert.ElementsMatch(t, []string{"hr_person", "order_lines_2", "order_lines", "user", "null", "t_2024", "学生", "it_s_home_x",
				"two_lines", "table"}, entityNames(file))
			assert.Contains(t, text, `or an entity with a "key": log`)
			assert.True(t, strings.HasPrefix(text, "# This config publishes EVERYTHING"))
			assert.NotContains(t, text, "hr_person", "the pattern covers it")
			assert.Equal(t, "0", to.Text(`SELECT count("a: #b") FROM order_lines_2`))
		})
	}
}

func TestTwinDatabaseNeedsNoNewTable(t *testing.T) {
	t.Parallel()
	from, to := testenv.Postgres(t), testenv.Postgres(t)
	from.Exec(oddTables)
	to.Exec(oddTables)
	file, _ := applied(t, from.URL, to.URL)
	assert.Equal(t, "30d", file.Hub.Archive.KeepChanges.String())
	assert.Equal(t, "0", to.Text(`SELECT count(*) FROM pg_tables WHERE tablename IN ('hr_person', 'order_lines_2', 't_2024')`))
	for _, r := range file.Subscribers[0].Rules[1:] {
		assert.False(t, r.Create, r.Entity)
	}
}

func TestRulesMatchNamesAndListTheRest(t *testing.T) {
	t.Parallel()
	from, to := testenv.Postgres(t), testenv.Postgres(t)
	from.Exec(`CREATE TABLE class_room (room_no int PRIMARY KEY, seats int, wing text);
		CREATE TABLE strict (id int PRIMARY KEY); CREATE TABLE alien (id int PRIMARY KEY); CREATE TABLE fresh (id int PRIMARY KEY)`)
	to.Exec(`CREATE TABLE "ClassRoom" ("RoomNo" int PRIMARY KEY, seats int, remark text);
		CREATE TABLE strict (id int PRIMARY KEY, owner text NOT NULL); CREATE TABLE alien (other int PRIMARY KEY)`)
	file, text := applied(t, from.URL, to.URL)
	assert.Equal(t, []config.Rule{
		{Entity: "*", Create: true},
		{Entity: "class_room", Table: `"ClassRoom"`,
			Columns: []config.Column{{Name: "RoomNo", Value: "room_no"}, {Name: "seats", Value: "seats"}}},
	}, file.Subscribers[0].Rules)
	assert.Equal(t, []string{"alien", "strict"}, file.Hub.Tables.Exclude)
	for _, want := range []string{"unmapped in the source: wing", "unmapped in the target: remark", "# - entity: strict", "owner",
		"# - entity: alien", "Temporal", "broker"} {
		assert.Contains(t, text, want)
	}
}

func TestMySQLNeedsAStoreAndKeepsItsPasswordOut(t *testing.T) {
	from := testenv.MariaDB(t)
	from.Exec("CREATE TABLE `a.b``c` (id int PRIMARY KEY); CREATE TABLE `order` (id int PRIMARY KEY); CREATE TABLE log (line text);" +
		"CREATE USER drafter@'127.0.0.1' IDENTIFIED BY 'p@ss/word'; GRANT ALL ON *.* TO drafter@'127.0.0.1'")
	t.Setenv("STORE_URL", string(testenv.Postgres(t).URL))
	t.Setenv("SOURCE_PASSWORD", "p%40ss%2Fword")
	url := config.URL(strings.Replace(string(from.URL), "root@", "drafter:p%40ss%2Fword@", 1))
	file, text := applied(t, url, "")
	assert.Equal(t, url, file.Hub.Source)
	assert.ElementsMatch(t, []string{"a_b_c", "order"}, entityNames(file))
	assert.NotContains(t, text, "Fword")
	assert.Contains(t, text, "export STORE_URL=")
	assert.Contains(t, text, "# subscribers:")
}

func TestPasswordInTheQueryIsLeftOut(t *testing.T) {
	from := testenv.Postgres(t)
	from.Exec(`CREATE TABLE seat (id int PRIMARY KEY)`)
	t.Setenv("SOURCE_PASSWORD", "hunter2")
	file, text := applied(t, from.URL+"&password=hunter2", "")
	assert.Equal(t, from.URL+"&password=hunter2", file.Hub.Source)
	assert.NotContains(t, text, "hunter2")
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	empty, keyless := testenv.Postgres(t), testenv.Postgres(t)
	keyless.Exec(`CREATE TABLE log (line text)`)
	address := strings.TrimPrefix(string(empty.URL), "postgres://postgres")
	for _, c := range []struct {
		from, to config.URL
		want     string
	}{
		{config.URL("oracle://scott:hunter2" + address), "", "not supported"},
		{"password=hunter2", "", "starts with postgres://"},
		{config.URL("postgres://u:hunter2#x" + address), "", "percent-escape"},
		{empty.URL, config.URL("ftp://u:hunter2" + address), "not supported as a target"},
		{empty.URL, empty.URL, "the target is the source"},
		{empty.URL, "", "has no table"},
		{keyless.URL, "", "has no primary key"},
	} {
		_, err := draft.Make(t.Context(), workers.Engines, c.from, c.to)
		if assert.ErrorContains(t, err, c.want) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}
