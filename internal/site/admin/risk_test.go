package admin_test

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/source/postgres"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
	"github.com/tidings/tidings/internal/target"
	pgtarget "github.com/tidings/tidings/internal/target/postgres"
	"github.com/tidings/tidings/internal/testing/feedtest"
	"github.com/tidings/tidings/internal/testing/testenv"
)

var engines = site.Engines{
	Source: func(o source.Options) (source.Source, error) { return postgres.New(o) },
	Target: func(def config.Subscriber, _ string, _ config.URL) (target.Target, error) {
		return pgtarget.New(def.Target)
	},
}

// district is a hub with four pupils and a room, two grants, and a subscriber that has been loaded.
type district struct {
	*feedtest.Hub
	t      *testing.T
	target config.URL
}

const plainColumns = "columns: {id: id, name: name, phone: phone}"

func newDistrict(t *testing.T) *district {
	t.Parallel()
	d := &district{Hub: feedtest.New(t, engines, "", "far: scope: '5101'", "old: scope: '5101'"), t: t, target: testenv.Postgres(t).URL}
	d.Entities = []string{"room: {table: room, scope: [city, district]}"}
	d.subscribe("5101", plainColumns)
	d.Apply()
	d.Commit(`
		INSERT INTO pupil VALUES (1, '5101', '07', 'a', 'Ada', '1'), (2, '5101', '07', 'a', 'Bo', '2'),
			(3, '5101', '07', 'b', 'Cy', '3'), (4, '5101', '08', 'c', 'Di', '4');
		INSERT INTO room VALUES (1, '5101', '08', 'Hall')`)
	s := d.current()
	require.NoError(t, s.With(s.Revision.Subscribers[0], func(e *writer.Engine) error {
		state, err := e.State(t.Context())
		require.NoError(t, err)
		return e.Reload(t.Context(), state)
	}))
	return d
}

func (d *district) subscribe(scope, rule string) {
	d.Rest = fmt.Sprintf("subscribers: {near: {scope: '%s', target: '%s', rules: [{entity: pupil, create: true, %s}]}}",
		scope, string(d.target), rule)
}

func (d *district) current() *site.Site {
	s, err := d.Current(d.t.Context())
	require.NoError(d.t, err)
	return s
}

func (d *district) plan() (*site.Site, *admin.Plan) {
	file, err := d.Load()
	require.NoError(d.t, err)
	draft, err := site.Draft(d.t.Context(), file, engines)
	require.NoError(d.t, err)
	d.t.Cleanup(draft.Close)
	p, err := admin.NewPlan(d.t.Context(), draft, file)
	require.NoError(d.t, err)
	return draft, p
}

func (d *district) risks() string {
	draft, p := d.plan()
	defer draft.Close()
	var lines []string
	for _, r := range p.Risks {
		lines = append(lines, string(r.Kind)+": "+r.Text.String())
	}
	return strings.Join(lines, "\n")
}

func (d *district) apply(accepted ...admin.RiskKind) error {
	draft, p := d.plan()
	defer draft.Close()
	p.Accept(accepted...)
	return admin.Apply(d.t.Context(), draft, p, "root@host")
}

// edit changes the subscriber as the console does.
func (d *district) edit(author, old, replacement string) {
	s := d.current()
	item := config.Item{Kind: config.SubscriberItem, Name: "near"}
	text, err := s.Revision.Text(item, func(r config.Rule) config.Rule { return r })
	require.NoError(d.t, err)
	require.Contains(d.t, text, old)
	file, err := s.File.Typed(s.Revision.Definitions, item, strings.Replace(text, old, replacement, 1))
	require.NoError(d.t, err)
	p, err := admin.Revise(d.t.Context(), s, file)
	require.NoError(d.t, err)
	require.NoError(d.t, admin.Apply(d.t.Context(), s, p, author))
}

func (d *district) lastAudit() store.AuditEntry {
	entries, err := d.Store.AuditTrail().List(d.t.Context(), 1<<62, 1)
	require.NoError(d.t, err)
	require.Len(d.t, entries, 1)
	return entries[0]
}

