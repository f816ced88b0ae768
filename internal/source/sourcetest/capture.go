package sourcetest

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

func operationsHaveTypes(r *Rig) {
	r.DB.Exec("CREATE TABLE student (id int PRIMARY KEY, name varchar(9), note varchar(9))")
	r.Apply(config.Entity{Name: "student", Code: 12, Critical: []string{"name"}})
	for _, step := range []struct{ sql, want string }{
		{"INSERT INTO student VALUES (1, 'an', NULL), (2, NULL, NULL)", "insert student 1, insert student 2"},
		{"UPDATE student SET note = 'x' WHERE id = 1", "update student 1"},
		{"UPDATE student SET name = 'an', note = 'y'", "critical student 2, update student 1"},
		{"UPDATE student SET name = 'AN' WHERE id = 1", "critical student 1"},
		{"UPDATE student SET id = 3 WHERE id = 2", "delete student 2, insert student 3"},
		{"UPDATE student SET note = 'z' WHERE id = 99", ""},
		{"DELETE FROM student WHERE id = 1", "delete student 1"},
	} {
		r.DB.Exec(step.sql)
		assert.Equal(r.T, step.want, strings.Join(r.Changes(), ", "), step.sql)
	}
	if r.FromLog() {
		return
	}
	assert.Equal(r.T, "112\n312\n312\n412\n212",
		r.DB.Text("SELECT type FROM "+r.Engine.Work+" WHERE cid = '1' AND content IS NULL ORDER BY id"))
}

func contentKeepsOldValues(r *Rig) {
	r.DB.Exec("CREATE TABLE student (id int PRIMARY KEY, name varchar(9), born date, note varchar(9))")
	r.Apply(config.Entity{Name: "student", Content: []string{"name", "born"}})
	r.DB.Exec(`INSERT INTO student VALUES (1, '林"一', NULL, 'a'); UPDATE student SET name = '', born = '2012-09-01'; DELETE FROM student`)
	changes := r.Scan(10, nil).List
	require.Len(r.T, changes, 3)
	assert.Empty(r.T, changes[0].Old)
	assert.Equal(r.T, map[string]*string{"name": new(`林"一`), "born": nil}, changes[1].Old)
	assert.Equal(r.T, map[string]*string{"name": new(""), "born": new("2012-09-01")}, changes[2].Old)
	if r.FromLog() {
		return
	}
	assert.JSONEq(r.T, `{"old": {"name": "林\"一", "born": null}, "new": {"name": "", "born": "2012-09-01"}}`,
		r.DB.Text("SELECT content FROM "+r.Engine.Work+" WHERE type = 3"))
}

func keysOfSeveralShapes(r *Rig) {
	r.DB.Exec(`CREATE TABLE fee (id bigint PRIMARY KEY, amt decimal(40,12)); CREATE TABLE badge (id ` + r.Engine.Binary + ` PRIMARY KEY);
		CREATE TABLE visit (who varchar(20), on_day date, n int, PRIMARY KEY (who, on_day))`)
	r.Apply(config.Entity{Name: "fee"}, config.Entity{Name: "badge"}, config.Entity{Name: "visit"})
	for entity, c := range map[string]struct {
		sql  string
		want []string
	}{
		"fee": {
			"INSERT INTO fee VALUES (9007199254740992, 1.1), (9007199254740993, 77777777777777777777.000000000003); " +
				"DELETE FROM fee WHERE id = 9007199254740992",
			[]string{"9007199254740993|77777777777777777777.000000000003"},
		},
		"badge": {
			fmt.Sprintf(strings.ReplaceAll("INSERT INTO badge VALUES (?), (?), (?)", "?", r.Engine.Hex), "00ff5c2700", "00ff5c27", ""),
			[]string{"", "AP9cJw==", "AP9cJwA="},
		},
		"visit": {
			`INSERT INTO visit VALUES ('a","b', '2024-03-05', 1), ('𠮷''s', '2024-03-05', 2), ('', '2024-03-05', NULL), ` +
				`('', '2024-03-06', 4), ('NULL', '2024-03-05', 5)`,
			[]string{"NULL|2024-03-05|5", `a","b|2024-03-05|1`, "|2024-03-05|NULL", "|2024-03-06|4", "𠮷's|2024-03-05|2"},
		},
	} {
		r.DB.Exec(c.sql)
		assert.Equal(r.T, c.want, r.Live(entity))
		assert.Equal(r.T, c.want, r.Load(entity))
	}
	r.DB.Exec("UPDATE visit SET who = 'null' WHERE n = 5")
	assert.Equal(r.T, []string{"delete visit NULL|2024-03-05", "insert visit null|2024-03-05"}, r.Changes())

	// A resync asks for the keys of earlier definitions too.
	r.Peek(func(snap source.Snapshot) {
		rows, err := r.Read(snap, "fee", wire.Key{"no number"}, wire.Key{"9007199254740993"})
		require.NoError(r.T, err)
		assert.Len(r.T, rows, 1)
		rows, err = r.Read(snap, "fee", wire.Key{"9007199254740993", "2024-03-05"})
		require.NoError(r.T, err)
		assert.Empty(r.T, rows)
		rows, err = r.Read(snap, "visit", wire.Key{"1"}, wire.Key{"", "no date"}, wire.Key{"", "2024-03-06"})
		require.NoError(r.T, err)
		assert.Len(r.T, rows, 1)
	})
}

