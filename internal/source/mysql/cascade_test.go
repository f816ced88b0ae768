package mysql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

const cascading = " ON DELETE CASCADE ON UPDATE CASCADE"

// shops has a chain of composite keys, two keys to one parent, SET NULL, a table that refers to itself, and a cycle of two tables.
const shops = `CREATE TABLE region (code VARCHAR(9) CHARACTER SET latin1 PRIMARY KEY);
	CREATE TABLE shop (region VARCHAR(9) CHARACTER SET latin1, no INT, PRIMARY KEY (region, no),
		FOREIGN KEY (region) REFERENCES region (code)` + cascading + `);
	CREATE TABLE shelf (region VARCHAR(9) CHARACTER SET latin1, shop INT, no INT, PRIMARY KEY (region, shop, no),
		FOREIGN KEY (region, shop) REFERENCES shop (region, no)` + cascading + `);
	CREATE TABLE clerk (id INT PRIMARY KEY, boss INT, desk BINARY(2), region VARCHAR(9) CHARACTER SET latin1, shop INT,
		FOREIGN KEY (boss) REFERENCES clerk (id) ON DELETE CASCADE,
		FOREIGN KEY (region, shop) REFERENCES shop (region, no) ON DELETE SET NULL ON UPDATE SET NULL);
	CREATE TABLE desk (id BINARY(2) PRIMARY KEY, owner INT, FOREIGN KEY (owner) REFERENCES clerk (id)` + cascading + `);
	ALTER TABLE clerk ADD FOREIGN KEY (desk) REFERENCES desk (id)` + cascading + `;
	CREATE TABLE pair (a INT, b INT, PRIMARY KEY (a, b),
		FOREIGN KEY (a) REFERENCES clerk (id)` + cascading + `, FOREIGN KEY (b) REFERENCES clerk (id)` + cascading + `);
	INSERT INTO region VALUES ('a'), ('é'), ('c');
	INSERT INTO shop SELECT code, n FROM region, (SELECT 1 n UNION SELECT 2) two;
	INSERT INTO shelf SELECT region, no, n FROM shop, (SELECT 1 n UNION SELECT 2) two;
	INSERT INTO clerk VALUES (1, NULL, NULL, 'a', 1), (2, 1, NULL, 'a', 2), (3, 2, NULL, 'é', 1), (4, 3, NULL, 'c', 1),
		(5, NULL, NULL, 'c', 2), (6, 5, NULL, 'é', 2), (7, NULL, NULL, NULL, NULL), (8, NULL, NULL, 'a', 1);
	INSERT INTO desk VALUES (x'ff01', 4), (x'ff02', 6), (x'ff03', 7);
	UPDATE clerk SET desk = x'ff01' WHERE id = 5;
	UPDATE clerk SET desk = x'ff02' WHERE id = 1;
	INSERT INTO pair VALUES (8, 7), (6, 7), (7, 7), (2, 8);`

// records returns every record of every entity, by the entity's name and the key.
func (r *rig) records(snap source.Snapshot) map[string]string {
	records := map[string]string{}
	for _, e := range r.entities {
		for _, key := range r.keys(snap, e) {
			records[e.Name+" "+key.String()] = strings.Join(r.rows(snap, e, key), "\n")
		}
	}
	return records
}

func TestCascadesNameExactlyTheChangedRecords(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(shops)
		r.install(whole("shelf"), whole("clerk"), whole("pair"))
		var before map[string]string
		r.scan(func(_ []source.Change, snap source.Snapshot) { before = r.records(snap) })
		writes := []string{
			"UPDATE region SET code = 'A' WHERE code = 'a'",
			"UPDATE shop SET no = 9 WHERE region = 'é' AND no = 2",
			"UPDATE clerk SET id = 80 WHERE id = 8",
			"UPDATE desk SET id = x'fe01' WHERE id = x'ff01'",
			"UPDATE region SET code = code",
			"REPLACE INTO region VALUES ('c')",
		}
		for _, write := range append(writes, "DELETE FROM clerk WHERE id = 2", "DELETE FROM region", "DELETE FROM clerk") {
			r.Exec(write)
			r.scan(func(changes []source.Change, snap source.Snapshot) {
				after := r.records(snap)
				changed, named := map[string]bool{}, map[string]bool{}
				for _, records := range []map[string]string{before, after} {
					for name := range records {
						if before[name] != after[name] {
							changed[name] = true
						}
					}
				}
				for _, c := range changes {
					named[c.Entity+" "+c.Key.String()] = true
				}
				assert.Equal(t, changed, named, write)
				before = after
			})
		}
		assert.Empty(t, before)
	})
}

