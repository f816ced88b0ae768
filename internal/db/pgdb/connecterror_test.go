package pgdb_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/pgdb"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestAFailureToConnectGivesOnlyTheServersReason(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	address, _, _ := strings.Cut(string(server.URL), "?")
	db := open(t, config.URL(address+"_missing?sslmode=prefer"))
	ctx := t.Context()

	_, acquireErr := db.Acquire(ctx)
	_, beginErr := db.Begin(ctx)
	_, execErr := db.Exec(ctx, "SELECT 1")
	rows, _ := db.Query(ctx, "SELECT 1")
	_, queryErr := pgx.CollectRows(rows, pgx.RowTo[int])
	for _, err := range []error{db.Ping(ctx), acquireErr, beginErr, execErr, queryErr, db.QueryRow(ctx, "SELECT 1").Scan()} {
		require.ErrorContains(t, err, "does not exist")
		assert.NotContains(t, err.Error(), "TLS")
		assert.Equal(t, "3D000", pgdb.Code(err))
	}
}

func TestAnUnusableAuthorityIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "ca.pem")
	url := config.URL("postgres://ada@127.0.0.1/shop?sslmode=verify-full&sslrootcert=" + path)
	_, err := pgdb.Open(url, "source", 1)
	require.ErrorContains(t, err, "cannot be read: open "+path)

	require.NoError(t, os.WriteFile(path, []byte("no certificate"), 0o600))
	_, err = pgdb.Open(url, "source", 1)
	require.ErrorContains(t, err, "the files which it names are PEM")
}