func namesThatNeedQuoting(r *Rig) {
	quote := func(sql string) string { return strings.ReplaceAll(sql, "^", r.Engine.Quote) }
	r.DB.Exec(quote("CREATE TABLE ^Order; 'x' %s^ (^select^ int PRIMARY KEY, ^姓 名$body$^ varchar(9), ^a^^b^ bigint)"))
	r.Apply(config.Entity{
		Name: "order", Table: quote("^Order; 'x' %s^"), RVersion: quote("a^b"),
		Critical: []string{"姓 名$body$"}, Content: []string{"姓 名$body$"},
	})
	assert.Empty(r.T, r.Plan())
	assert.Empty(r.T, r.Findings(source.Fault, source.Drift))
	r.DB.Exec(quote("INSERT INTO ^Order; 'x' %s^ VALUES (1, 'a', NULL); UPDATE ^Order; 'x' %s^ SET ^姓 名$body$^ = 'b', ^a^^b^ = 4000000000"))
	assert.Equal(r.T, []string{"critical order 1", "insert order 1"}, r.Changes())
	skipped, err := r.Source.Acknowledge(r.T.Context(), r.Entities[0], []source.Receipt{{Key: wire.Key{"1"}, RVersion: 4000000000}})
	require.NoError(r.T, err)
	assert.Empty(r.T, skipped)
	assert.Equal(r.T, []string{"1|b|4000000001"}, r.Load("order"))
}

func excludedColumnsStay(r *Rig) {
	r.DB.Exec("CREATE TABLE login (id int PRIMARY KEY, school varchar(9), hash varchar(9), name varchar(9))")
	r.Apply(config.Entity{Name: "login", Exclude: []string{"hash", "school"}, Scope: []string{"school"}, Critical: []string{"hash"}})
	r.DB.Exec("INSERT INTO login VALUES (1, '101', 'secret1', 'an'); UPDATE login SET hash = 'secret2'")
	assert.Equal(r.T, []string{"critical login 1", "insert login 1"}, r.Changes())
	assert.Equal(r.T, []string{"1|an|101"}, r.Load("login"))
	assert.NotContains(r.T, r.DB.Text("SELECT * FROM "+r.Engine.Work), "secret")
}

func keysComeInPages(r *Rig) {
	r.DB.Exec("CREATE TABLE reading (meter int NOT NULL, on_day date NOT NULL, at_hour int, used int, " +
		"PRIMARY KEY (meter, on_day, at_hour))")
	r.Apply(config.Entity{
		Name: "daily", Table: "reading", Key: []string{"meter", "on_day"},
		Query: "SELECT meter, on_day, sum(used) AS used FROM reading GROUP BY meter, on_day",
	})
	r.DB.Exec(`INSERT INTO reading VALUES (1, '2024-03-05', 1, 1), (1, '2024-03-05', 2, 2), (1, '2024-03-05', 3, 4),
		(1, '2024-03-06', 1, 8), (2, '2024-03-04', 1, 16), (10, '2024-03-05', 1, 32)`)
	want := []string{"10|2024-03-05|32", "1|2024-03-05|7", "1|2024-03-06|8", "2|2024-03-04|16"}
	assert.Equal(r.T, want, r.Load("daily"))
	assert.Equal(r.T, want, r.Live("daily"))
	r.DB.Exec("UPDATE reading SET on_day = '2024-03-06' WHERE at_hour = 3")
	assert.Equal(r.T, []string{"1|2024-03-05|3", "1|2024-03-06|12"}, r.Live("daily"))

	r.Peek(func(snap source.Snapshot) {
		enough := errors.New("enough")
		calls := 0
		err := snap.Read(r.T.Context(), r.Entities[0], []wire.Key{{"1", "2024-03-05"}, {"1", "2024-03-06"}}, func([][]byte, bool) error {
			calls++
			return enough
		})
		assert.ErrorIs(r.T, err, enough)
		assert.Equal(r.T, 1, calls)
		rows, err := r.Read(snap, "daily", wire.Key{"2", "2024-03-04"})
		require.NoError(r.T, err)
		assert.Equal(r.T, want[3:], rows)
	})
}

