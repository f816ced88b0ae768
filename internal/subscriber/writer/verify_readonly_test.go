package writer_test

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestVerifyNeedsOnlyTheRightToRead(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	open := func(address config.URL) *postgres.Target {
		to, err := postgres.New(address)
		require.NoError(t, err)
		t.Cleanup(to.Close)
		return to
	}
	sql := db.Session()
	sql.Exec(tables)
	created := with(rule("pupil", "made", "id", "name"), func(r *config.Rule) { r.Create = true })
	r := newRig(t, database{Target: open(db.URL), sql: sql}, copyPupil, created)
	r.sync(pupil(1, "an", 1), pupil(2, "bo", 2), pupil(3, "cy", 3), pupil(4, "bad", 4))
	sibling := newRig(t, r.database, copyPupil)
	sibling.sync(pupil(8, "hu", 8))
	delete(r.hub.records, pupil(3, "", 0).name())
	sql.Exec(`DROP TABLE made; DELETE FROM pupil WHERE id = 1; UPDATE pupil SET name = 'x' WHERE id = 2;
		INSERT INTO pupil VALUES (9, 'theirs')`)

	role := "reader_" + sql.Text("SELECT current_database()")
	sql.Exec("CREATE ROLE " + role + " LOGIN PASSWORD 'reader' IN ROLE pg_read_all_data")
	address, err := url.Parse(string(db.URL))
	require.NoError(t, err)
	address.User = url.UserPassword(role, "reader")
	r.engine = writer.New(r.engine.Def, r.hub, open(config.URL(address.String())))
	require.ElementsMatch(t,
		[]string{"unusable|||false", "missing|1||false", "different|2|name|false", "extra|3||false", "parked|4||false", "foreign|9||false"},
		r.verify(writer.VerifyOptions{}))
}
