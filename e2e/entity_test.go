//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func TestEntitiesOverSeveralTables(t *testing.T) {
	t.Parallel()
	p := newPair(t, `
		CREATE TABLE school (id int PRIMARY KEY, district text);
		CREATE TABLE pupil (id int PRIMARY KEY, school int);
		CREATE TABLE phone (id int PRIMARY KEY, pupil int, number text);
		CREATE TABLE carer (id int PRIMARY KEY, name text);
		CREATE TABLE care (carer int, pupil int, PRIMARY KEY (carer, pupil))`, `
hub:
  source: ${SOURCE}
  entities:
    pupil:
      table: pupil
      key: [id]
      scope: [district, school]
      query: |
        SELECT p.id, s.district, p.school, ARRAY(SELECT number FROM phone WHERE pupil = p.id ORDER BY 1) AS phones
        FROM pupil p JOIN school s ON s.id = p.school
      watch:
        phone: {key: [pupil]}
        school: {keys: "SELECT id FROM pupil WHERE school = :id"}
    carer:
      table: carer
      key: [id]
      scope: [district, school]
      query: |
        SELECT DISTINCT c.id, c.name, s.district, p.school
        FROM carer c JOIN care ON care.carer = c.id JOIN pupil p ON p.id = care.pupil JOIN school s ON s.id = p.school
      watch:
        care: {key: [carer]}
        pupil: {keys: "SELECT carer FROM care WHERE pupil = :id"}
        school: {keys: "SELECT carer FROM care JOIN pupil p ON p.id = care.pupil WHERE p.school = :id"}
subscribers:
  north:
    scope: n
    target: ${TARGET}
    rules:
      - {entity: pupil, table: north, create: true}
      - {entity: pupil, table: line, create: true, each: phones, key: [pupil, number], columns: {pupil: id, number: item}}
      - {entity: carer, table: carer, columns: {id: id, name: name}}
  south:
    scope: s
    target: ${TARGET}
    rules: [{entity: pupil, table: south, create: true}]
`)
	p.source.Exec(`
		INSERT INTO school VALUES (1, 'n'), (2, 'n'), (3, 's');
		INSERT INTO pupil VALUES (1, 1), (2, 2), (3, 2);
		INSERT INTO phone VALUES (1, 1, '61'), (2, 1, '62'), (3, 1, '63'), (4, 3, '64');
		INSERT INTO carer VALUES (1, 'Aunt He');
		INSERT INTO care VALUES (1, 1), (1, 2)`)
	p.Up()
	p.Wait()
	const phones, lines = `SELECT id, phones FROM north ORDER BY id`, `SELECT pupil, number FROM line ORDER BY 1, 2`
	p.holds(phones, "1|{61,62,63}", "2|{}", "3|{64}")
	p.holds(lines, "1|61", "1|62", "1|63", "3|64")

	p.step("a merged record drops a removed child, and a split rule its rows", func(_ *testing.T, p pair) {
		p.sync(`UPDATE phone SET pupil = 2 WHERE id = 1; DELETE FROM phone WHERE id IN (3, 4)`)
		p.holds(phones, "1|{62}", "2|{61}", "3|{}")
		p.holds(lines, "1|62", "2|61")
	})

	p.step("a record in two schools stays in the district until it has left both", func(_ *testing.T, p pair) {
		p.sync(`UPDATE pupil SET school = 3 WHERE id = 1`)
		p.holds(`TABLE carer`, "1|Aunt He")
		p.sync(`DELETE FROM care WHERE pupil = 2`)
		p.holds(`TABLE carer`)
	})

	p.step("a school takes its pupils to another district, in several batches", func(t *testing.T, p pair) {
		p.sync(`INSERT INTO pupil SELECT n, 1 FROM generate_series(100, 21099) n; CREATE INDEX ON phone (pupil)`)
		before := p.Status().Hub.Batch
		p.sync(`UPDATE school SET district = 's' WHERE id = 1`)
		p.holds(`SELECT (SELECT count(*) FROM north), count(*) FROM south`, "2|21001")
		require.Greater(t, p.Status().Hub.Batch, before+1)
	})

	p.step("a reader never sees half of a transaction", func(t *testing.T, p pair) {
		writer, reader := p.source.Session(), p.target.Session()
		written := make(chan error, 1)
		go func() {
			written <- writer.Try(`DO $$ BEGIN FOR i IN 1..100 LOOP
				DELETE FROM phone WHERE pupil IN (2, 3); PERFORM pg_sleep(0.01);
				INSERT INTO phone VALUES (1, 2 + i % 2, i); COMMIT; END LOOP; END $$`)
		}()
		testenv.Until(t, "the last transaction arrives", func() bool {
			require.Equal(t, "1", reader.Text(`SELECT count(*) FROM line`))
			return reader.Text(`SELECT number FROM line`) == "100"
		})
		require.NoError(t, <-written)
	})
}