func queryMayComputeTheKey(r *Rig) {
	r.DB.Exec("CREATE TABLE reading (meter varchar(9) NOT NULL, taken timestamp NOT NULL, used int, rv bigint, PRIMARY KEY (meter, taken))")
	def := config.Entity{
		Name: "daily", Table: "reading", Key: []string{"meter", "on_day"},
		Query: "SELECT meter, CAST(taken AS date) AS on_day, sum(used) AS used, max(rv) AS rv FROM reading GROUP BY meter, on_day",
	}
	_, err := r.Source.Describe(r.T.Context(), def)
	r.RequireBroken(err, `put reading under "watch"`)
	def.Watch = []config.Watch{{Table: "reading", Keys: "SELECT :meter AS meter, CAST(:taken AS date) AS on_day"}}
	def.RVersion = "rv"
	_, err = r.Source.Describe(r.T.Context(), def)
	r.RequireBroken(err, "need the whole key")
	def.RVersion = ""
	def.Exclude = []string{"rv"}
	r.Apply(def)
	assert.Empty(r.T, r.Plan())
	assert.Empty(r.T, r.Findings(source.Fault, source.Drift))

	r.DB.Exec(`INSERT INTO reading (meter, taken, used) VALUES ('a', '2024-03-05 01:00', 1), ('a', '2024-03-05 23:00', 2),
		('a', '2024-03-06 00:00', 4), ('b', '2024-03-04 09:00', 8), ('b', '2024-03-05 09:00', 16)`)
	want := []string{"a|2024-03-05|3", "a|2024-03-06|4", "b|2024-03-04|8", "b|2024-03-05|16"}
	assert.Equal(r.T, want, r.Load("daily"))
	assert.Equal(r.T, want, r.Live("daily"))
	r.DB.Exec("UPDATE reading SET taken = '2024-03-06 05:00' WHERE used = 2")
	assert.Equal(r.T, []string{"a|2024-03-05|1", "a|2024-03-06|6"}, r.Live("daily"))
	r.DB.Exec("DELETE FROM reading WHERE used = 8")
	r.Scan(100, func(changes source.Changes, snap source.Snapshot) {
		assert.Equal(r.T, []wire.Key{{"b", "2024-03-04"}}, r.Touched(snap, "daily", changes))
	})
}

func unwatchedTableIsARisk(r *Rig) {
	r.DB.Exec("CREATE TABLE student (id int PRIMARY KEY, school int, born date); CREATE TABLE school (id int PRIMARY KEY, city int)")
	def := config.Entity{
		Name: "student", Query: "SELECT p.id, s.city, EXTRACT(YEAR FROM born) AS born FROM student p JOIN school s ON s.id = p.school",
	}
	r.Apply(def)
	risks := r.Findings(source.Risk)
	assert.Contains(r.T, risks, "the query reads table school")
	assert.Equal(r.T, 1, strings.Count(risks, "the query reads"))

	def.Resync = "@every 1h"
	r.Apply(def)
	assert.Empty(r.T, r.Findings(source.Risk))
	def.Resync = ""
	def.Watch = []config.Watch{{Table: "school", Keys: "SELECT id FROM student WHERE school = :id"}}
	r.Apply(def)
	assert.NotContains(r.T, r.Findings(source.Risk), "the query reads")
}

func watchedValueMayBeNoKey(r *Rig) {
	r.DB.Exec("CREATE TABLE post (id int PRIMARY KEY); CREATE TABLE remark (about varchar(9)); INSERT INTO post VALUES (1)")
	r.Apply(config.Entity{
		Name: "post", Query: "SELECT id, (SELECT count(*) FROM remark WHERE about = concat(id)) AS remarks FROM post",
		Watch: []config.Watch{{Table: "remark", Key: []string{"about"}}},
	})
	r.DB.Exec("INSERT INTO remark VALUES ('1'), ('the site'), (NULL)")
	assert.Equal(r.T, []string{"1|1"}, r.Live("post"))
}

