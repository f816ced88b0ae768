package draft_test

import (
	"net/url"
	"os"
	"path/filepath"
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

const (
	itemTable     = "CREATE TABLE item (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED);"
	stampFunction = "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n = 0; RETURN NEW; END';"
	stampTrigger  = "CREATE TRIGGER stamp BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION stamp();"
)

// planned drafts a config, and returns it with the plan of its target, or with the reason why apply would refuse it.
func planned(t *testing.T, from, to config.URL) (text string, target admin.TargetPlan, refusal error) {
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
	if err != nil {
		return drafted.Text, target, err
	}
	require.NoError(t, plan.Targets[0].Unchecked)
	return drafted.Text, plan.Targets[0], nil
}

func TestSkipsTheTriggersThatTheSourceHasToo(t *testing.T) {
	t.Parallel()
	from, to := testenv.Postgres(t), testenv.Postgres(t)
	from.Exec(itemTable + stampFunction + stampTrigger)
	to.Exec(itemTable + stampFunction + strings.Replace(stampTrigger, "TRIGGER stamp", "TRIGGER audit", 1))
	text, _, err := planned(t, from.URL, to.URL)
	require.NoError(t, err)
	assert.NotContains(t, text, "triggers:")

	to.Exec(stampTrigger)
	text, _, err = planned(t, from.URL, to.URL)
	require.NoError(t, err)
	assert.Contains(t, text, "\n    triggers: skip #")
	assert.Contains(t, text, "which the source lacks: audit on item")

	to.Exec("ALTER TABLE item ENABLE ALWAYS TRIGGER audit")
	_, plan, err := planned(t, from.URL, to.URL)
	require.NoError(t, err)
	require.Len(t, plan.Warnings, 1)
	assert.Contains(t, plan.Warnings[0], "trigger audit on table item fires")

	to.Exec("CREATE ROLE plain_writer LOGIN; GRANT ALL ON item TO plain_writer")
	address, err := url.Parse(string(to.URL))
	require.NoError(t, err)
	address.User = url.User("plain_writer")
	_, _, err = planned(t, from.URL, config.URL(address.String()))
	assert.ErrorContains(t, err, "trigger stamp on table item cannot be skipped")
	assert.ErrorContains(t, err, "GRANT SET ON PARAMETER session_replication_role TO plain_writer")
}

func TestEnginesThatCannotSkip(t *testing.T) {
	t.Parallel()
	for name, engine := range map[string]struct {
		open    func(testing.TB) *testenv.DB
		trigger string
	}{
		"sqlite":  {open: testenv.SQLite, trigger: "CREATE TRIGGER stamp AFTER INSERT ON item BEGIN UPDATE item SET n = 0; END"},
		"mariadb": {open: testenv.MariaDB, trigger: "CREATE TRIGGER stamp BEFORE INSERT ON item FOR EACH ROW SET NEW.n = 0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from, to := testenv.Postgres(t), engine.open(t)
			from.Exec(itemTable + stampFunction + stampTrigger)
			to.Exec(itemTable)
			to.Exec(engine.trigger)
			_, _, err := planned(t, from.URL, to.URL)
			assert.ErrorContains(t, err, "trigger stamp on table `item` cannot be skipped")
			assert.ErrorContains(t, err, "DROP TRIGGER `stamp`")

			to.Exec("DROP TRIGGER `stamp`")
			text, _, err := planned(t, from.URL, to.URL)
			require.NoError(t, err)
			assert.NotContains(t, text, "columns:", "the generated column needs no rule")
			assert.NotContains(t, text, "unmapped")
		})
	}
}

func TestACopyOfCaptureTriggersIsRefused(t *testing.T) {
	t.Parallel()
	from, to := testenv.Postgres(t), testenv.Postgres(t)
	from.Exec(itemTable)
	to.Exec(itemTable)
	applied(t, to.URL, testenv.SQLite(t).URL)
	_, plan, err := planned(t, from.URL, to.URL)
	require.NoError(t, err, "another hub captures the target")
	assert.Empty(t, plan.Warnings)

	to.Exec("UPDATE tidings.hub SET name = '" + from.Text("SELECT current_database()") + "'")
	_, plan, err = planned(t, from.URL, to.URL)
	require.NoError(t, err)
	assert.Len(t, plan.Warnings, 1, "a hub of the same name, or a copy of the files")

	for _, dump := range []string{"UPDATE tidings.hub SET lineage = 'of the source'", "DELETE FROM tidings.hub"} {
		to.Exec(dump)
		_, _, err = planned(t, from.URL, to.URL)
		assert.ErrorContains(t, err, "is a copy of a source's capture trigger")
		assert.ErrorContains(t, err, "DROP SCHEMA tidings CASCADE")
	}
	to.Exec("DROP SCHEMA tidings CASCADE")
	_, _, err = planned(t, from.URL, to.URL)
	assert.NoError(t, err)
}
