package sourcetest

import (
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

func tablesAreListed(r *Rig) {
	r.Seat()
	r.DB.Exec("CREATE TABLE pair (a int, b int, PRIMARY KEY (b, a)); CREATE VIEW seats AS SELECT * FROM seat")
	r.DB.Exec("CREATE TABLE log (line int)")
	tables, err := r.Source.Tables(r.T.Context())
	require.NoError(r.T, err)
	hasKey := map[string]bool{}
	for _, t := range tables {
		hasKey[t.Name] = t.HasKey
		assert.NotEmpty(r.T, t.Schema)
	}
	assert.Equal(r.T, map[string]bool{"pair": true, "seat": true, "log": false}, hasKey)
}

func badDefinitionsAreRefused(r *Rig) {
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY, who varchar(9)); CREATE TABLE heap (n int)")
	watching := func(w config.Watch) config.Entity {
		return config.Entity{Table: "seat", Query: "SELECT * FROM seat", Watch: []config.Watch{w}}
	}
	for mention, def := range map[string]config.Entity{
		"nowhere":     {Table: "nowhere"},
		"primary key": {Table: "heap"},
		"district":    {Table: "seat", Scope: []string{"district"}},
		"rversion":    {Table: "seat", RVersion: "who"},
		"nickname":    {Table: "seat", Query: "SELECT id, nickname FROM seat"},
		`"id"`:        {Table: "seat", Query: "SELECT who FROM seat"},
		"elsewhere":   watching(config.Watch{Table: "elsewhere", Key: []string{"n"}}),
		"seat_id":     watching(config.Watch{Table: "heap", Key: []string{"seat_id"}}),
		"absent":      watching(config.Watch{Table: "heap", Keys: "SELECT id FROM seat WHERE id = :absent"}),
		"heap":        watching(config.Watch{Table: "heap", Keys: "SELECT id, who FROM seat WHERE id = :n"}),
		"":            {Table: "seat WHERE true"},
	} {
		def.Name = "seat"
		_, err := r.Source.Describe(r.T.Context(), def)
		r.RequireBroken(err, mention)
	}
	assert.Error(r.T, r.DB.Try("SELECT 1 FROM "+r.Engine.Work), "Describe installs nothing")
}

func installRepeats(r *Rig) {
	r.Seat()
	assert.Empty(r.T, r.Plan())
	assert.Empty(r.T, r.Findings(source.Fault, source.Drift))
	r.DB.Exec("INSERT INTO seat VALUES (1, 'a')")
	r.Apply(config.Entity{Name: "seat"})
	assert.Equal(r.T, []string{"insert seat 1"}, r.Changes())

	for range 2 {
		require.NoError(r.T, r.Source.Uninstall(r.T.Context()))
	}
	r.DB.Exec("INSERT INTO seat VALUES (2, 'b'); UPDATE seat SET who = 'c'; DELETE FROM seat")
	assert.Error(r.T, r.DB.Try("SELECT 1 FROM "+r.Engine.Work))
	assert.NotEmpty(r.T, r.Findings(source.Fault))
	r.Apply(config.Entity{Name: "seat"})
	r.RequireRewound()
}

func planIsAScript(r *Rig) {
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY, rv bigint)")
	r.Describe(config.Entity{Name: "seat", Table: "seat", RVersion: "rv"})
	plan := r.Plan()
	require.Error(r.T, r.DB.Try("SELECT 1 FROM "+r.Engine.Work), "Plan installs nothing")
	admin := r.DB.Session()
	for _, statement := range plan {
		admin.Exec(statement)
	}
	assert.Empty(r.T, r.Plan())
	r.Apply(r.Entities[0].Entity)
	r.DB.Exec("INSERT INTO seat (id) VALUES (1)")
	assert.Equal(r.T, []string{"insert seat 1"}, r.Changes())
}

func anotherHubIsRefused(r *Rig) {
	r.Seat()
	other := r.Open(source.Options{URL: r.DB.URL, Hub: "other"})
	assert.ErrorContains(r.T, other.Install(r.T.Context(), nil), "edu")
	assert.ErrorContains(r.T, other.Uninstall(r.T.Context()), "edu")
	_, err := other.Origin(r.T.Context())
	assert.ErrorContains(r.T, err, "edu")
	r.DB.Exec("INSERT INTO seat VALUES (1, 'a')")
	assert.Equal(r.T, []string{"insert seat 1"}, r.Changes())
}