func TestSchemaChangesStallOneEntityAtMost(t *testing.T) {
	t.Parallel()
	const config = `
hub:
  source: ${SOURCE}
  entities: {seat: {table: seat}, club: {table: club}}
  grants: {all: {token: token-for-everything}}
subscribers:
  copy: {target: "${TARGET}", rules: [{entity: seat}]}
  clubs: {target: "${TARGET}", rules: [{entity: club, columns: {id: id, %s}}]}
`
	p := newPair(t, seatTable+`CREATE TABLE club (id int PRIMARY KEY, room text, motto text)`, fmt.Sprintf(config, "room: room"))
	p.Up()
	p.sync(`INSERT INTO club VALUES (1, 'attic', 'onward')`)
	shape := func() string {
		messages, _ := pull(p.Site, "entities=club", "")
		return messages[0].Schema
	}

	p.step("a column is added with a default", func(t *testing.T, p pair) {
		before := shape()
		p.sync(`ALTER TABLE club ADD dues int NOT NULL DEFAULT 15; INSERT INTO club VALUES (2, 'cellar', NULL, 40)`)
		mentions(t, awaitStatus(t, p.Site, "held"), "apply --publish club.dues")
		mentions(t, p.Run("check").Output(), "dues")

		p.target.Exec(`ALTER TABLE club ADD dues int`)
		mentions(t, p.Must("plan"), "Nothing to do", "apply --publish club.dues")
		p.Rewrite(fmt.Sprintf(config, "room: room, dues: dues"))
		fails(t, p.Run("apply"), 2, "apply --publish club.dues")
		fails(t, p.Run("apply", "--publish", "club.deus"), 2, "club.deus: no entity offers this column")
		require.Equal(t, before, shape())
		mentions(t, p.Must("apply", "--publish", "club.dues"), "publish column club.dues")
		p.Wait()
		p.holds(`SELECT id, dues FROM club ORDER BY id`, "1|15", "2|40")
		require.NotContains(t, p.Must("status"), "drift")
		mentions(t, p.Get("/v1/schemas/"+shape(), token).Body, "dues")
		require.NotContains(t, p.Get("/v1/schemas/"+before, token).Body, "dues")
	})

	p.step("a column is renamed and another dropped", func(t *testing.T, p pair) {
		p.source.Exec(`ALTER TABLE club RENAME room TO venue; ALTER TABLE club DROP motto;
			UPDATE club SET venue = 'garden' WHERE id = 1; DELETE FROM club WHERE id = 2; INSERT INTO seat VALUES (1, 'unaffected')`)
		p.Wait("copy")
		p.holds(seats, "1|unaffected")
		mentions(t, p.Must("status"), "club", "room")
		fails(t, p.Run("check"), 1, "room")
		fails(t, p.Run("apply"), 2, "room")
		p.holds(`SELECT id, room FROM club ORDER BY id`, "1|attic", "2|cellar")

		p.Rewrite(strings.Replace(fmt.Sprintf(config, "room: room, dues: dues"), token, "a-token-that-replaces-it", 1))
		mentions(t, p.Must("apply"), "change grant all")
		testenv.Until(t, "the old token is refused", func() bool { return p.Get("/v1/feed", token).Status == http.StatusUnauthorized })
		p.Rewrite(fmt.Sprintf(config, "room: venue, dues: dues"))
		fails(t, p.Run("apply"), 2, "only what revokes or narrows grants (change grant all)", "apply --publish club.venue")

		mentions(t, p.Must("apply", "--publish", "club.venue"), "stop publishing column club.motto")
		p.Wait()
		p.holds(`SELECT id, room, dues FROM club`, "1|garden|15")
	})

	p.step("a missing target table stalls its subscriber, parks nothing and heals", func(t *testing.T, p pair) {
		p.target.Exec(`ALTER TABLE club RENAME TO mislaid`)
		p.source.Exec(`UPDATE club SET dues = 20; UPDATE seat SET who = 'flowing'`)
		p.Wait("copy")
		p.holds(seats, "1|flowing")
		status := awaitStatus(t, p.Site, "subscriber clubs: stalled")
		require.Regexp(t, `clubs: stalled.*parked 0.*\n.*stall: .*club`, status)
		p.target.Exec(`ALTER TABLE mislaid RENAME TO club`)
		p.Wait()
		p.holds(`SELECT dues FROM club`, "20")
		awaitStatus(t, p.Site, "subscriber clubs: up to date")
	})
}