const schools = `CREATE TABLE school (id INT PRIMARY KEY);
	CREATE TABLE form (id INT PRIMARY KEY, school INT, FOREIGN KEY (school) REFERENCES school (id)` + cascading + `);
	CREATE TABLE kid (id INT PRIMARY KEY, form INT, name TEXT,
		CONSTRAINT kid_form FOREIGN KEY (form) REFERENCES form (id)` + cascading + `);
	INSERT INTO school VALUES (1), (2), (3); INSERT INTO form VALUES (1, 1), (2, 2), (3, 3);
	INSERT INTO kid VALUES (10, 1, 'a'), (20, 2, 'b'), (30, 3, 'c');`

func TestCascadeKeepsCriticalContentAndWatches(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(schools + "CREATE TABLE room (id INT PRIMARY KEY)")
		r.install(
			config.Entity{Name: "kid", Table: "kid", Critical: []string{"form"}, Content: []string{"form"}},
			config.Entity{Name: "room", Table: "room", Watch: []config.Watch{{Table: "kid", Key: []string{"form"}}}})
		r.Exec("UPDATE form SET id = 7 WHERE id = 1; DELETE FROM school WHERE id = 2")
		r.scan(func(changes []source.Change, snap source.Snapshot) {
			var own []string
			for _, c := range changes {
				if c.Entity == "kid" {
					own = append(own, fmt.Sprintf("%d %s was in %s", c.Op, c.Key[0], *c.Old["form"]))
				}
			}
			assert.Equal(t, []string{"4 10 was in 1", "2 20 was in 2"}, own)
			watched := slices.DeleteFunc(changes, func(c source.Change) bool { return c.Table == "" })
			keys, err := snap.Lookup(t.Context(), r.entities[1], "kid", watched, 9)
			require.NoError(t, err)
			assert.ElementsMatch(t, []wire.Key{{"1"}, {"7"}, {"2"}}, keys)
		})
	})
}

func TestCascadeSeesNewerRowsAndLocksNoOthers(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(schools)
		r.install(whole("kid"))
		for _, level := range []string{"REPEATABLE READ", "READ COMMITTED"} {
			session := r.Session()
			session.Exec("SET SESSION TRANSACTION ISOLATION LEVEL " + level + "; BEGIN; SELECT * FROM kid, form")
			r.Exec("INSERT INTO school VALUES (9); INSERT INTO form VALUES (9, 9); INSERT INTO kid VALUES (90, 9, 'late')")
			session.Exec("DELETE FROM school WHERE id = 9")
			r.Exec(shortLockTimeout + "INSERT INTO kid VALUES (11, 1, 'd'); DELETE FROM kid WHERE id = 11; " +
				"SELECT * FROM form FORCE INDEX (school) WHERE school = 1 FOR UPDATE; UPDATE kid SET name = 'e' WHERE id = 20")
			session.Exec("COMMIT")
			assert.Equal(t, []string{"1 90", "2 90", "1 11", "2 11", "3 20"}, r.changes(), level)
		}
	})
}