func newerFormatIsRefused(r *Rig) {
	r.Seat()
	r.DB.Exec(r.Engine.Upgrade)
	_, err := r.Source.Plan(r.T.Context(), r.Entities)
	assert.ErrorIs(r.T, err, source.ErrTooNew)
	assert.ErrorIs(r.T, r.Source.Install(r.T.Context(), nil), source.ErrTooNew)
	assert.ErrorIs(r.T, r.Source.Uninstall(r.T.Context()), source.ErrTooNew)
	r.DB.Exec("INSERT INTO seat VALUES (1, 'a')")
	if r.FromLog() {
		return
	}
	assert.Equal(r.T, "1", r.DB.Text("SELECT cid FROM "+r.Engine.Work))
}

func redefinitionIsFollowed(r *Rig) {
	r.Seat()
	r.DB.Exec("CREATE TABLE room (id int PRIMARY KEY); INSERT INTO seat VALUES (1, 'a')")
	r.Apply(config.Entity{Name: "seat", Critical: []string{"who"}},
		config.Entity{Name: "room"}, config.Entity{Name: "chair", Table: "seat"})
	r.DB.Exec("UPDATE seat SET who = 'b'; INSERT INTO room VALUES (5)")
	assert.Equal(r.T, []string{"critical seat 1", "insert room 5", "insert seat 1", "update chair 1"}, r.Changes())

	r.Apply(config.Entity{Name: "room"})
	assert.Empty(r.T, r.Plan())
	r.DB.Exec("UPDATE seat SET who = 'c'")
	assert.Zero(r.T, r.Backlog())
}

// liveAfterDDL is like Live, but lets a log report DDL as a change to every record.
func (r *Rig) liveAfterDDL(entity string) (rows []string) {
	r.T.Helper()
	r.Scan(100_000, func(changes source.Changes, snap source.Snapshot) {
		whole := slices.ContainsFunc(changes.List, func(c source.Change) bool { return c.Entity == entity && c.Key == nil })
		if whole && r.FromLog() {
			rows = r.Load(entity)
			return
		}
		var err error
		rows, err = r.Read(snap, entity, r.Touched(snap, entity, changes)...)
		require.NoError(r.T, err)
	})
	return rows
}

func driftIsReported(r *Rig) {
	r.Seat()
	r.DB.Exec("INSERT INTO seat VALUES (1, 'a'); ALTER TABLE seat ADD credits int NOT NULL DEFAULT 2; INSERT INTO seat VALUES (2, 'b', 5)")
	assert.Contains(r.T, r.Findings(source.Drift), "credits")
	assert.Empty(r.T, r.Findings(source.Fault))
	assert.Equal(r.T, []string{"1|a", "2|b"}, r.liveAfterDDL("seat"))

	r.Apply(config.Entity{Name: "seat"})
	assert.Empty(r.T, r.Findings(source.Fault, source.Drift))
	assert.Equal(r.T, []string{"1|a|2", "2|b|5"}, r.Load("seat"))
}

func brokenEntityStallsAlone(r *Rig) {
	r.DB.Exec(`CREATE TABLE staff (id int PRIMARY KEY, tel varchar(9), fax varchar(9)); CREATE TABLE room (id int PRIMARY KEY, size int);
		CREATE TABLE seat (id int PRIMARY KEY); INSERT INTO staff VALUES (1, '5', '6'); INSERT INTO seat VALUES (1);
		INSERT INTO room VALUES (1, 2)`)
	r.Apply(config.Entity{Name: "staff"}, config.Entity{Name: "room"}, config.Entity{Name: "seat"})
	r.DB.Exec(`ALTER TABLE staff RENAME COLUMN tel TO mobile; ALTER TABLE staff DROP COLUMN fax; UPDATE staff SET mobile = '7';
		ALTER TABLE room DROP COLUMN size; ALTER TABLE room ADD size varchar(9); UPDATE room SET size = 'large'`)
	assert.Contains(r.T, r.Findings(source.Fault), "tel")
	r.Peek(func(snap source.Snapshot) {
		_, err := r.Read(snap, "staff", wire.Key{"1"})
		r.RequireBroken(err, "tel")
		_, err = r.Read(snap, "room", wire.Key{"1"})
		r.RequireBroken(err, "size")
		rows, err := r.Read(snap, "seat", wire.Key{"1"})
		require.NoError(r.T, err)
		assert.Equal(r.T, []string{"1"}, rows)
	})
	r.Apply(config.Entity{Name: "staff"})
	assert.Equal(r.T, []string{"1|7"}, r.liveAfterDDL("staff"))
}
