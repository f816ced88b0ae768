//go:build unix

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/internal/testing/testenv"
	"github.com/tidings/tidings/internal/testing/testsite"
)

func TestPromote(t *testing.T) {
	t.Parallel()
	const config = `
hub: {source: "${SOURCE}", entities: {shelf: {table: shelf}, book: {table: book}}}
subscribers:
  own: {target: "${TARGET}", rules: [{entity: shelf}]}
  made:
    target: ${TARGET}
    rules: [{entity: shelf, table: new_shelf, create: true}, {entity: book, table: new_book, create: true}]
`
	p := newPair(t, `CREATE TABLE shelf (id serial PRIMARY KEY, name varchar(5) NOT NULL); CREATE SEQUENCE ticket`, config)
	p.source.Exec(`
		CREATE TABLE book (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, shelf int NOT NULL REFERENCES shelf ON DELETE CASCADE,
			title text NOT NULL DEFAULT 'it''s' CHECK (title <> ''));
		CREATE UNIQUE INDEX book_title ON book (lower(title));
		INSERT INTO shelf (name) VALUES ('a'), ('b'), ('c'); DELETE FROM shelf WHERE id = 3;
		INSERT INTO book (shelf, title) VALUES (1, 'One'), (1, 'Two'); DELETE FROM book WHERE id = 2;
		SELECT setval('ticket', 70)`)
	process := p.Up()
	p.Wait()
	refused := func(t *testing.T, p pair, reason string, args ...string) {
		t.Helper()
		result := p.Run(args...)
		require.NotZero(t, result.Code)
		require.Contains(t, result.Output(), reason)
	}

	p.step("refuses", func(t *testing.T, p pair) {
		refused(t, p, "name the subscriber", "promote")
		p.target.Exec(`UPDATE shelf SET name = 'x' WHERE id = 1`)
		refused(t, p, "differs", "promote", "own")
		p.target.Exec(`UPDATE shelf SET name = 'a' WHERE id = 1; ALTER TABLE shelf ADD CONSTRAINT no CHECK (name <> 'no')`)
		p.source.Exec(`UPDATE shelf SET name = 'no' WHERE id = 2`)
		refused(t, p, "parked", "promote", "own")
		p.source.Exec(`UPDATE shelf SET name = 'b' WHERE id = 2`)
	})
	p.step("ends one subscriber of a target", func(t *testing.T, p pair) {
		const entries = `SELECT count(*) FROM tidings_target.note`
		p.target.Exec(`INSERT INTO shelf VALUES (-1, 'alien')`)
		refused(t, p, "--keep-foreign", "promote", "own")
		p.Must("promote", "own", "--keep-foreign")
		p.holds(`INSERT INTO shelf (name) VALUES ('mine') RETURNING id, nextval('ticket')`, "4|71")
		p.holds(entries, "7") // the other subscriber's: three records, two shapes, its rules and its stamps
		require.Contains(t, p.Run("apply").Stderr, "subscriber own is promoted")
		p.sync(`UPDATE shelf SET name = 'later'`)
		p.holds(`SELECT name FROM shelf ORDER BY id`, "alien", "a", "b", "mine")
		p.holds(`SELECT DISTINCT name FROM new_shelf`, "later")
		refused(t, p, "is promoted", "resume", "subscriber", "own")
	})
	p.step("completes created tables", func(t *testing.T, p pair) {
		script := p.Must("promote", "made", "--script")
		require.Contains(t, script, "Not carried over: new_book: check book_title_check")
		// What a promotion leaves if it dies right after its mark.
		p.target.Exec(`UPDATE tidings_target.checkpoint SET step = step + 1,
			state = convert_to(jsonb_set(convert_from(state, 'UTF8')::jsonb, '{holder,promoted}', 'true')::text, 'UTF8')
			WHERE subscriber = 'made'`)
		p.source.Exec(`DELETE FROM book`)
		process.AwaitLog("if tidings promote was interrupted")
		require.Contains(t, p.Must("promote", "made"), "--apply-schema")
		p.Must("promote", "made", "--apply-schema")
		require.NotContains(t, p.Must("promote", "made", "--script"), ";")
		p.holds(`INSERT INTO new_book (shelf) VALUES (2) RETURNING id, title`, "3|it's")
		require.ErrorContains(t, p.target.Try(`INSERT INTO new_book (shelf, title) VALUES (1, 'ONE')`), "unique")
		require.ErrorContains(t, p.target.Try(`INSERT INTO new_book (shelf, title) VALUES (9, 'x')`), "foreign key")
		require.ErrorContains(t, p.target.Try(`INSERT INTO new_book (title) VALUES ('x')`), "not-null")
		p.Must("apply")
		p.holds(`SELECT tablename FROM pg_tables WHERE schemaname = 'tidings_target'`, "promoted")
	})
	p.step("repeats with a store from before the promotion", func(t *testing.T, p pair) {
		process.Stop()
		p.source.Exec(`DELETE FROM tidings_store.revision WHERE number > 1; UPDATE tidings_store.site SET revision = 1`)
		process.Restart()
		process.AwaitLog("this target was promoted")
		p.Must("promote", "own")
		p.Must("promote", "made")
		p.holds(`SELECT name FROM shelf ORDER BY id`, "alien", "a", "b", "mine")
	})
	p.step("uninstall beside the process", func(t *testing.T, p pair) {
		require.True(t, process.Running())
		p.Must("uninstall")
	})
	p.step("the target outlives the store", func(t *testing.T, p pair) {
		refused(t, p, "promoted from subscriber own", "apply")
		refused(t, p, "promoted from subscriber made", "check")
	})
}

