package targettest

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

func cycleOfTables(r *sqlFixture) {
	const headKey = "FOREIGN KEY (head) REFERENCES clerk (id)"
	inline, later := "", "; ALTER TABLE shop ADD "+headKey
	if strings.HasPrefix(string(r.URL), "sqlite:") {
		inline, later = ", "+headKey, ""
	}
	r.given(`CREATE TABLE town (id int PRIMARY KEY);
		CREATE TABLE shop (id int PRIMARY KEY, head int NOT NULL UNIQUE, town int NOT NULL DEFAULT 404,
			FOREIGN KEY (town) REFERENCES town (id)` + inline + `);
		CREATE TABLE till (id int PRIMARY KEY, shop int NOT NULL, FOREIGN KEY (shop) REFERENCES shop (id));
		CREATE TABLE clerk (id int PRIMARY KEY, till int NOT NULL CHECK (till <> 4), FOREIGN KEY (till) REFERENCES till (id));
		CREATE TABLE sale (id int PRIMARY KEY, clerk int NOT NULL, FOREIGN KEY (clerk) REFERENCES clerk (id))` + later)
	const counts = "SELECT (SELECT count(*) FROM shop), (SELECT count(*) FROM till), (SELECT count(*) FROM clerk), count(*) FROM sale"

	// The third cycle lacks its town, and the fourth has a bad value.
	refusals := r.try(
		r.upsert("sale id clerk", row("1", "1"), row("3", "3")),
		r.upsert("shop id head town", row("1", "1", "1"), row("2", "2", "1"), row("3", "3", "404"), row("4", "4", "1")),
		r.upsert("clerk id till", row("1", "1"), row("2", "2"), row("3", "3"), row("4", "4"), row("9", "2")),
		r.upsert("till id shop", row("1", "1"), row("2", "2"), row("3", "3"), row("4", "4")),
		r.upsert("town id", row("1")))
	assert.Equal(r, "0/1! 1/2! 1/3! 2/2! 2/3 3/2! 3/3!", summarize(refusals))
	r.requireRows("2|2|3|1", counts)

	// A column's default must have its parent too.
	refusals = r.try(r.upsert("shop id head", row("5", "5")),
		r.upsert("clerk id till", row("5", "5")), r.upsert("till id shop", row("5", "5")))
	assert.Equal(r, "0/0! 1/0! 2/0!", summarize(refusals))

	// The sale keeps the first cycle.
	gone := []target.Write{
		r.to(target.Delete, "shop id", row("1"), row("2")),
		r.to(target.Delete, "till id", row("1"), row("2")),
		r.to(target.Delete, "clerk id", row("1"), row("2"), row("9")),
	}
	assert.Equal(r, "0/0! 1/0! 2/0!", summarize(r.try(gone...)))
	r.requireRows("1|1|1", "SELECT * FROM shop")
	r.requireRows("1|1|1|1", counts)
	r.write(append(gone, r.to(target.Delete, "sale id", row("1")))...)
	r.requireRows("0|0|0|0", counts)
}

func cycleOfRows(r *sqlFixture) {
	r.given("CREATE TABLE ring (id int PRIMARY KEY, up int NOT NULL, FOREIGN KEY (up) REFERENCES ring (id))")
	w, gone := r.upsert("ring id up", row("-1", "404404"), row("-2", "-2")), r.to(target.Delete, "ring id", row("-2"))
	for i := range 1200 {
		w.Rows = append(w.Rows, row(strconv.Itoa(i), strconv.Itoa((i+1)%1200)))
		gone.Rows = append(gone.Rows, row(strconv.Itoa(i)))
	}
	assert.Equal(r, "0/0!", summarize(r.try(w)))
	r.requireRows("1201", "SELECT count(*) FROM ring")
	r.write(gone)
	r.requireRows("0", "SELECT count(*) FROM ring")
}

