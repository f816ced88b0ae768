package sourcetest

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// InstallSome installs the capture of some of the rig's entities.
func (r *Rig) InstallSome(names ...string) error {
	r.T.Helper()
	installer, ok := r.Source.(source.PartialInstaller)
	require.True(r.T, ok)
	return installer.InstallSome(r.T.Context(), r.Entities, names)
}

// swap replaces a table by an empty one with these columns, and keeps the old one as old_NAME.
func (r *Rig) swap(table, columns string) {
	r.DB.Exec("CREATE TABLE fresh (" + columns + "); ALTER TABLE " + table + " RENAME TO old_" + table +
		"; ALTER TABLE fresh RENAME TO " + table)
}

func someEntitiesAreInstalledAlone(r *Rig) {
	r.DB.Exec(`CREATE TABLE seat (id int PRIMARY KEY, rv bigint); CREATE TABLE room (id int PRIMARY KEY);
		CREATE TABLE lamp (id int PRIMARY KEY); CREATE TABLE door (id int PRIMARY KEY, rv bigint)`)
	seat, room := config.Entity{Name: "座位", Table: "seat", RVersion: "rv"}, config.Entity{Name: "房间", Table: "room"}
	r.Apply(seat, room, config.Entity{Name: "lamp"}, config.Entity{Name: "door", RVersion: "rv"})
	r.swap("seat", "id bigint PRIMARY KEY, rv bigint")
	r.swap("room", "id int PRIMARY KEY")
	r.DB.Exec("DROP TABLE door")
	door := r.Entity("door")
	r.Describe(seat, room)
	r.Entities = append(r.Entities, door)

	require.NoError(r.T, r.InstallSome("座位", "lamp"))
	r.DB.Exec(`INSERT INTO seat (id) VALUES (1); INSERT INTO old_seat (id) VALUES (2); INSERT INTO room VALUES (3);
		INSERT INTO old_room VALUES (4); INSERT INTO lamp VALUES (5)`)
	assert.Equal(r.T, []string{"insert 座位 1", "insert 房间 4"}, r.Changes())
	assert.Equal(r.T, 0, r.Backlog())
	assert.Equal(r.T, "1|0", r.DB.Text("SELECT (SELECT count(rv) FROM seat), (SELECT count(rv) FROM old_seat)"))

	require.NoError(r.T, r.Source.Uninstall(r.T.Context()))
	assert.ErrorContains(r.T, r.InstallSome("座位"), "not installed")
}

// migrationsFailNoWrite changes, under a session that keeps its plans, all that each kind of trigger reads.
func migrationsFailNoWrite(r *Rig) {
	r.DB.Exec(`CREATE TABLE school (id int PRIMARY KEY, n int);
		CREATE TABLE class (id int PRIMARY KEY, n int, school int,
			CONSTRAINT of_school FOREIGN KEY (school) REFERENCES school (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE kid (id int PRIMARY KEY, n int, class int, grade int, tel int, rv bigint,
			CONSTRAINT of_class FOREIGN KEY (class) REFERENCES class (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE badge (id int PRIMARY KEY, n int, kid int)`)
	r.Apply(config.Entity{
		Name: "kid", Critical: []string{"grade"}, Content: []string{"tel"}, RVersion: "rv",
		Watch: []config.Watch{{Table: "badge", Key: []string{"kid"}}},
	})
	app := r.DB.Session()
	retype := func(table, column, to string) string {
		return fmt.Sprintf("ALTER TABLE %s "+r.Engine.Retype, table, column, to)
	}
	kid, spare := "kid", 3 // the table's name, and the number of its columns after the third
	for _, step := range []struct {
		migration, kid string
		added          int
	}{
		{migration: "ALTER TABLE kid ADD extra int", added: 1},
		{migration: retype("kid", "grade", "varchar(9)")},
		{migration: retype("kid", "tel", "json")},
		{migration: retype("badge", "kid", "date")},
		{migration: retype("kid", "rv", "smallint")},
		{migration: retype("kid", "rv", "date")},
		{migration: "ALTER TABLE kid RENAME COLUMN rv TO version"},
		{migration: "ALTER TABLE kid RENAME COLUMN grade TO mark"},
		{migration: "ALTER TABLE kid DROP COLUMN tel", added: -1},
		{migration: "ALTER TABLE badge RENAME COLUMN kid TO child"},
		{migration: "ALTER TABLE badge DROP COLUMN child"},
		{migration: "ALTER TABLE kid RENAME COLUMN id TO number"},
		{migration: "ALTER TABLE kid RENAME COLUMN class TO form"},
		{migration: "ALTER TABLE class RENAME COLUMN school TO site"},
		{migration: "ALTER TABLE kid RENAME TO pupil", kid: "pupil"},
		{migration: "ALTER TABLE pupil DROP CONSTRAINT of_class"},
		{migration: "DROP TABLE pupil; CREATE TABLE pupil (id int, n int, class int)", added: -3},
	} {
		require.NoError(r.T, r.DB.Try(step.migration), step.migration)
		kid = cmp.Or(step.kid, kid)
		spare += step.added
		for _, write := range []string{
			"INSERT INTO school VALUES (1, 1)", "INSERT INTO class VALUES (1, 1, 1)", "INSERT INTO badge (id) VALUES (1)",
			"INSERT INTO " + kid + " VALUES (1, 1, 1" + strings.Repeat(", NULL", spare) + ")",
			"UPDATE " + kid + " SET n = 2", "UPDATE badge SET n = 2", "UPDATE class SET id = 2",
			"UPDATE school SET id = 2", "DELETE FROM badge", "DELETE FROM school", "DELETE FROM " + kid,
		} {
			require.NoError(r.T, app.Try(write), "%s after %s", write, step.migration)
		}
		assert.NotEmpty(r.T, r.Changes(), step.migration)
	}
	r.DB.Exec("DROP TABLE badge; DROP TABLE class; INSERT INTO school VALUES (1, 1); UPDATE school SET id = 2; DELETE FROM school")
}

func widerValuesWaitForTheirShape(r *Rig) {
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY, a smallint, b varchar(3), c decimal(5,2), d time(0))")
	r.DB.Exec("INSERT INTO seat (id) VALUES (1)")
	read := func() (err error) {
		r.Peek(func(snap source.Snapshot) { _, err = r.Read(snap, "seat", wire.Key{"1"}) })
		return err
	}
	for column, wider := range map[string]string{"a": "int", "b": "varchar(9)", "c": "decimal(7,4)", "d": "time(3)"} {
		r.Apply(config.Entity{Name: "seat", Evolve: true})
		require.NoError(r.T, read())
		r.DB.Exec(fmt.Sprintf("ALTER TABLE seat "+r.Engine.Retype, column, wider))
		r.RequireBroken(read(), "shape")
	}
}