func TestPromoteFromMariaDB(t *testing.T) {
	t.Parallel()
	const config = `
hub: {source: "${SOURCE}", entities: {shelf: {table: shelf}, book: {table: book}}}
store: ${STORE}
subscribers:
  same: {target: "${SAME}", rules: [{entity: shelf}, {entity: book, create: true}]}
  other: {target: "${OTHER}", rules: [{entity: shelf, create: true}, {entity: book, create: true}]}
  lite: {target: "${LITE}", rules: [{entity: shelf}, {entity: book, create: true}]}
  cache: {target: "${CACHE}", rules: [{entity: shelf}]}
`
	const shelf = `CREATE TABLE shelf (id int AUTO_INCREMENT PRIMARY KEY, name varchar(5));`
	source, same, other, lite := testenv.MariaDB(t), testenv.MariaDB(t), testenv.Postgres(t), testenv.SQLite(t)
	same.Exec(shelf)
	lite.Exec(`CREATE TABLE shelf (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT)`)
	source.Exec(shelf + `
		CREATE TABLE book (id int AUTO_INCREMENT PRIMARY KEY, shelf int NOT NULL, title varchar(20) NOT NULL DEFAULT 'it''s',
			seen timestamp(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3),
			day date DEFAULT (CURRENT_DATE), note text DEFAULT ('none'), flag bit(1) DEFAULT b'1',
			UNIQUE (title), FULLTEXT words (title), FOREIGN KEY (shelf) REFERENCES shelf (id)) AUTO_INCREMENT = 40;
		INSERT INTO shelf VALUES (1, 'a'), (7, 'b'); DELETE FROM shelf WHERE id = 7;
		INSERT INTO book (id, shelf, title) VALUES (1, 1, 'One')`)
	s := testsite.New(t, config, testsite.Var("SOURCE", source.URL), testsite.Var("STORE", testenv.Postgres(t).URL),
		testsite.Var("SAME", same.URL), testsite.Var("OTHER", other.URL), testsite.Var("LITE", lite.URL),
		testsite.Var("CACHE", testenv.Redis(t)))
	s.Up()

	require.NotContains(t, s.Must("promote", "same", "--apply-schema"), "Not carried over")
	require.NotContains(t, s.Must("promote", "same", "--script"), ";")
	require.Equal(t, "book\nshelf\ntidings_promoted", same.Text(`SHOW TABLES`))
	require.Contains(t, s.Must("promote", "other", "--apply-schema"), "index words: it does not translate")
	for _, db := range []*testenv.DB{same, other} {
		db.Exec(`INSERT INTO book (shelf) VALUES (1)`)
		require.Equal(t, "40|it's", db.Text(`SELECT id, title FROM book WHERE id > 1 AND day IS NOT NULL`))
		require.Error(t, db.Try(`INSERT INTO book (shelf, title) VALUES (9, 'x')`))
	}
	require.Contains(t, s.Must("promote", "lite", "--apply-schema"), "column shelf, NOT NULL: the target's engine cannot add it")
	for _, db := range []*testenv.DB{same, other, lite} {
		db.Exec(`INSERT INTO shelf (name) VALUES ('mine')`)
		require.Equal(t, "8", db.Text(`SELECT max(id) FROM shelf`))
		require.Error(t, db.Try(`INSERT INTO book (id, shelf, title) VALUES (99, 1, 'One')`))
	}

	s.Must("promote", "cache")
	s.Must("uninstall")
	refusals := s.Run("apply").Stderr
	for _, name := range []string{"same", "other", "lite", "cache"} {
		require.Contains(t, refusals, "promoted from subscriber "+name)
	}
}
