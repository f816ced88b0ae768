package writer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The orphans sort first among the parked records, so neither the retries with each delivery nor one page has both halves.
func TestCycleAmongManyParked(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec(`CREATE TABLE shop (id int PRIMARY KEY, head int NOT NULL);
		CREATE TABLE clerk (id int PRIMARY KEY, shop int NOT NULL REFERENCES shop);
		ALTER TABLE shop ADD FOREIGN KEY (head) REFERENCES clerk`)
	r := newRig(t, db, keyed(rule("pupil", "shop", "id", "head=seat"), "id"), keyed(rule("card", "clerk", "id", "shop=seat"), "id"))
	r.sync()
	const orphans = 1500
	var many []record
	for i := range orphans {
		many = append(many, card(10_000+i, "", 404))
	}
	r.sync(many...)
	r.sync(card(1, "", 7))
	r.sync(pupil(7, "", 1))
	r.expect("shop", "id, head", "7|1")
	r.expect("clerk", "id, shop", "1|7")

	r.hub.commit(pupil(8, "", 2), card(2, "", 8))
	_, err := r.step()
	require.NoError(t, err)
	assert.True(t, r.state().Settled(), "a parent that nothing waits for starts no pass")

	r.sync(card(1, "", 7).deleted())
	r.sync(pupil(7, "", 1).deleted())
	r.expect("shop", "id", "8")
	assert.Len(t, r.parked(), orphans)

	r.sync(card(20_000, "", 9))
	r.sync(pupil(9, "", 20_000))
	r.expect("shop", "id", "8", "9")
	r.sync(card(20_001, "", 10))
	r.hub.commit(pupil(10, "", 2))
	for range 2 {
		_, err = r.step()
		require.NoError(t, err)
	}
	assert.Len(t, r.parked(), orphans, "a child follows its parent in the next step")

	r.sync(pupil(404, "", 2))
	assert.Empty(t, r.parked())
	links, _, err := db.LedgerEntries(ctx, r.engine.Def.Name, "links", "", 10)
	require.NoError(t, err)
	assert.Empty(t, links)
}
