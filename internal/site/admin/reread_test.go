package admin

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATableIsReadOnlyIfItsRecordsCanChange(t *testing.T) {
	onBothEngines(t, func(r *evolveRig) {
		r.db.Exec(`CREATE TABLE kid (id int PRIMARY KEY, name varchar(5) NOT NULL); INSERT INTO kid VALUES (1, 'an')`)
		require.NoError(r.t, r.apply("table: kid"))
		r.published()
		require.NoError(r.t, r.apply("{table: kid, evolve: true, description: pupils}"))
		r.migrate("SELECT 1")
		require.False(r.t, r.state().Loading)

		migrations := []string{
			`ALTER TABLE kid ALTER name TYPE varchar(40), ALTER name DROP NOT NULL`,
			`ALTER TABLE kid ALTER name TYPE text`,
		}
		if r.isMySQL { // which may rebuild the table for these, so the hub compares it
			migrations = []string{`ALTER TABLE kid MODIFY name varchar(40)`, `ALTER TABLE kid MODIFY name text`}
		}
		for _, migration := range migrations {
			before := r.revision().Number
			r.migrate(migration)
			require.Greater(r.t, r.revision().Number, before, migration)
			require.True(r.t, r.isMySQL || !r.state().Loading, migration)
			r.published()
			require.Contains(r.t, r.published(), `"version":1,"data":{"id":1,"name":"an"}`, migration)
		}

		require.NoError(r.t, r.apply("{table: kid, key: [id, name]}"))
		rekeyed := r.published()
		require.Contains(r.t, rekeyed, `"key":["1","an"]`)
		require.NotContains(r.t, rekeyed, `"key":["1"]`)
	})
}
