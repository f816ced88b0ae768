package targettest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/target"
)

// Refused is the Holds of a Value that its column must refuse.
const Refused = "(refused)"

// Value is a wire text on its way into a column of one engine's own type.
type Value struct {
	Type  string
	Kind  wire.Kind
	Text  string
	Holds string // what Read gives afterwards
	Read  string // an expression over the column v, which is itself the default
}

// RunValues writes each value by an insert, by an update of the whole row and by one of a part.
func RunValues(t *testing.T, e SQLEngine, setup string, values []Value) {
	r := e.fixture(t)
	r.install()
	if setup != "" {
		r.db.Exec(setup)
	}
	for i, v := range values {
		name := fmt.Sprint("t", i)
		read := v.Read
		if read == "" {
			read = "v"
		}
		about := fmt.Sprintf("%.40q into %s", v.Text, v.Type)
		r.db.Exec(fmt.Sprintf("CREATE TABLE %s (id int PRIMARY KEY, v %s NULL); INSERT INTO %[1]s (id) VALUES (2), (3), (4)", name, v.Type))
		spec := name + " id v:" + string(v.Kind)
		whole := r.upsert(spec, row("1", v.Text), row("2", v.Text))
		part := r.to(target.Update, spec, row("3", v.Text), row("4", null))
		assert.Equal(t, []string{"v"}, r.compare(part)[0].Differs, about)
		refusals := r.try(whole, part)
		if v.Holds == Refused {
			if assert.Equal(t, "0/0 0/1 1/0", summarize(refusals), about) {
				assert.Equal(t, "v", refusals[0].Column, "%s: %s", about, refusals[0].Reason)
			}
			assert.Equal(t, "3|0", r.db.Text("SELECT count(*), count(v) FROM "+name), about)
			continue
		}
		assert.Empty(t, refusals, about)
		assert.Equal(t, fmt.Sprintf("%s\n%[1]s\n%[1]s", v.Holds), r.db.Text("SELECT "+read+" FROM "+name+" WHERE v IS NOT NULL"), about)
		assert.Equal(t, []target.Comparison{{Key: wire.Key{"1"}}, {Key: wire.Key{"2"}}}, r.compare(whole), about)
	}
}

// Keys are keys of one engine's own type, which are close to each other.
type Keys struct {
	Type  string
	Kind  wire.Kind
	Texts []string
}

// RunKeys checks that each key finds only its own row, and comes back as it was given.
func RunKeys(t *testing.T, e SQLEngine, keys []Keys) {
	r := e.fixture(t)
	r.install()
	for _, k := range keys {
		name, typ, texts := uniqueName("t"), k.Type, k.Texts
		r.db.Exec(fmt.Sprintf("CREATE TABLE %s (id %s NOT NULL PRIMARY KEY, n int)", name, typ))
		spec := name + " id:" + string(k.Kind)
		for _, action := range []target.Action{target.Upsert, target.Upsert, target.Update} {
			w := r.to(action, spec+" n")
			var want []wire.Key
			for i, text := range texts {
				w.Rows = append(w.Rows, row(text, fmt.Sprint(100*int(r.step)+i)))
				want = append(want, wire.Key{text})
			}
			require.Empty(t, r.try(w), typ)
			for i, found := range r.compare(w) {
				assert.Equal(t, target.Comparison{Key: want[i]}, found, typ)
			}
			assert.ElementsMatch(t, want, r.keys(w.Table, 1), typ)
		}
		r.write(r.to(target.Delete, spec, row(texts[0])))
		assert.Equal(t, fmt.Sprint(len(texts)-1), r.db.Text("SELECT count(*) FROM "+name), typ)
	}
}

// Copy upserts rows that have a text for each of a table's columns, as a new subscriber, and commits
// unless there is an error.
func Copy(t *testing.T, e SQLEngine, url config.URL, table string, rows ...[]string) ([]target.Refusal, error) {
	r := newFixture(t, Engine{New: e.New}, Place{URL: url})
	r.install()
	described := r.describe(target.Table{Name: table})
	w := target.Write{Table: described, Columns: described.Columns, KeyLen: len(described.Key)}
	for _, texts := range rows {
		w.Rows = append(w.Rows, row(texts...))
	}
	tx := r.begin()
	defer tx.Rollback(t.Context())
	refusals, err := tx.Write(t.Context(), []target.Write{w})
	if err != nil {
		return nil, err
	}
	r.commit(tx)
	return refusals, nil
}
