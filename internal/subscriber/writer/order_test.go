package writer_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// A card's seat is the id of its holder, who is a pupil.
var (
	copyHolder = keyed(rule("pupil", "holder", "id"), "id")
	copyBadge  = keyed(rule("card", "badge", "id", "holder=seat"), "id")
)

func openBadges(t *testing.T) database {
	db := openPostgres(t)
	db.sql.Exec(`CREATE TABLE holder (id int PRIMARY KEY);
		CREATE TABLE badge (id int PRIMARY KEY, holder int) PARTITION BY RANGE (id);
		CREATE TABLE badge_all PARTITION OF badge DEFAULT`)
	return db
}

const badgeKey = "ALTER TABLE badge_all ADD FOREIGN KEY (holder) REFERENCES holder"

// resyncingHub says that it is loading some entities.
type resyncingHub struct {
	*hub
	loading []string
}

func (b resyncingHub) Hub(ctx context.Context) (wire.Hub, error) {
	about, err := b.hub.Hub(ctx)
	about.Loading = b.loading
	return about, err
}

// awaits reports whether the subscriber would hold back its load while the hub loads these entities.
func (r *rig) awaits(loading ...string) bool {
	engine := writer.New(r.engine.Def, resyncingHub{hub: r.hub, loading: loading}, r.Target)
	waits, err := engine.AwaitsHub(ctx, r.state())
	require.NoError(r.t, err)
	return waits
}

func (r *rig) reload(rules ...config.Rule) {
	r.changeRules(rules...)
	require.NoError(r.t, r.engine.Reload(ctx, r.state()))
}

func TestALoadAsksForParentsFirst(t *testing.T) {
	t.Parallel()
	db := openBadges(t)
	db.sql.Exec(badgeKey)
	view, err := newRig(t, db, copyBadge, copyHolder).engine.View(ctx)
	require.NoError(t, err)
	assert.Equal(t, []string{"pupil", "card"}, view.Entities)
}

func TestALoadAwaitsTheHubOnlyForMissingParents(t *testing.T) {
	t.Parallel()
	db := openBadges(t)
	db.sql.Exec(badgeKey)
	r := newRig(t, db, copyPupil)
	r.reload(copyBadge, copyPupil)
	assert.False(t, r.awaits("card", "pupil"), "no key joins these tables")

	r.reload(copyBadge, copyHolder)
	assert.True(t, r.awaits("pupil"))
	assert.True(t, r.awaits("card"), "its changes would overtake the load of its parents")
	assert.False(t, r.awaits("other"))
	assert.False(t, r.awaits())

	r.sync(pupil(1, "an", 0))
	assert.False(t, r.awaits("card", "pupil"), "the load is over")
	r.reload(copyBadge, copyHolder, copyPupil)
	assert.False(t, r.awaits("card", "pupil"), "the target has the parents")
}

func TestASweepStartsOverInANewOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, openBadges(t), copyBadge, copyHolder)
	r.sync(pupil(1, "an", 0), pupil(2, "bo", 0), card(1, "", 1), card(2, "", 1))
	r.hub.restore(pupil(1, "an", 0), card(1, "", 1))
	for r.state().Sweep == nil || r.state().Sweep.Namespace == 0 {
		_, err := r.step()
		require.NoError(t, err)
	}
	r.expect("holder", "id", "1")
	r.expect("badge", "id", "1", "2")

	r.sql.Exec(badgeKey)
	r.engine.InvalidatePlan()
	r.sync()
	r.expect("badge", "id", "1")
}