func watchedTablesTouchRecords(r *Rig) {
	r.DB.Exec(`CREATE TABLE guardian (id int PRIMARY KEY, name varchar(9)); CREATE TABLE student (id int PRIMARY KEY, school varchar(9));
		CREATE TABLE family (guardian_id int, student_id int);
		INSERT INTO guardian VALUES (1, 'wu'), (2, 'bo'); INSERT INTO student VALUES (7, '101'), (8, '102'), (9, '101')`)
	r.Apply(config.Entity{
		Name: "guardian", Scope: []string{"school"},
		Query: "SELECT DISTINCT g.id, g.name, s.school FROM guardian g JOIN family f ON f.guardian_id = g.id JOIN student s " +
			"ON s.id = f.student_id",
		Watch: []config.Watch{
			{Table: "family", Key: []string{"guardian_id"}},
			{Table: "student", Keys: "SELECT guardian_id FROM family WHERE student_id = :id AND ':school' <> ''"},
		},
	})
	r.DB.Exec("INSERT INTO family VALUES (1, 7), (1, 8), (2, 9), (NULL, 9)")
	assert.Equal(r.T, []string{"1|wu|101", "1|wu|102", "2|bo|101"}, r.Live("guardian"))
	for _, step := range []struct {
		sql  string
		want []wire.Key
	}{
		{"UPDATE student SET school = '103' WHERE id = 9", []wire.Key{{"2"}}},
		{"UPDATE family SET guardian_id = 2 WHERE student_id = 8", []wire.Key{{"1"}, {"2"}}},
		{"UPDATE student SET id = 70 WHERE id = 7", []wire.Key{{"1"}}},
		{"DELETE FROM student WHERE id = 9; DELETE FROM family WHERE student_id = 9", []wire.Key{{"2"}}},
	} {
		r.DB.Exec(step.sql)
		r.Scan(100, func(changes source.Changes, snap source.Snapshot) {
			assert.Equal(r.T, step.want, r.Touched(snap, "guardian", changes), step.sql)
		})
	}
	assert.Equal(r.T, []string{"2|bo|102"}, r.Load("guardian"))

	r.DB.Exec("DELETE FROM family")
	r.Scan(100, func(changes source.Changes, snap source.Snapshot) {
		keys, err := snap.Lookup(r.T.Context(), r.Entities[0], "family", changes.List, 1)
		require.NoError(r.T, err)
		assert.Len(r.T, keys, 1)
	})
}

func (r *Rig) rversion(id int) int64 {
	r.T.Helper()
	n, err := strconv.ParseInt(r.DB.Text(fmt.Sprint("SELECT rv FROM seat WHERE id = ", id)), 10, 64)
	require.NoError(r.T, err)
	return n
}

func (r *Rig) acknowledge(receipts ...source.Receipt) []source.Receipt {
	r.T.Helper()
	skipped, err := r.Source.Acknowledge(r.T.Context(), r.Entities[0], receipts)
	require.NoError(r.T, err)
	return skipped
}

func rversionFollowsContract(r *Rig) {
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY, who varchar(9), rv bigint); INSERT INTO seat VALUES (2, 'older', NULL)")
	r.Apply(config.Entity{Name: "seat", RVersion: "rv"})
	r.DB.Exec("INSERT INTO seat (id) VALUES (1); UPDATE seat SET who = 'newer' WHERE id = 2")
	for id := 1; id <= 2; id++ {
		assert.Zero(r.T, r.rversion(id)%2)
		assert.InDelta(r.T, time.Now().Unix(), r.rversion(id), 600)
	}
	first := r.rversion(1)
	key := wire.Key{"1"}
	r.Changes()
	for range 2 {
		assert.Empty(r.T, r.acknowledge(source.Receipt{Key: key, RVersion: first}))
		assert.Equal(r.T, first+1, r.rversion(1))
	}
	assert.Zero(r.T, r.Backlog(), "acknowledging causes no change")

	for _, step := range []struct {
		set  string
		want int64
	}{
		{"who = 'a'", 2}, {"who = 'b'", 4}, {"rv = 5", 6}, {"rv = NULL", 8},
		{"rv = rv + 1", 10}, {"rv = rv + 90", 100}, {"rv = rv + 11", 112},
	} {
		r.DB.Exec("UPDATE seat SET " + step.set + " WHERE id = 1")
		assert.Equal(r.T, first+step.want, r.rversion(1), step.set)
		assert.Equal(r.T, []string{"update seat 1"}, r.Changes(), step.set)
	}
	assert.Empty(r.T, r.acknowledge(source.Receipt{Key: key, RVersion: first + 100}, source.Receipt{Key: wire.Key{"99"}, RVersion: first}))
	assert.Equal(r.T, first+112, r.rversion(1), "it has changed since")
}

func acknowledgeSkipsLockedRows(r *Rig) {
	r.DB.Exec("CREATE TABLE seat (id int PRIMARY KEY, rv bigint)")
	r.Apply(config.Entity{Name: "seat", RVersion: "rv"})
	r.DB.Exec("INSERT INTO seat (id) VALUES (1), (2)")
	locked := source.Receipt{Key: wire.Key{"1"}, RVersion: r.rversion(1)}
	free := source.Receipt{Key: wire.Key{"2"}, RVersion: r.rversion(2)}
	app := r.DB.Session()
	app.Exec("BEGIN; SELECT id FROM seat WHERE id = 1 FOR UPDATE")
	assert.Equal(r.T, []source.Receipt{locked}, r.acknowledge(locked, free))
	assert.Equal(r.T, free.RVersion+1, r.rversion(2))
	app.Exec("COMMIT")
	assert.Empty(r.T, r.acknowledge(locked))
	assert.Equal(r.T, locked.RVersion+1, r.rversion(1))
}