func TestARecordWhoseRowsDisagreeIsReported(t *testing.T) {
	t.Parallel()
	p := newPair(t, seatTable+`CREATE TABLE claim (seat int, who text)`, `
hub:
  source: ${SOURCE}
  entities:
    seat:
      table: seat
      key: [id]
      query: "SELECT id, claim.who FROM seat JOIN claim ON claim.seat = id"
      watch: {claim: {key: [seat]}}`+seatCopy)
	p.Up()
	p.syncUnpublishable(`INSERT INTO seat VALUES (1), (2); INSERT INTO claim VALUES (1, 'me'), (1, 'you'), (2, 'alone')`)
	eventually(t, p.target, seats, "2|alone")
	mentions(t, p.Must("status"), "seat: 1 record cannot be published")
	p.sync(`DELETE FROM claim WHERE who = 'you'`)
	p.holds(seats, "1|me", "2|alone")
}

func TestOversizedRows(t *testing.T) {
	t.Parallel()
	p := newPair(t, seatTable, seatHub+seatCopy)
	const large = `INSERT INTO seat VALUES (%[1]d1, repeat('课', 36000)), (%[1]d2, repeat('lorem ', 500000)), (%[1]d3, 'brief')`
	p.source.Exec(fmt.Sprintf(large, 1))
	broker := p.Listen("seat/#")
	p.Up()
	p.Wait()
	p.sync(fmt.Sprintf(large, 2))
	p.mirrors("seat")
	_, messages := receive(t, broker, 0, 6)
	for _, m := range messages {
		for _, e := range m.Entries {
			require.Equal(t, e.Key[0][1] != '3', e.Ref != "", "record %s travels as a reference", e.Key)
			if e.Ref != "" {
				require.Equal(t, http.StatusUnauthorized, p.Get(e.Ref, "").Status)
			}
		}
	}

	p.syncUnpublishable(fmt.Sprintf(`INSERT INTO seat VALUES (31, repeat('x', %d)), (32, 'behind it')`, wire.MaxRecordBytes+1))
	eventually(t, p.target, `SELECT * FROM seat WHERE id > 30`, "32|behind it")
	mentions(t, p.Must("status"), "1 record cannot be published", "31", "32 MiB")
	p.sync(`UPDATE seat SET who = left(who, 16 << 20) WHERE id = 31`)
	p.mirrors("seat")
	require.Empty(t, p.Status().Hub.Problems)
}
