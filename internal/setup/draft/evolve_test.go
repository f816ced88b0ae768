package draft_test

import (
	"context"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/workers"
)

// revised runs one round of the running hub's loop, and returns the names of the hub's entities.
func revised(t *testing.T, s *site.Site) (names []string) {
	t.Helper()
	require.NoError(t, admin.NewReviser(s).Round(t.Context()))
	now, err := s.Current(t.Context())
	require.NoError(t, err)
	for _, e := range now.Revision.Entities {
		names = append(names, e.Name)
	}
	return names
}

func opened(t *testing.T, file *config.File) *site.Site {
	t.Helper()
	s, err := site.Open(t.Context(), file, workers.Engines)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

func hubStatus(t *testing.T, s *site.Site) *status.HubStatus {
	t.Helper()
	now, err := s.Current(t.Context())
	require.NoError(t, err)
	read, err := status.Read(t.Context(), now)
	require.NoError(t, err)
	return read.Hub
}

func TestADraftedHubTakesNewTables(t *testing.T) {
	t.Setenv("STORE_URL", string(testenv.Postgres(t).URL))
	for name, open := range map[string]func(testing.TB) *testenv.DB{"postgres": testenv.Postgres, "mariadb": testenv.MariaDB} {
		t.Run(name, func(t *testing.T) {
			from := open(t)
			from.Exec("CREATE TABLE kid (id int PRIMARY KEY)")
			file, _ := applied(t, from.URL, "")
			file.Hub.Entities = nil
			s := opened(t, file)
			from.Exec(`CREATE TABLE club (id int PRIMARY KEY); CREATE TABLE log (id int NOT NULL);
				CREATE TABLE _kid_gho (id int PRIMARY KEY); CREATE VIEW kids AS SELECT * FROM kid`)
			brief, stop := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer stop()
			require.Error(t, s.Hub.AwaitTables(brief), "club is not published yet")
			assert.Equal(t, []string{"kid", "club"}, revised(t, s))
			require.NoError(t, s.Hub.AwaitTables(t.Context()))
			assert.Equal(t,
				[]string{`table log is not published: it has no primary key; add one, or give the table an entity with a "key"`},
				hubStatus(t, s).Tables)

			from.Exec("ALTER TABLE log ADD PRIMARY KEY (id)")
			assert.Equal(t, []string{"kid", "club", "log"}, revised(t, s))
			plan, err := admin.NewPlan(t.Context(), opened(t, file), file)
			require.NoError(t, err)
			assert.True(t, plan.Idle(), "%v %v", plan.Changes, plan.Source)

			file.Hub.Tables = nil
			file.Hub.Entities = []config.Entity{{Name: "kid", Table: "kid"}}
			plan, err = admin.NewPlan(t.Context(), opened(t, file), file)
			require.NoError(t, err)
			require.Len(t, plan.Unpublished, 1)
			assert.Contains(t, plan.Unpublished[0], "2 tables are not published (club, log)")
			require.NoError(t, admin.Apply(t.Context(), opened(t, file), plan, "test"))
		})
	}
}

func TestANewTableWaitsForAnAdministrator(t *testing.T) {
	t.Parallel()
	from := testenv.Postgres(t)
	from.Exec(`CREATE ROLE modest LOGIN; CREATE TABLE kid (id int PRIMARY KEY); ALTER TABLE kid OWNER TO modest;
		GRANT CREATE ON DATABASE ` + from.Text("SELECT current_database()") + ` TO modest`)
	address, err := url.Parse(string(from.URL))
	require.NoError(t, err)
	address.User = url.User("modest")
	file, _ := applied(t, config.URL(address.String()), "")
	s := opened(t, file)
	from.Exec("CREATE TABLE club (id int PRIMARY KEY); GRANT SELECT ON club TO modest")
	assert.Equal(t, []string{"kid"}, revised(t, s))
	require.NoError(t, s.Hub.AwaitTables(t.Context()))
	waiting := hubStatus(t, s)
	require.Contains(t, waiting.Script, "TRIGGER")

	from.Exec(waiting.Script)
	assert.Equal(t, []string{"kid", "club"}, revised(t, s))
	assert.Empty(t, hubStatus(t, s).Script)
}
