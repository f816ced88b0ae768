package sourcetest

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

func indirectChangesAreFound(r *Rig) {
	r.DB.Exec(`CREATE TABLE school (id int PRIMARY KEY, name varchar(9)); CREATE TABLE student (id int PRIMARY KEY, school int,
		FOREIGN KEY (school) REFERENCES school (id) ON DELETE CASCADE);
		INSERT INTO school VALUES (1, 'a'), (2, 'b'), (3, 'c'); INSERT INTO student VALUES (7, 1), (8, 2), (9, 3)`)
	r.Apply(config.Entity{
		Name: "student", Query: "SELECT p.id, s.name FROM student p JOIN school s ON s.id = p.school",
		Watch: []config.Watch{{Table: "school", Keys: "SELECT id FROM student WHERE school = :id"}},
	})
	historian, ok := r.Source.(source.IndirectHistorian)
	require.True(r.T, ok)
	history := func(key string, until time.Time) (changes []string) {
		traces, err := source.IndirectHistory(r.T.Context(), historian, r.Entities[0], wire.Key{key}, until, 3)
		require.NoError(r.T, err)
		for _, t := range traces {
			changes = append(changes, fmt.Sprintf("%s %d archived=%t", t.Table, t.Type, t.Archived))
		}
		return changes
	}
	r.DB.Exec("UPDATE school SET name = 'd' WHERE id = 1")
	r.Changes()
	r.Notify()
	r.Archive()
	for i := range 20 {
		r.DB.Exec(fmt.Sprintf("UPDATE school SET name = 'e%d' WHERE id = 2", i))
	}
	later := time.Now().Add(time.Hour)
	assert.Equal(r.T, []string{"school 3 archived=true"}, history("7", later))
	assert.Len(r.T, history("8", later), 3)
	assert.Empty(r.T, history("9", later))
	assert.Empty(r.T, history("7", time.Now().Add(-time.Hour)))

	r.DB.Exec("DELETE FROM school WHERE id = 3")
	cascaded, err := r.Source.History(r.T.Context(), r.Entities[0], wire.Key{"9"}, 3)
	require.NoError(r.T, err)
	require.Len(r.T, cascaded, 1)
	assert.Equal(r.T, int(source.Delete), cascaded[0].Type)
}
