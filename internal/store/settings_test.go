package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestUnusualDefaultsAndAPublicationOfAllTables(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec("CREATE PUBLICATION everything FOR ALL TABLES; ALTER DATABASE " + db.Name + " SET default_transaction_read_only = on")
	s, err := store.New(db.URL)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	require.NoError(t, s.Migrate(t.Context()))
	require.NoError(t, s.CheckFormat(t.Context()))
	assert.Empty(t, db.Text(`SELECT relname FROM pg_class WHERE relnamespace = 'tidings_store'::regnamespace AND relkind = 'r'
		AND relreplident <> 'f' AND oid NOT IN (SELECT indrelid FROM pg_index
		WHERE indisprimary)`), "tables that the publication would freeze")
}
