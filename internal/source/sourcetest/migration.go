package sourcetest

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
