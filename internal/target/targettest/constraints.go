package targettest

import (
	"math/rand/v2"
	"strconv"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

func swappedUniques(r *sqlFixture) {
	r.given(`CREATE TABLE locker (id int PRIMARY KEY, code varchar(5) NOT NULL UNIQUE, own varchar(9));
		CREATE TABLE coat (id int PRIMARY KEY, locker int, FOREIGN KEY (locker) REFERENCES locker (id) ON DELETE CASCADE);
		INSERT INTO locker VALUES (1, 'east', 'a'), (2, 'west', 'b'), (3, 'north', 'c'), (4, 'south', 'd'), (5, 'up', 'e');
		INSERT INTO coat VALUES (1, 1), (2, 2)`)
	const lockers = "SELECT * FROM locker ORDER BY id"
	r.write(r.upsert("locker id code", row("1", "west"), row("2", "east")))
	r.requireRows("1|west|a 2|east|b 3|north|c 4|south|d 5|up|e", lockers)

	// Row 3 wants the value of a row outside the call, and row 4 that of row 3. The others still swap.
	refusals := r.try(r.upsert("locker id code", row("1", "east"), row("2", "west"), row("3", "up"), row("4", "north")))
	assert.Equal(r, "0/2! 0/3!", summarize(refusals))
	r.requireRows("1|east|a 2|west|b 3|north|c 4|south|d 5|up|e", lockers)
	r.requireRows("2", "SELECT count(*) FROM coat")

	r.db.Exec(`CREATE TABLE desk (id int PRIMARY KEY, locker int NOT NULL, pos int NOT NULL, mail varchar(20) UNIQUE,
			UNIQUE (locker, pos), CHECK (pos > 0), CHECK (mail LIKE '%@%'), FOREIGN KEY (locker) REFERENCES locker (id));
		INSERT INTO desk VALUES (1, 1, 1, 'a@x'), (2, 1, 2, 'b@x'), (3, 1, 3, 'c@x')`)
	r.write(r.upsert("desk id locker pos mail", row("1", "1", "2", "c@x"), row("2", "1", "3", "a@x"), row("3", "1", "1", "b@x")))
	r.requireRows("1|1|2|c@x 2|1|3|a@x 3|1|1|b@x", "SELECT * FROM desk ORDER BY id")
}

// shiftedUniques has each row want the value of the next, in no helpful order.
func shiftedUniques(r *sqlFixture) {
	r.given("CREATE TABLE queue (id int PRIMARY KEY, pos int NOT NULL UNIQUE)")
	for shift := range 2 {
		w := r.upsert("queue id pos")
		for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(300) {
			w.Rows = append(w.Rows, row(strconv.Itoa(i), strconv.Itoa(i+shift)))
		}
		r.write(w)
	}
	r.requireRows("300", "SELECT count(*) FROM queue WHERE pos = id + 1")
}

func takenUnique(r *sqlFixture) {
	r.given(`CREATE TABLE locker (id int PRIMARY KEY, code varchar(9) UNIQUE, who varchar(9));
		INSERT INTO locker VALUES (1, 'east', 'owner')`)
	w := r.upsert("locker id code who", row("2", "east", "intruder"), row("3", "west", "other"))
	refusals := r.try(w)
	assert.Equal(r, "0/0!", summarize(refusals))
	r.requireRows("1|east|owner 3|west|other", "SELECT * FROM locker ORDER BY id")

	r.write(w, r.to(target.Delete, "locker id", row("1")))
	r.requireRows("2|east|intruder 3|west|other", "SELECT * FROM locker ORDER BY id")
}

func foreignKeys(r *sqlFixture) {
	r.given(`CREATE TABLE room (id int PRIMARY KEY);
		CREATE TABLE bed (id int PRIMARY KEY, room int NOT NULL, FOREIGN KEY (room) REFERENCES room (id))`)
	refusals := r.try(r.upsert("bed id room", row("1", "1"), row("2", "2"), row("3", "404")), r.upsert("room id", row("1"), row("2")))
	assert.Equal(r, "0/2!", summarize(refusals))
	r.requireRows("1|1 2|2", "SELECT * FROM bed ORDER BY id")

	refusals = r.try(r.to(target.Delete, "room id", row("1"), row("2")), r.to(target.Delete, "bed id", row("1")))
	assert.Equal(r, "0/1!", summarize(refusals))
	r.requireRows("2", "SELECT * FROM room")
}

func selfReference(r *sqlFixture) {
	r.given("CREATE TABLE org (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES org (id))")
	r.write(r.upsert("org id up", row("1", "9"), row("9", null)))
	r.write(r.to(target.Delete, "org id", row("9")), r.upsert("org id up", row("1", "5"), row("5", null)))
	r.requireRows("1|5 5|NULL", "SELECT * FROM org ORDER BY id")

	// A long chain in no order, and among it an orphan.
	chain, gone := r.upsert("org id up", row("2", "404")), r.to(target.Delete, "org id")
	for n, i := range rand.New(rand.NewPCG(1, 2)).Perm(300) {
		chain.Rows = append(chain.Rows, row(strconv.Itoa(1000+i), strconv.Itoa(1001+i)))
		gone.Rows = append(gone.Rows, row(strconv.Itoa(1300-n)))
	}
	chain.Rows = append(chain.Rows, row("1300", null))
	gone.Rows = append(gone.Rows, row("1000"))
	assert.Equal(r, "0/0!", summarize(r.try(chain)))
	r.requireRows("303", "SELECT count(*) FROM org")
	r.write(gone)
	r.requireRows("1|5 5|NULL", "SELECT * FROM org ORDER BY id")
}

func noCascade(r *sqlFixture) {
	r.given(`CREATE TABLE room (id int PRIMARY KEY, name varchar(9), own varchar(9));
		CREATE TABLE bed (id int PRIMARY KEY, room int, own varchar(9), FOREIGN KEY (room) REFERENCES room (id) ON DELETE CASCADE);
		INSERT INTO room VALUES (1, 'north', 'kept'); INSERT INTO bed VALUES (4, 1, 'kept')`)
	r.write(r.upsert("room id name", row("1", "south")))
	r.requireRows("1|south|kept", "SELECT * FROM room")
	r.requireRows("4|1|kept", "SELECT * FROM bed")

	// The bed moves out before its room goes.
	r.write(r.to(target.Delete, "room id", row("1")), r.upsert("bed id room", row("4", "2")), r.upsert("room id name", row("2", "new")))
	r.requireRows("4|2|kept", "SELECT * FROM bed")
}

func deferredForeignKeys(r *sqlFixture) {
	r.given(`CREATE TABLE teacher (id int PRIMARY KEY);
		CREATE TABLE form (id int PRIMARY KEY, head int NOT NULL REFERENCES teacher (id) DEFERRABLE INITIALLY DEFERRED);
		ALTER TABLE teacher ADD form int REFERENCES form (id) DEFERRABLE INITIALLY DEFERRED`)
	r.write(r.upsert("teacher id form", row("1", "7")), r.upsert("form id head", row("7", "1")))

	// Two rows that need each other still arrive beside one that can never.
	refusals := r.try(r.upsert("teacher id form", row("2", "8"), row("3", "404"), row("4", "7")), r.upsert("form id head", row("8", "2")))
	assert.Equal(r, "0/1!", summarize(refusals))
	r.requireRows("1|7 2|8 4|7", "SELECT * FROM teacher ORDER BY id")
	assert.Equal(r, "0/0!", summarize(r.try(r.to(target.Delete, "form id", row("7")))))
}

// foldedKeys has keys that are equal only at the target. None takes the row of another.
func foldedKeys(r *sqlFixture) {
	r.given("CREATE TABLE login (name " + r.sql.Folded + " NOT NULL PRIMARY KEY, n int); INSERT INTO login VALUES ('wu', 1)")
	w := r.upsert("login name n", row("WU", "2"))
	assert.Equal(r, []string{"name"}, w.Table.Folded)
	assert.Equal(r, "0/0!", summarize(r.try(w, r.to(target.Delete, "login name", row("Wu")))))
	r.requireRows("wu|1", "SELECT * FROM login")
	assert.Nil(r, r.compare(w)[0].Key)

	r.write(w, r.to(target.Delete, "login name", row("wu")))
	r.requireRows("WU|2", "SELECT * FROM login")
}

// twoSubscribers insert the same rows at the same time, each with a column of its own.
func twoSubscribers(r *sqlFixture) {
	r.given("CREATE TABLE pupil (id int PRIMARY KEY, code int UNIQUE, a int, b int)")
	var group errgroup.Group
	for _, name := range []string{"a", "b"} {
		to, w := r.connect(), r.upsert("pupil id "+name)
		group.Go(func() error {
			for step := range 30 {
				w.Rows = [][]wire.Value{row(strconv.Itoa(step), "1")}
				if err := apply(r.Context(), to, name, int64(step), nil, w); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(r, group.Wait())
	r.requireRows("30|30|30", "SELECT count(*), sum(a), sum(b) FROM pupil")
}