// randomReferences writes and deletes random graphs. Exactly the rows that cannot be consistent are refused.
func randomReferences(r *sqlFixture) {
	r.given(`CREATE TABLE node (id int PRIMARY KEY, a int NOT NULL, b int,
		FOREIGN KEY (a) REFERENCES node (id), FOREIGN KEY (b) REFERENCES node (id))`)
	const size = 24
	random := rand.New(rand.NewPCG(3, 4))
	refusedRows := func(w target.Write) []bool {
		refused := make([]bool, size)
		for _, f := range r.try(w) {
			refused[f.Row] = true
		}
		return refused
	}
	for graph := range 8 {
		id := func(n int) string { return strconv.Itoa(100*graph + n) }
		w, gone := r.upsert("node id a b"), r.to(target.Delete, "node id")
		parents := make([][]int, size)
		for n := range size {
			parents[n] = []int{random.IntN(size + 1)} // the last is missing
			b := null
			if random.IntN(4) == 0 {
				parents[n] = append(parents[n], random.IntN(size))
				b = id(parents[n][1])
			}
			w.Rows = append(w.Rows, row(id(n), id(parents[n][0]), b))
		}
		absent := append(make([]bool, size), true)
		for range size {
			for n := range size {
				absent[n] = slices.ContainsFunc(parents[n], func(p int) bool { return absent[p] })
			}
		}
		require.Equal(r, absent[:size], refusedRows(w), "graph %d", graph)

		// Row 0 stays, and so must all that it refers to.
		inUse := make([]bool, size+1)
		gone.Rows = append(gone.Rows, row("-1"))
		for range size {
			for n := range size {
				for _, p := range parents[n] {
					inUse[p] = inUse[p] || inUse[n] || n == 0 && !absent[0]
				}
			}
		}
		inUse[0] = false
		for n := 1; n < size; n++ {
			gone.Rows = append(gone.Rows, row(id(n)))
		}
		require.Equal(r, inUse[:size], refusedRows(gone), "graph %d", graph)
	}
}

// refusalsInSets has each kind of refusal that queries find, many times over and mixed with good rows.
func refusalsInSets(r *sqlFixture) {
	r.given(`CREATE TABLE room (id int PRIMARY KEY);
		CREATE TABLE bed (id int PRIMARY KEY, room int, code int UNIQUE, size int NOT NULL CHECK (size > 0),
			FOREIGN KEY (room) REFERENCES room (id));
		INSERT INTO bed VALUES (-1, NULL, -1, 1)`)
	const each = 30
	beds, rooms := r.upsert("bed id room code size"), r.upsert("room id")
	var want []string
	for i := range each {
		n := strconv.Itoa(i)
		rooms.Rows = append(rooms.Rows, row(n))
		for kind, values := range [][]string{
			{n, n, "1"}, {null, null, "1"}, // good
			{"404" + n, null, "1"}, {n, "-1", "1"}, {n, "0", "1"}, // conflicts
			{n, null, null}, {n, null, "0"}, // bad values
		} {
			id := strconv.Itoa(len(beds.Rows))
			beds.Rows = append(beds.Rows, row(append([]string{id}, values...)...))
			if kind >= 5 {
				want = append(want, "0/"+id)
			} else if kind >= 2 {
				want = append(want, "0/"+id+"!")
			}
		}
	}
	refusals := r.try(beds, rooms)
	require.Equal(r, strings.Join(want, " "), summarize(refusals))
	assert.Equal(r, []target.Reference{{Table: rooms.Table.Name, Columns: []string{"id"}, Key: wire.Key{"4040"}}}, refusals[0].References)
	r.requireRows(strconv.Itoa(2*each+1), "SELECT count(*) FROM bed")

	rooms.Action = target.Delete
	assert.Len(r, r.try(rooms, r.to(target.Delete, "bed id", row("7"))), each-1)
	r.requireRows("0", "SELECT count(*) FROM room WHERE id = 1")
}
