package writer_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/mysql"
	"github.com/tidings/tidings/internal/target/sqlite"
	"github.com/tidings/tidings/internal/testing/testenv"
)

var (
	madeKid  = config.Rule{Entity: "pupil", Table: "kid", Create: true}
	ownedKid = config.Rule{Entity: "pupil", Table: "kid"}
	madeCard = config.Rule{Entity: "card", Table: "badge", Create: true}
)

// kidShape takes columns as "name", "name=identity" and "name:type", the key first. "-identity" is withheld.
func kidShape(columns ...string) wire.Schema {
	kinds := map[string]wire.Kind{"integer": wire.Int, "bigint": wire.BigInt}
	s := wire.Schema{Entity: "pupil", Engine: "postgres"}
	for i, text := range columns {
		if identity, withheld := strings.CutPrefix(text, "-"); withheld {
			s.Withheld = append(s.Withheld, identity)
			continue
		}
		text, typ, typed := strings.Cut(text, ":")
		name, id, _ := strings.Cut(text, "=")
		c := wire.Column{Name: name, ID: id, Kind: wire.Text, Type: "character varying(5)", Nullable: i > 0}
		if i == 0 {
			s.Key = []string{name}
			c.Type = "integer"
		}
		if typed {
			c.Type = typ
		}
		if kind, known := kinds[c.Type]; known {
			c.Kind = kind
		}
		s.Columns = append(s.Columns, c)
	}
	return s.Identified()
}

// publish commits rows, each as "1|an|x", in the current shape of the pupils. A key alone deletes its row.
func (r *rig) publish(rows ...string) {
	var changes []record
	for _, text := range rows {
		values := strings.Split(text, "|")
		id, err := strconv.Atoi(values[0])
		require.NoError(r.t, err)
		change := pupil(id, "", 0)
		members := map[string]string{}
		for i, value := range values {
			members[r.hub.schemas["pupil"].Columns[i].Name] = value
		}
		change.schema = r.hub.schemas["pupil"].ID
		change.data, err = json.Marshal(members)
		require.NoError(r.t, err)
		if len(values) == 1 {
			change = change.deleted()
		}
		changes = append(changes, change)
	}
	r.hub.commit(changes...)
}

// settle reviews twice, since a review that alters a table ends there.
func (r *rig) settle() {
	r.follow()
	r.follow()
}

func (r *rig) migrate(shape wire.Schema, rows ...string) {
	r.hub.reshape(shape)
	if len(rows) > 0 {
		r.publish(rows...)
	}
	r.settle()
}

func shaped(t *testing.T, db database, rules ...config.Rule) *rig {
	r := &rig{t: t, database: db, hub: newHub()}
	r.hub.reshape(kidShape("id", "name", "note"))
	r.engine = writer.New(config.Subscriber{Name: "s", Rules: rules}, r.hub, db.Target)
	_, err := r.engine.View(ctx)
	require.NoError(t, err)
	r.publish("1|an|x", "2|bo|y")
	r.settle()
	return r
}

func (r *rig) notes() string {
	var texts []string
	for _, note := range r.state().Notes {
		texts = append(texts, note.String())
	}
	return strings.Join(texts, "\n")
}

func (r *rig) expectEqual() {
	require.True(r.t, r.state().Settled())
	require.Empty(r.t, r.parked())
	require.Empty(r.t, r.probe())
	findings, err := r.engine.Verify(ctx, writer.VerifyOptions{})
	require.NoError(r.t, err)
	require.Empty(r.t, findings.Differences)
}

// runAdvice runs the statements that end a message.
func (r *rig) runAdvice(message string) {
	_, script, found := strings.Cut(message, "in the target: ")
	require.True(r.t, found, message)
	for statement := range strings.SplitSeq(script, "; ") {
		r.sql.Exec(statement)
	}
}

