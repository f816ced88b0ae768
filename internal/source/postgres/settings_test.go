package postgres

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

func TestUnusualDefaultsAndAPublicationOfAllTables(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	app := r.DB.Session()
	app.Exec("CREATE TABLE seat (id int PRIMARY KEY, day date, rv bigint); CREATE PUBLICATION everything FOR ALL TABLES")
	for _, setting := range []string{
		"default_transaction_isolation = serializable", "default_transaction_read_only = on", "search_path = ''", "DateStyle = German",
		"quote_all_identifiers = on", "standard_conforming_strings = off", "array_nulls = off", "session_replication_role = replica",
	} {
		app.Exec(fmt.Sprintf("ALTER DATABASE %s SET %s", r.DB.Name, setting))
	}
	r.Apply(config.Entity{Name: "seat", RVersion: "rv"})
	assert.Empty(t, r.Plan())
	app.Exec("INSERT INTO seat VALUES (1, '2024-03-05', 4000000000)")
	assert.Equal(t, 1, r.Backlog())
	assert.Equal(t, []string{"1|2024-03-05|4000000000"}, r.Live("seat"))
	_, err := r.Source.Acknowledge(t.Context(), r.Entities[0], []source.Receipt{{Key: wire.Key{"1"}, RVersion: 4000000000}})
	require.NoError(t, err)
	assert.Equal(t, "4000000001", app.Text("SELECT rv FROM seat"))
	r.Notify()
	assert.Equal(t, 1, r.Archive())
	assert.Empty(t, app.Text(`SELECT relname FROM pg_class WHERE relnamespace = 'tidings'::regnamespace AND relkind = 'r'
		AND relreplident <> 'f' AND oid NOT IN (SELECT indrelid FROM pg_index WHERE indisprimary)`),
		"tables that the publication would freeze")
	require.NoError(t, r.Source.Uninstall(t.Context()))
}
