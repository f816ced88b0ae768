package writer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target/sqlite"
	"github.com/tidings/tidings/internal/testing/testenv"
)

func created(r config.Rule) config.Rule { return with(r, func(r *config.Rule) { r.Create = true }) }

func (r *rig) requireVerified() {
	findings, err := r.engine.Verify(ctx, writer.VerifyOptions{})
	require.NoError(r.t, err)
	require.Empty(r.t, findings.Differences)
}

func TestRowsOfTheFirstValueFormatAreCorrected(t *testing.T) {
	t.Parallel()
	db := testenv.SQLite(t)
	to, err := sqlite.New(db.URL)
	require.NoError(t, err)
	defer to.Close()
	rules := []config.Rule{created(keyed(rule("pupil", "fee", "code=name", "narrow=clubs", "wide=decimal(clubs)"), "code"))}
	shape := func(code, amount wire.Column) wire.Schema {
		s := schemaOf("pupil")
		code.Name, amount.Name = "name", "clubs"
		s.Columns[1], s.Columns[3] = code, amount
		return s.Identified()
	}
	fee := func(id int, code, amount string) record {
		r := pupil(id, code, 0)
		r.Clubs = amount
		return r
	}

	// Reading both columns as text writes what that format did.
	db.Exec("CREATE TABLE IF NOT EXISTS `fee` (\n" +
		"    `code` TEXT NOT NULL,\n    `narrow` TEXT,\n    `wide` TEXT,\n    PRIMARY KEY (`code`)\n)")
	r := &rig{t: t, database: database{Target: to}, hub: newHub()}
	r.hub.reshape(shape(wire.Column{Kind: wire.Text, Type: "text"}, wire.Column{Kind: wire.Text, Type: "text"}))
	r.engine = writer.New(config.Subscriber{Name: "s", Rules: rules}, r.hub, to)
	_, err = r.engine.View(ctx)
	require.NoError(t, err)
	r.sync(fee(1, "a   ", "9.99"), fee(2, "b   ", "11.99"))
	old := r.state()
	old.ValueFormat = 0
	state, err := json.Marshal(old)
	require.NoError(t, err)
	tx, err := to.Begin(ctx, "s", old.Step)
	require.NoError(t, err)
	require.NoError(t, tx.Commit(ctx, nil, state))
	db.Exec(`ALTER TABLE fee ADD note; CREATE INDEX by_amount ON fee (narrow); CREATE VIEW top AS SELECT max(narrow), max(wide) FROM fee;
		INSERT INTO fee VALUES ('own', '1', '2', 'kept'); CREATE TABLE child (code REFERENCES fee ON DELETE CASCADE);
		INSERT INTO child VALUES ('own')`)
	require.Equal(t, "9.99|9.99", db.Text("SELECT * FROM top"))

	r.hub.reshape(shape(wire.Column{Kind: wire.Text, Type: "character(4)"}, wire.Column{Kind: wire.Decimal, Type: "numeric(5,2)"}))
	upgrade := func() {
		r.changeRules(rules...)
		_, err := r.engine.View(ctx)
		require.NoError(t, err)
		r.sync()
	}
	upgrade()
	require.Equal(t, "11.99|11.99", db.Text("SELECT * FROM top"))
	require.Equal(t, "a|9.99\nb|11.99\nown|kept", db.Text("SELECT code, coalesce(note, wide) FROM fee ORDER BY 1"))
	require.Equal(t, "1|1", db.Text("SELECT (SELECT count(*) FROM child), count(*) FROM sqlite_schema WHERE name = 'by_amount'"))

	upgrade()
	require.Equal(t, old.Generation+1, r.state().Generation, "the correction is made once")
	db.Exec("DELETE FROM fee WHERE code = 'own'")
	r.sync(fee(1, "", "").deleted())
	require.Equal(t, "b", db.Text("SELECT code FROM fee"))
	r.requireVerified()
}

func TestNamesTooLongForPostgres(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("学", 22)
	key := strings.Repeat("k", 64)
	r := loaded(t, []config.Rule{created(rule("pupil", long, key+"=id", long+"1=name", long+"2=seat"))}, pupil(1, "wu", 7))
	require.Equal(t, "1|wu|7", r.sql.Text(fmt.Sprintf("SELECT * FROM %s WHERE %s = 1", long, key)))
	r.requireVerified()

	described, _ := r.hub.Hub(ctx)
	r.changeRules(created(rule("pupil", key+"1", "id")), created(rule("card", key+"2", "id")))
	_, err := r.engine.Plan(ctx, described)
	require.ErrorContains(t, err, "would be one")
}