func onEngines(t *testing.T, test func(*testing.T, database), more ...string) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) database{
		"postgres": openPostgres,
		"sqlite":   func(t *testing.T) database { return openSQL(t, testenv.SQLite(t), sqlite.New) },
		"mariadb":  func(t *testing.T) database { return openSQL(t, testenv.MariaDB(t), mysql.New) },
	} {
		if name == "mariadb" && !slices.Contains(more, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

func TestShapeAMadeTableFollowsItsEntity(t *testing.T) {
	onEngines(t, func(t *testing.T, db database) {
		r := shaped(t, db, madeKid)
		r.migrate(kidShape("id:bigint", "name:text", "note", "grade"), "1|a_longer_name|x|7", "2|bo|y|7", "3000000000|cy|z|8")
		r.expect("kid", "id,name,grade", "1|a_longer_name|7", "2|bo|7", "3000000000|cy|8")

		r.hub.reshape(kidShape("num=id:bigint", "note=name:text", "name=note", "grade"))
		require.Equal(t, []string{"pupil"}, r.probe(), "no record tells of this shape")
		r.settle()
		r.publish("3000000000")
		r.settle()
		r.expect("kid", "num,note,name", "1|a_longer_name|x", "2|bo|y")

		r.migrate(kidShape("num=id:bigint", "note=name:text", "name=note"))
		r.expect("kid", "num,grade", "1|7", "2|7")
		require.Contains(t, r.notes(), "tidings prune s kid grade")
		r.migrate(kidShape("num=id:bigint", "note=name:text", "name=note", "grade=grade#2:integer"), "1|an|x|1", "2|bo|y|2")
		r.expect("kid", "num,grade,grade_dropped", "1|1|7", "2|2|7")

		require.ErrorContains(t, r.engine.Prune(ctx, "kid", []string{"grade"}), "no longer fills")
		require.NoError(t, r.engine.Prune(ctx, "kid", []string{"grade_dropped"}))
		r.settle()
		require.Empty(t, r.notes())
		require.Empty(t, r.state().Reloads, "the hub's records were enough")
		r.expectEqual()
	}, "mariadb")
}

func TestShapeEarlierRecordsAreWrittenByIdentity(t *testing.T) {
	onEngines(t, func(t *testing.T, db database) {
		r := shaped(t, db, madeKid)
		r.publish("3|cy|z")
		r.hub.reshape(kidShape("id", "name", "note", "copy"))
		r.publish("4|di|w|W")
		r.migrate(kidShape("id", "given=name", "note=copy", "name=name#2"), "5|ed|V|new")
		r.expect("kid", "id,given,coalesce(note,'-'),coalesce(name,'-')", "1|an|-|-", "2|bo|-|-", "3|cy|-|-", "4|di|W|-", "5|ed|V|new")
		r.expectEqual()
	})
}

func TestShapeAKeyThatIsCopiedAndSwappedInKeepsItsRows(t *testing.T) {
	onEngines(t, func(t *testing.T, db database) {
		r := shaped(t, db, madeKid)
		r.migrate(kidShape("id", "name", "note", "wide:bigint"), "1|an|x|1", "2|bo|y|2")
		r.migrate(kidShape("id=wide:bigint", "name", "note"), "1", "3000000000|cy|z")
		r.expect("kid", "id,name", "2|bo", "3000000000|cy")
		r.expectEqual()
	})
}

// dying makes an alteration, and fails as a process does that is killed then.
type dying struct {
	target.Target
	target.Alterer
}

func (d dying) AlterTable(ctx context.Context, a target.Alteration) error {
	if err := d.Alterer.AlterTable(ctx, a); err != nil {
		return err
	}
	return errCrash
}

func TestShapeNoPlanOutlivesAnAlterationThatCrashed(t *testing.T) {
	onEngines(t, func(t *testing.T, db database) {
		r := shaped(t, db, madeKid)
		r.publish("3|cy|z")
		r.hub.reshape(kidShape("id", "note=name", "name=note"))
		_, err := writer.New(r.engine.Def, r.hub, dying{Target: db.Target, Alterer: db.Target.(target.Alterer)}).View(ctx)
		require.ErrorIs(t, err, errCrash)
		r.drain()
		r.expect("kid", "id,note,name", "1|an|x", "2|bo|y", "3|cy|z")
	})
}

func TestShapeALossyChangeStallsItsEntityUntilTheStatementIsRun(t *testing.T) {
	t.Parallel()
	r := shaped(t, openPostgres(t), madeKid, madeCard)
	r.migrate(kidShape("id", "name", "note", "age:integer"), "1|an|x|7", "2|bo|y|8")
	r.hub.commit(card(1, "red", 1))
	shape := kidShape("id", "name", "note", "age:date")
	shape.Columns[3].Kind = wire.Date
	r.sql.Exec("UPDATE kid SET age = NULL")
	r.migrate(shape.Identified(), "1|an|x|2020-01-01", "2|bo|y|2020-01-02")
	r.expect("badge", "id,name", "1|red")
	r.expectStalled("could lose data", "pupil")
	r.runAdvice(r.state().Stalled()[0].Reason)
	r.settle()
	r.expectEqual()
}

func TestShapeARulesNewColumnIsAdded(t *testing.T) {
	onEngines(t, func(t *testing.T, db database) {
		create := func(r *config.Rule) { r.Create = true }
		r := shaped(t, db, with(rule("pupil", "kid", "id", "name"), create))
		r.changeRules(with(rule("pupil", "kid", "id", "name", "loud=upper(note)"), create))
		hub, _ := r.hub.Hub(ctx)
		statements, err := r.engine.Plan(ctx, hub)
		require.NoError(t, err)
		require.Contains(t, strings.Join(statements, ";"), "loud")
		r.settle()
		r.expect("kid", "id,loud", "1|X", "2|Y")

		r.sql.Exec("ALTER TABLE kid DROP COLUMN loud")
		r.settle()
		r.expect("kid", "id,loud", "1|X", "2|Y")
	})
}

func TestShapeAWithheldColumnIsEmptied(t *testing.T) {
	onEngines(t, func(t *testing.T, db database) {
		db.sql.Exec("CREATE TABLE mine (id int PRIMARY KEY, name text CHECK (name <> 'bad'), secret text)")
		db.sql.Exec("INSERT INTO mine VALUES (9, 'own', 'kept')")
		keep := func(r *config.Rule) { r.Delete = config.DeleteIgnore }
		r := shaped(t, db, madeKid, with(rule("pupil", "mine", "id", "name", "secret=upper(note)"), keep), madeCard)
		r.publish("3|bad|hush", "2")
		r.settle()
		require.Len(t, r.parked(), 1)

		r.migrate(kidShape("id", "name", "-note"))
		r.expectStalled("note", "pupil")
		r.expect("kid", "count(note)", "0")
		r.expect("mine", "id,coalesce(secret,'-')", "1|-", "2|-", "9|kept")
		entries, _, err := r.LedgerEntries(ctx, "s", "refused", "", 10)
		require.NoError(t, err)
		require.NotContains(t, strings.ToLower(string(entries[0].Value)), "hush")
	})
}

func TestShapeAUsersTableGoesOnWithTheColumnsThatFit(t *testing.T) {
	onEngines(t, func(t *testing.T, db database) {
		db.sql.Exec("CREATE TABLE kid (id int PRIMARY KEY, name text, note text NOT NULL DEFAULT '')")
		r := shaped(t, db, ownedKid)
		r.migrate(kidShape("num=id", "given=name", "note", "name=name#2"), "1|al|x|new", "2|bo|y|new", "3|cy|z|new")
		r.migrate(kidShape("num=id", "first=name", "note", "name=name#2"), "1|ada|x|new", "2|bo|y|new", "3")
		r.expect("kid", "id,name", "1|ada", "2|bo")
		require.Contains(t, r.notes(), "lacks column name")
		require.Empty(t, r.probe())
		findings, err := r.engine.Verify(ctx, writer.VerifyOptions{})
		require.NoError(t, err)
		require.Zero(t, findings.EqualAt())
		require.Equal(t, 2, findings.Rows)

		r.runAdvice(r.state().Notes[0].Text)
		require.Equal(t, []string{"pupil"}, r.probe())
		r.settle()
		r.expect("kid", "num,first,name", "1|ada|new", "2|bo|new")
		r.expectEqual()

		r.migrate(kidShape("num=id", "first=name", "name=name#2", "-note"), "2")
		r.expect("kid", "num,note", "1|x")
		require.Contains(t, r.notes(), "column note keeps values")
	})
}

func TestShapeAnExpressionOverARenamedColumnIsNamed(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec(createKid)
	r := shaped(t, db, rule("pupil", "kid", "id", "name=upper(name)"), madeCard)
	r.migrate(kidShape("id", "given=name", "note"))
	r.expectStalled(`renamed column "name" to "given"`, "pupil")
	r.changeRules(rule("pupil", "kid", "id", "name=upper(given)"), madeCard)
	r.settle()
	r.expectEqual()
	r.migrate(kidShape("id", "first=name", "note"))
	r.expectStalled(`renamed column "given" to "first"`, "pupil")
}

func TestShapeAFailedErasureStallsOnlyItsEntity(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec("CREATE TABLE kid (id int PRIMARY KEY, name text, note text)")
	r := shaped(t, db, ownedKid, madeCard)
	db.sql.Exec(`CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE lock_not_available; END';
		CREATE TRIGGER fail BEFORE UPDATE ON kid EXECUTE FUNCTION fail()`)
	r.hub.commit(card(1, "red", 1))
	r.migrate(kidShape("id", "name", "-note"))
	r.expectStalled("erasing them has failed", "pupil")
	r.expect("badge", "id,name", "1|red")

	db.sql.Exec("DROP TRIGGER fail ON kid")
	r.settle()
	r.expect("kid", "count(note)", "0")
	r.expectEqual()
}

func TestShapeARefusedErasureIsReportedAndTriedAgainAtTheNextStart(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.sql.Exec("CREATE TABLE kid (id int PRIMARY KEY, name text, note text CONSTRAINT given CHECK (note IS NOT NULL))")
	r := shaped(t, db, ownedKid)
	r.migrate(kidShape("id", "name", "-note"))
	require.Contains(t, r.notes(), "could not be erased")

	db.sql.Exec("ALTER TABLE kid DROP CONSTRAINT given")
	r.changeRules(ownedKid)
	r.settle()
	r.expect("kid", "count(note)", "0")
	r.expectEqual()
}

func TestShapeARefusedAlterationStallsOnlyItsEntityAndWritesNothingMore(t *testing.T) {
	t.Parallel()
	r := shaped(t, openPostgres(t), madeKid, madeCard)
	r.sql.Exec("CREATE VIEW names AS SELECT name FROM kid")
	r.migrate(kidShape("id", "name:text", "note"), "1|a_longer_name|x")
	r.follow(card(1, "red", 1))
	r.expectStalled("could not be altered", "pupil")
	r.expect("badge", "id,name", "1|red")
	s := r.state()
	require.NoError(t, r.engine.Review(ctx, s))
	require.Equal(t, s.Step, r.state().Step)

	r.sql.Exec("DROP VIEW names")
	r.settle()
	r.expect("kid", "id,name", "1|a_longer_name", "2|bo")
	r.expectEqual()
}

func TestShapeSiblingsAlterTheirTableOnce(t *testing.T) {
	t.Parallel()
	r := shaped(t, openPostgres(t), madeKid)
	sibling := &rig{t: t, database: r.database, hub: r.hub}
	sibling.engine = writer.New(config.Subscriber{Name: "t", Rules: []config.Rule{madeKid}}, r.hub, r.Target)
	sibling.settle()
	r.publish("3|cy|z")
	r.migrate(kidShape("num=id", "note=name", "name=note"), "1")
	sibling.drain()
	r.expect("kid", "num,note,name", "2|bo|y", "3|cy|z")
	sibling.expectEqual()
}
