package writer_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// cascading returns a subscriber of kid and its child badge. The application's notes refer to both, and go with either.
func cascading(t *testing.T) *rig {
	db := openPostgres(t)
	db.sql.Exec(`CREATE TABLE kid (id int PRIMARY KEY, name text UNIQUE);
		CREATE TABLE badge (id int PRIMARY KEY, seat int REFERENCES kid ON UPDATE CASCADE ON DELETE CASCADE);
		CREATE TABLE note (kid int REFERENCES kid ON UPDATE CASCADE ON DELETE CASCADE, badge int REFERENCES badge ON DELETE CASCADE)`)
	r := newRig(t, db, rule("pupil", "kid", "id", "name"), rule("card", "badge", "id", "seat"))
	r.follow(pupil(1, "an", 0), pupil(2, "bo", 0), pupil(3, "cy", 0), card(1, "", 1))
	r.sql.Exec("INSERT INTO note VALUES (3, 1)")
	return r
}

func TestAnUnaskedReloadKeepsAParentUntilItsChildHasMoved(t *testing.T) {
	t.Parallel()
	r := cascading(t)
	r.sql.Exec("UPDATE kid SET name = 'untouched' WHERE id = 2")
	r.sql.Exec("VACUUM FULL badge")
	r.review()
	r.follow(card(1, "", 2), pupil(1, "", 0).deleted())
	r.expect("note", "kid,badge", "3|1")
	r.expect("badge", "id,seat", "1|2")
	r.expect("kid", "id,name", "2|untouched", "3|cy")
	require.True(t, r.state().Settled())
}

func TestAnUnaskedReloadSkipsNoChangeOfAKey(t *testing.T) {
	t.Parallel()
	r := cascading(t)
	r.hub.commit(pupil(3, "", 0).deleted(), pupil(9, "cy", 0))
	r.sql.Exec("VACUUM FULL kid")
	r.review()
	r.follow()
	r.expect("note", "kid,badge", "9|1")
	r.expect("kid", "id,name", "1|an", "2|bo", "9|cy")
	require.True(t, r.state().Settled())
}

func TestATiedTableThatIsLostDuringAReloadIsFilledToo(t *testing.T) {
	t.Parallel()
	r := cascading(t)
	r.sql.Exec("TRUNCATE badge CASCADE")
	r.review()
	r.sql.Exec("TRUNCATE kid CASCADE")
	r.review()
	r.follow()
	r.expect("kid", "id,name", "1|an", "2|bo", "3|cy")
	r.expect("badge", "id,seat", "1|1")
	require.True(t, r.state().Settled())
}

func TestAProcessThatStartsWithoutAChildTableHoldsBackItsParent(t *testing.T) {
	t.Parallel()
	r := cascading(t)
	r.sql.Exec("ALTER TABLE badge RENAME TO away")
	r.hub.commit(card(1, "", 2), pupil(1, "", 0).deleted())
	r.engine = writer.New(r.engine.Def, r.hub, r.Target)
	_, err := r.step()
	require.ErrorContains(t, err, "no table badge")
	r.sql.Exec("ALTER TABLE away RENAME TO badge")
	r.follow()
	r.expect("note", "kid,badge", "3|1")
	r.expect("badge", "id,seat", "1|2")
}

// shortLog answers a cursor before a batch with a load, as a hub does whose log has been pruned.
type shortLog struct {
	*hub
	from int64
}

func (s shortLog) Page(ctx context.Context, q wire.Query) (wire.Page, error) {
	if cursor, err := wire.ParseCursor(q.Cursor); err == nil && cursor.Batch < s.from {
		q.Cursor = ""
	}
	return s.hub.Page(ctx, q)
}

// Such a load has past events too, which the entities that flow would get twice.
func TestALoadThatStandsInForTheLogReachesOnlyTheEntityThatCatchesUp(t *testing.T) {
	t.Parallel()
	r := twoTables(t, openPostgres(t))
	r.sql.Exec("ALTER TABLE badge RENAME TO away; UPDATE kid SET name = 'untouched'")
	r.follow(card(2, "blue", 1))
	r.engine = writer.New(r.engine.Def, shortLog{hub: r.hub, from: r.hub.head()}, r.Target)
	r.sql.Exec("ALTER TABLE away RENAME TO badge")
	r.review()
	r.hub.commit(pupil(2, "bo", 1))
	_, err := r.engine.CatchUp(ctx, r.state())
	require.NoError(t, err)
	r.follow()
	r.expect("badge", "id,name", "1|red", "2|blue")
	r.expect("kid", "id,name", "1|untouched", "2|bo")
	require.True(t, r.state().Settled())
}