func TestCascadesFollowMigrations(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		r.Exec(schools + "ALTER TABLE kid DROP FOREIGN KEY kid_form")
		r.install(whole("kid"))
		assert.Empty(t, r.findings(source.Fault))
		r.Exec("ALTER TABLE kid ADD CONSTRAINT added FOREIGN KEY (form) REFERENCES form (id) ON DELETE CASCADE")
		assert.Regexp(t, "^kid: .* foreign key added .*tidings apply.*\n$", r.findings(source.Fault))
		r.install(whole("kid"))
		r.Exec("DELETE FROM school WHERE id = 1")
		assert.Equal(t, []string{"2 10"}, r.changes())

		r.Exec("RENAME TABLE form TO class; DELETE FROM school WHERE id = 2")
		assert.Equal(t, []string{"3 "}, r.changes(), "a trigger that cannot follow the keys asks for the whole entity")
		assert.Contains(t, r.findings(source.Fault), "foreign key added")
		r.install(whole("kid"))
		r.Exec("DELETE FROM school WHERE id = 3")
		assert.Equal(t, []string{"2 30"}, r.changes())
		assert.Empty(t, r.findings(source.Fault))

		require.NoError(t, r.source.Uninstall(t.Context()))
		assert.Empty(t, r.Text("SHOW TRIGGERS"))
	})
}

func TestCascadesNeedGrantsOnTheParents(t *testing.T) {
	t.Parallel()
	r := newRig(t, servers["MariaDB"](t))
	r.Exec(schools)
	r.connect(r.user("hub", append(onOwnTables("CREATE, DROP, SELECT, INSERT, UPDATE, DELETE"),
		"SELECT, TRIGGER ON kid", "SELECT, TRIGGER ON form", "SELECT ON school")...))
	r.install(whole("kid"))
	assert.Regexp(t, "cannot capture the cascades .*`school`; grant", r.findings(source.Risk))

	r.Exec(fmt.Sprintf("GRANT TRIGGER ON school TO hub_%s@'127.0.0.1'", r.Name))
	r.install(whole("kid"))
	assert.NotContains(t, r.findings(source.Risk), "cascades")
	r.Exec("DELETE FROM form WHERE id = 1; DELETE FROM school WHERE id = 2")
	assert.Equal(t, []string{"2 10", "2 20"}, r.changes())
}

func TestCascadePassesThroughKeysOfAnyTypeInAnotherDatabase(t *testing.T) {
	t.Parallel()
	home, away := newRig(t, servers["MariaDB"](t)), newRig(t, servers["MariaDB"](t))
	const middle = "`mid``dle, (x)`"
	for typ, value := range map[string]string{
		"BIGINT UNSIGNED":                  "18446744073709551615",
		"DECIMAL(30, 9)":                   "123456789012345678901.000000001",
		"VARCHAR(700) COLLATE utf8mb4_bin": "REPEAT('陶', 700)",
		"ENUM('x', 'y')":                   "'y'",
		"BIT(9)":                           "257",
		"TIMESTAMP(6)":                     "'2030-01-01 00:00:00.000007'",
		"UUID":                             "'123e4567-e89b-12d3-a456-426655440000'",
	} {
		away.Exec(fmt.Sprintf(`CREATE TABLE top (id INT PRIMARY KEY);
			CREATE TABLE %[1]s (id %[2]s PRIMARY KEY, top INT, FOREIGN KEY (top) REFERENCES top (id) ON DELETE CASCADE);
			INSERT INTO top VALUES (1); INSERT INTO %[1]s VALUES (%[3]s, 1)`, middle, typ, value))
		home.Exec(fmt.Sprintf(`CREATE TABLE leaf (id INT PRIMARY KEY, up %[1]s NULL,
			FOREIGN KEY (up) REFERENCES %[2]s.%[3]s (id) ON DELETE SET NULL);
			INSERT INTO leaf VALUES (5, %[4]s)`, typ, away.Name, middle, value))
		home.install(whole("leaf"))
		away.Exec("DELETE FROM top")
		assert.Equal(t, []string{"3 5"}, home.changes(), typ)
		home.Exec("DROP TABLE leaf")
		away.Exec("DROP TABLE " + middle + ", top")
	}
}
