//go:build unix

package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/internal/sleep"
)

// parked returns "ENTITY KEY COLUMN" for each of a subscriber's parked records.
func (p pair) parked(subscriber string) (lines []string) {
	p.t.Helper()
	var list []struct {
		Entity string   `json:"entity"`
		Key    []string `json:"key"`
		Column string   `json:"column"`
		Reason string   `json:"reason"`
	}
	require.NoError(p.t, json.Unmarshal([]byte(p.Must("parked", "list", subscriber, "--json")), &list))
	for _, record := range list {
		require.NotEmpty(p.t, record.Reason)
		lines = append(lines, fmt.Sprint(record.Entity, " ", record.Key[0], " ", record.Column))
	}
	return lines
}

func TestParkingVerifyingAndChangingRules(t *testing.T) {
	t.Parallel()
	p := newPair(t, seatTable, seatHub+seatCopy)
	p.target.Exec(`ALTER TABLE seat ALTER who TYPE varchar(8), ADD remark text;
		INSERT INTO seat VALUES (1, 'stale', 'kept'), (900, 'local', NULL)`)
	p.source.Exec(`INSERT INTO seat VALUES (1, 'Ai'), (2, 'Bao'), (3, 'Cai')`)
	process := p.Up()
	p.Wait()

	p.step("a first load overwrites its own columns and leaves the rest", func(_ *testing.T, p pair) {
		p.holds(`SELECT * FROM seat ORDER BY id`, "1|Ai|kept", "2|Bao|NULL", "3|Cai|NULL", "900|local|NULL")
	})

	p.step("a refused record is parked until a newer version or a retry", func(t *testing.T, p pair) {
		p.syncParked(`INSERT INTO seat VALUES (4, 'Dongfang Shuo'), (5, 'Ouyang Xiu'), (6, 'Fu')`)
		p.holds(`SELECT id FROM seat WHERE id BETWEEN 4 AND 6`, "6")
		require.Equal(t, []string{"seat 4 who", "seat 5 who"}, p.parked("copy"))
		mentions(t, p.Must("status"), "parked 2")
		fails(t, p.Run("wait"), 1, "records are parked (2)")
		mentions(t, p.Must("trace", "seat", "4"), "parked", "seat.who")
		require.NotContains(t, process.Log(), "Dongfang")

		p.syncParked(`UPDATE seat SET who = 'Dong' WHERE id = 4`)
		mentions(t, p.Must("parked", "retry"), "still parked 1")
		p.target.Exec(`ALTER TABLE seat ALTER who TYPE varchar(10)`)
		p.Must("parked", "retry")
		p.holds(`SELECT who FROM seat WHERE id IN (4, 5) ORDER BY id`, "Dong", "Ouyang Xiu")
		require.Empty(t, p.parked("copy"))
	})

	p.step("a parked record is retried by itself", func(t *testing.T, p pair) {
		p.syncParked(`UPDATE seat SET who = 'Sima Xiangru' WHERE id = 6`)
		require.Len(t, p.parked("copy"), 1)
		p.target.Exec(`ALTER TABLE seat ALTER who TYPE text`)
		eventually(t, p.target, `SELECT who FROM seat WHERE id = 6`, "Sima Xiangru")
	})

	p.step("verify lists differences, and mends only what it is told to", func(t *testing.T, p pair) {
		p.sync(`DELETE FROM seat WHERE id = 3`)
		p.target.Exec(`DELETE FROM seat WHERE id = 2; UPDATE seat SET who = 'forged' WHERE id = 1`)
		r := p.Run("verify")
		fails(t, r, 1, "found 3 differences")
		for _, line := range []string{`different seat \S*1\S* who`, `missing seat \S*2`, `seat \S*900`} {
			require.Regexp(t, line, r.Stdout)
		}
		p.holds(`SELECT who FROM seat WHERE id < 3`, "forged")
		fails(t, p.Run("wait"), 1, "the last verify left differences (2)")

		p.Must("verify", "--repair")
		p.holds(`SELECT * FROM seat WHERE id IN (1, 2, 3, 900) ORDER BY id`, "1|Ai|kept", "2|Bao|NULL", "900|local|NULL")
		fails(t, p.Run("verify"), 1, "--delete-foreign")
		p.Must("verify", "--repair", "--delete-foreign")
		p.holds(seats, p.source.Text(seats))
	})

	p.step("verify raises no alarm under live writes", func(t *testing.T, p pair) {
		p.sync(`INSERT INTO seat SELECT n, 'busy' FROM generate_series(1000, 3999) n`)
		writing, stop := context.WithCancel(t.Context())
		defer stop()
		session := p.source.Session()
		var writer errgroup.Group
		writer.Go(func() error {
			for i := 0; sleep.For(writing, 20*time.Millisecond) == nil; i++ {
				err := session.Try(fmt.Sprintf(`UPDATE seat SET who = %d WHERE id >= 1000 AND id %% 97 = %[1]d %% 97;
					DELETE FROM seat WHERE id = 1000 + %[1]d; INSERT INTO seat VALUES (4000 + %[1]d, 'fresh')`, i))
				if err != nil {
					return err
				}
			}
			return nil
		})
		for range 2 {
			mentions(t, p.Must("verify"), "found 0 differences")
		}
		stop()
		require.NoError(t, writer.Wait())
		require.Equal(t, "t", p.source.Text(`SELECT count(*) > 4 FROM seat WHERE who = 'fresh'`))
	})

	p.step("a changed rule rewrites the rows without a restart", func(t *testing.T, p pair) {
		p.Rewrite(seatHub + `
subscribers:
  copy:
    target: ${TARGET}
    rules: [{entity: seat, where: id < 5, columns: {id: id, who: 'upper(who) + "!"'}}]
`)
		p.Must("apply")
		p.Wait()
		p.holds(seats, "1|AI!", "2|BAO!", "4|DONG!")
		p.Must("verify")
		mentions(t, p.Must("export"), "Revision 2", "upper(who)")
	})

	p.step("a new entity and a new subscriber get their first load", func(_ *testing.T, p pair) {
		p.source.Exec(`CREATE TABLE "Term" ("Year" int, "no." uuid, PRIMARY KEY ("Year", "no."));
			INSERT INTO "Term" VALUES (2031, gen_random_uuid())`)
		p.Rewrite(`
hub:
  source: ${SOURCE}
  entities: {seat: {table: seat}, term: {table: '"Term"'}}
subscribers:
  terms: {target: "${TARGET}", rules: [{entity: term, table: '"Term"', create: true}]}
`)
		p.Must("apply")
		p.Wait()
		p.mirrors(`"Term"`)
		p.sync(`UPDATE "Term" SET "no." = gen_random_uuid()`)
		p.mirrors(`"Term"`)
	})
}

func TestWideningADecimalKeyKeepsEveryRow(t *testing.T) {
	t.Parallel()
	p := newPair(t, `CREATE TABLE seat (id numeric(8, 1) PRIMARY KEY, who text);`, seatHub+seatCopy)
	p.Up()
	p.sync(`INSERT INTO seat VALUES (1, 'Ai'), (2.5, 'Bao')`)
	p.source.Exec(`ALTER TABLE seat ALTER id TYPE numeric(9, 2)`)
	p.Must("apply")
	p.sync(`UPDATE seat SET who = 'Cai' WHERE id = 1`)
	p.holds(seats, "1.0|Cai", "2.5|Bao")
	p.Must("verify")
}