func TestFileThatUndoesTheConsoleIsRefused(t *testing.T) {
	d := newDistrict(t)
	d.edit("ada", "name: name", "name: mask(name, 1, 0)")
	d.edit("bob@school.example", "phone: phone", "")
	const ada = "This undoes revision 3 by ada: subscriber near (rules.pupil.columns.name)."
	const bob = "This undoes revision 4 by bob@school.example: subscriber near (rules.pupil.columns.phone)."
	assert.EqualError(t, d.apply(admin.Empties), "the change is refused:\n  "+ada+"\n  "+bob)
	assert.Equal(t, 4, d.current().Revision.Number)
	assert.Equal(t, ada+" "+bob, d.lastAudit().Object)

	d.Grants = d.Grants[:1]
	_, partial := errors.AsType[*admin.PartialError](d.apply())
	assert.True(t, partial)
	_, err := d.Feed.As(t.Context(), config.Secret(feedtest.Token("old")))
	assert.ErrorIs(t, err, wire.ErrUnauthorized, "a revocation does not wait")
	assert.Equal(t, "undo: "+ada+"\nundo: "+bob, d.risks(), "nor does it hide the edits")

	d.subscribe("5101", "description: All")
	assert.Equal(t, "undo: "+ada+"\nundo: "+bob, d.risks(), "no list of columns means all of them")
	d.subscribe("5101", "columns: {id: id, name: 'mask(name, 1, 0)', phone: phone}")
	assert.Equal(t, "undo: "+bob, d.risks())
	d.subscribe("5101", "description: More, columns: {id: id, name: 'mask(name, 1, 0)'}")
	require.NoError(t, d.apply(), "the file has both edits")
	d.subscribe("5101", plainColumns)
	require.NoError(t, d.apply(), "a rollback by file")

	d.edit("ada", "name: name", "name: upper(name)")
	d.edit("ada", "name: upper(name)", "name: name")
	d.subscribe("5101", "columns: {id: id, name: lower(name), phone: phone}")
	assert.Empty(t, d.risks(), "the console has taken its edit back")

	d.edit("ada", "phone: phone", "")
	require.NoError(t, d.apply(admin.Undoes))
	assert.Equal(t, "root@host apply anyway", d.lastAudit().Actor+" "+d.lastAudit().Action)
}

func TestPlanCountsTheRowsThatItRemoves(t *testing.T) {
	d := newDistrict(t)
	const empties = "empty: This empties pupil of subscriber near. Rows to be removed: 4."
	const removes = "remove: This removes rows from pupil of subscriber near: %d of 4."
	for _, c := range []struct{ scope, rule, want string }{
		{scope: "5101/7", want: empties},
		{scope: "5101/07", want: fmt.Sprintf(removes, 1)},
		{scope: "5101/07", rule: `, where: 'name != "Bo"'`, want: fmt.Sprintf(removes, 2)},
		{scope: "5101", rule: `, where: 'district == "7"'`, want: empties},
		{scope: "5101", rule: `, where: 'id > 0'`},
		{scope: "5101/7", rule: ", delete: ignore"},
		{scope: "5101/7", rule: ", table: other"},
	} {
		d.subscribe(c.scope, plainColumns+c.rule)
		assert.Equal(t, c.want, d.risks(), c.scope+c.rule)
	}
	d.subscribe("5101/7", plainColumns)
	require.ErrorContains(t, d.apply(admin.Undoes), "This empties pupil")
	d.subscribe("5101/07", plainColumns)
	require.NoError(t, d.apply())

	d.Grants = []string{"far: scope: 5101/7"}
	require.ErrorContains(t, d.apply(), "This empties pupil of grant far. Rows to be removed: 4.")
	grants := d.current().Revision.Hub.Grants
	require.Len(t, grants, 1, "the other grant is revoked")
	assert.EqualValues(t, "5101", grants[0].Scope)
	d.Grants = []string{"far: scope: 5101/07"}
	assert.Equal(t, "remove: This removes rows from pupil of grant far: 1 of 4.\n"+
		"remove: This empties room of grant far. Rows to be removed: 1.", d.risks())

	d.Grants = []string{"far: scope: '5101'"}
	for _, entity := range []string{
		"room: {table: room, scope: [district, city]}",
		`room: {table: room, scope: [city, district], query: "SELECT * FROM room WHERE id > 1"}`,
	} {
		d.Entities = []string{entity}
		assert.Equal(t, "empty: This empties room of grant far. Rows to be removed: 1.", d.risks(), entity)
	}
	d.Entities = []string{"room: {table: room, scope: [city]}"}
	assert.Empty(t, d.risks())
}

func TestWorkingSubscriberKeepsItsConnection(t *testing.T) {
	d := newDistrict(t)
	working := d.current().Revision.Definitions
	address, err := url.Parse(string(d.target))
	require.NoError(t, err)
	// The test server checks no password. A parameter that it refuses is kept secret in the same way.
	query := address.Query()
	query.Set("no_such_setting", "1")
	address.RawQuery = query.Encode()
	d.target = config.URL(address.String())
	d.subscribe("5101", plainColumns)
	require.ErrorContains(t, d.apply(), "Subscriber near connects today, and would not")
	_, p := d.plan()
	assert.Empty(t, p.Warnings(), "the risk gives the server's error")
	require.NoError(t, d.apply(admin.Disconnects))

	file, err := admin.Restored(t.Context(), d.current(), working)
	require.NoError(t, err)
	assert.Equal(t, working.Subscribers, file.Subscribers)

	d.subscribe("5101", "description: Changed, "+plainColumns)
	d.Rest = strings.Replace(d.Rest, "{near:", "{new: {target: '"+string(d.target)+"', rules: [{entity: class}]}, near:", 1)
	require.NoError(t, d.apply(), "an unchanged address and a new subscriber may be down")
	file, err = admin.Restored(t.Context(), d.current(), working)
	require.NoError(t, err)
	assert.Equal(t, working.Subscribers, file.Subscribers, "only the earlier secret works")
}
