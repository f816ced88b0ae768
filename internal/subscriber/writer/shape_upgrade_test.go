package writer_test

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

// forgetShapes leaves the ledger as format 1 has it, and the table kid without its columns' marks.
func (r *rig) forgetShapes() {
	s := r.state()
	tx, err := r.Begin(ctx, "s", s.Step)
	require.NoError(r.t, err)
	defer tx.Rollback(ctx)
	s.Shapes = ""
	state, err := json.Marshal(s)
	require.NoError(r.t, err)
	require.NoError(r.t, tx.Commit(ctx, []target.LedgerEntry{{Namespace: "shapes", Key: "pupil"}}, state))
	r.sql.Exec("COMMENT ON COLUMN kid.id IS NULL; COMMENT ON COLUMN kid.name IS NULL; COMMENT ON COLUMN kid.note IS NULL")
	r.changeRules(r.engine.Def.Rules...)
}

func TestShapeAColumnThatIsWithheldWithTheUpgradeIsEmptied(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec("CREATE TABLE mine (id int PRIMARY KEY, name text, note text, phone text DEFAULT 'own')")
	db.sql.Exec("INSERT INTO mine VALUES (9, 'own', 'kept')")
	r := shaped(t, db, madeKid, config.Rule{Entity: "pupil", Table: "mine"})
	r.forgetShapes()
	r.hub.reshape(kidShape("id", "given=name", "-note", "-"+wire.Concealed("phone")))
	require.Equal(t, []string{"pupil"}, r.probe())
	r.settle()
	r.expect("kid", "id,given,coalesce(note,'-')", "1|an|-", "2|bo|-")
	r.expect("mine", "id,name,coalesce(note,'-'),phone", "1|an|-|own", "2|bo|-|own", "9|own|kept|own")
	require.NoError(t, r.engine.Prune(ctx, "kid", []string{"note"}))
}

func TestShapeADroppedColumnWithoutAMarkIsPruned(t *testing.T) {
	t.Parallel()
	r := shaped(t, openPostgres(t), madeKid)
	r.forgetShapes()
	r.sql.Exec("ALTER TABLE kid ADD own text")
	r.settle()
	r.migrate(kidShape("id", "name"))
	require.Contains(t, r.notes(), "tidings prune s kid note")
	require.ErrorContains(t, r.engine.Prune(ctx, "kid", []string{"own"}), "no longer fills")
	require.NoError(t, r.engine.Prune(ctx, "kid", []string{"note"}))
}
