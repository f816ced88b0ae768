package store_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/testing/testenv"
)

const pupilEntity = 1 // the id of a store's first entity

var (
	longName   = strings.Repeat("n", 60)
	pupilShape = wire.Schema{Entity: "pupil", Columns: []wire.Column{{Name: "id"}, {Name: longName}}}.Identified()
	everything = store.Budget{Entries: 10_000, Bytes: 1 << 20}
)

func pupilKey(id int) string { return wire.Key{strconv.Itoa(id)}.String() }

func pupil(id int, name string) store.Record {
	return store.Record{
		Entity: pupilEntity, Key: pupilKey(id), Scope: "a", Version: 1, Op: wire.Insert, Schema: pupilShape.ID, Digest: []byte("digest"),
		Data: fmt.Appendf(nil, `{"id":%d,%q:%q}`, id, longName, name),
	}
}

func openWithPupils(t *testing.T) (store.Site, *testenv.DB) {
	s, db := open(t)
	return siteWithPupils(t, s), db
}

func siteWithPupils(t *testing.T, s *store.Store) store.Site {
	require.NoError(t, s.Migrate(t.Context()))
	site := store.Site{Store: s, Name: "edu"}
	saving := revision("edu", 1, "pupil")
	saving.Entities[0].Schema = pupilShape
	require.NoError(t, site.Revisions().Save(t.Context(), saving))
	return site
}

// appendBatch logs a batch whose id is its number, and which build fills in.
func appendBatch(t *testing.T, site store.Site, build func(*store.BatchTx, *store.BatchResult) error) {
	head, err := site.Log().Head(t.Context())
	require.NoError(t, err)
	result := &store.BatchResult{ID: fmt.Sprint(head.Batch + 1), Epoch: head.Epoch, Position: source.Position("here")}
	require.NoError(t, site.Log().Append(t.Context(), head, func(tx *store.BatchTx) (*store.BatchResult, error) {
		return result, build(tx, result)
	}))
}

func appendRecords(t *testing.T, site store.Site, records ...store.Record) {
	appendBatch(t, site, func(_ *store.BatchTx, result *store.BatchResult) error {
		result.Records = records
		return nil
	})
}

// loadPages returns the data in each page of a load of the pupils.
func loadPages(t *testing.T, site store.Site, budget store.Budget) (pages [][]string) {
	require.NoError(t, site.View(t.Context(), func(v *store.View) error {
		for after := new(store.Record); after != nil; {
			records, last, err := v.Records(t.Context(), pupilEntity, "", false, after, -1, budget)
			require.NoError(t, err)
			var page []string
			for _, r := range records {
				page = append(page, string(r.Data))
			}
			pages = append(pages, page)
			after = last
		}
		return nil
	}))
	return pages
}

func TestALoadCountsTheBytesThatItSends(t *testing.T) {
	site, db := openWithPupils(t)
	a, b, c := pupil(1, "ada"), pupil(2, "bo"), pupil(3, "cy")
	appendRecords(t, site, a, b, c)
	require.Equal(t, "t", db.Text(`SELECT max(length(data)) < 10 FROM tidings_store.record`))
	require.Equal(t, [][]string{{string(a.Data), string(b.Data)}, {string(c.Data)}},
		loadPages(t, site, store.Budget{Entries: 10, Bytes: len(a.Data) + 1}))
}

func TestAnEventKeepsItsPlaceAndItsExpiry(t *testing.T) {
	site, _ := openWithPupils(t)
	event := pupil(1, "ada")
	event.Op = wire.Event
	event.Digest = nil
	event.Sequence = 7
	event.Expires = time.Date(2500, 1, 2, 3, 4, 5, 6000, time.UTC)
	appendRecords(t, site, event)
	require.NoError(t, site.View(t.Context(), func(v *store.View) error {
		events, _, err := v.Events(t.Context(), []int32{pupilEntity}, nil, "", 0, 7, everything)
		require.Len(t, events, 1)
		events[0].Expires = events[0].Expires.UTC()
		require.Equal(t, event, *events[0])
		return err
	}))
}

func TestProbesHideNoStoredRow(t *testing.T) {
	site, _ := openWithPupils(t)
	dice := rand.New(rand.NewPCG(1, 1))
	rows := map[string]int{}
	var records []store.Record
	for id := range 4000 {
		if dice.IntN(1+id/400*2) > 0 { // from every key to one in twenty, so that some probes are full and some are not
			continue
		}
		for _, scope := range []wire.Scope{"a", "b", "c"}[:1+dice.IntN(3)] {
			r := pupil(id, "")
			r.Scope = scope
			records = append(records, r)
			rows[r.Key]++
		}
	}
	appendRecords(t, site, records...)
	for _, n := range []int{10, 256, 257, 5000} {
		var keys []string
		for _, id := range dice.Perm(5000)[:n] {
			keys = append(keys, pupilKey(id))
		}
		states, _, err := site.Records().States(t.Context(), pupilEntity, keys)
		require.NoError(t, err)
		for i, key := range keys {
			require.Len(t, states[i], rows[key], key)
		}
	}
}

func TestRangesGiveEachKeyItsOwnRows(t *testing.T) {
	site, _ := openWithPupils(t)
	const first, count = 10_000, 3000
	var records []store.Record
	for id := first; id < first+count; id++ {
		r := pupil(id, "")
		r.Digest = []byte(r.Key)
		records = append(records, r)
	}
	appendRecords(t, site, records...)
	// The first run has two keys in three. The second begins densely, and then spans more rows than a range may have.
	var keys []string
	for id := first; len(keys) < 256+64; id++ {
		if id%3 > 0 {
			keys = append(keys, pupilKey(id))
		}
	}
	for id := first + count - 191; id <= first+count; id++ {
		keys = append(keys, pupilKey(id))
	}
	states, _, err := site.Records().States(t.Context(), pupilEntity, keys)
	require.NoError(t, err)
	last := len(keys) - 1
	require.Empty(t, states[last])
	for i, key := range keys[:last] {
		require.Len(t, states[i], 1, key)
		require.Equal(t, key, string(states[i][0].Digest))
	}
}

// In WIN1252 "Š" comes before "É", and in UTF-8 after it.
func TestAStoreInAnotherEncodingFindsItsRows(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	name := db.Name + "_win"
	db.Exec("CREATE DATABASE " + name + " ENCODING 'WIN1252' LOCALE 'C' TEMPLATE template0")
	t.Cleanup(func() { db.Exec("DROP DATABASE " + name + " WITH (FORCE)") })
	s, err := store.New(config.URL(strings.Replace(string(db.URL), db.Name, name, 1)))
	require.NoError(t, err)
	t.Cleanup(s.Close)
	site := siteWithPupils(t, s)

	var records []store.Record
	var keys []string
	for id := range 300 {
		r := pupil(id, "")
		r.Key = wire.Key{[]string{"Émile", "Šimon"}[id%2] + strconv.Itoa(id)}.String()
		records = append(records, r)
		keys = append(keys, r.Key)
	}
	appendRecords(t, site, records...)
	states, _, err := site.Records().States(t.Context(), pupilEntity, keys)
	require.NoError(t, err)
	for i, key := range keys {
		require.Len(t, states[i], 1, key)
	}
}

func TestSearchesReadCompressedMessages(t *testing.T) {
	site, db := openWithPupils(t)
	body := func(part int) []byte {
		return fmt.Appendf(nil, `{"id":"<%d>","pad":%q}`, part, strings.Repeat("-", 2000))
	}
	for batch := range 2 {
		appendBatch(t, site, func(_ *store.BatchTx, result *store.BatchResult) error {
			for part := 1; part <= 130; part++ {
				m := store.Message{Part: part, Entity: "pupil", Scope: "a", Body: body(1000*batch + part)}
				result.Messages = append(result.Messages, m)
			}
			return nil
		})
	}
	require.Equal(t, "t", db.Text(`SELECT max(length(body)) < 100 FROM tidings_store.message`))
	messages, _, err := site.Log().Outbound(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, body(1), messages[0].Body)
	require.NoError(t, site.View(t.Context(), func(v *store.View) error {
		for id, batch := range map[string]int64{"<1>": 1, "<101>": 1, "<1001>": 2, "<1130>": 2} {
			sent, err := v.LoggedEvent(t.Context(), "pupil", "a", id, 0)
			require.NoError(t, err)
			require.Equal(t, store.SentEvent{ID: id, Scope: "a", Batch: batch}, sent)
		}
		_, err := v.LoggedEvent(t.Context(), "pupil", "a", "<130>", 1)
		require.ErrorIs(t, err, wire.ErrNotFound)

		found, err := v.SearchMessages(t.Context(), []int64{1}, store.LogPosition{Batch: 1}, store.MessageFilter{Contains: "<129>"}, 2)
		require.Len(t, found, 2)
		require.Nil(t, found[0].Body)
		require.Equal(t, body(129), found[1].Body)
		return err
	}))
}

func TestTheRecordsAndTheLogOfFormat5StayReadable(t *testing.T) {
	s, db := open(t)
	scripts, err := s.Plan(t.Context())
	require.NoError(t, err)
	ada, bo, cy := pupil(1, "ada"), pupil(2, "bo"), pupil(2, "cy")
	message := `{"pad":"` + strings.Repeat("-", 9000) + `"}`
	db.Exec(scripts[0] + fmt.Sprintf(`;
		INSERT INTO tidings_store.site (name, uid, revision, subscribers) VALUES ('edu', 'u', 1, '{}');
		INSERT INTO tidings_store.hub (site, epoch, head) VALUES ('edu', 'old', 1);
		INSERT INTO tidings_store.entity (hub, name) VALUES (1, 'pupil');
		INSERT INTO tidings_store.shape VALUES (1, '%[1]s', 'pupil', '{"columns": [{"name": "id"}, {"name": "%[2]s"}]}');
		INSERT INTO tidings_store.batch (hub, number, id, position) VALUES (1, 1, '1', 'here');
		INSERT INTO tidings_store.tip VALUES (1, 'a/', 1, '1');
		INSERT INTO tidings_store.message VALUES (1, 1, 1, 2, 9000, 'pupil', 'a/', '%[3]s');
		INSERT INTO tidings_store.record VALUES (1, 1, 0, '["1"]', 'a/', 'insert', '%[1]s', 'd', '', NULL, '%[4]s'),
			(1, 1, 0, '["2"]', 'a/', 'insert', '%[1]s', 'd', '', NULL, '%[5]s')`, pupilShape.ID, longName, message, ada.Data, bo.Data))
	require.NoError(t, s.Migrate(t.Context()))
	site := store.Site{Store: s, Name: "edu"}

	appendBatch(t, site, func(tx *store.BatchTx, result *store.BatchResult) error {
		states, err := tx.RecordStates(t.Context(), pupilEntity, []string{cy.Key})
		require.NoError(t, err)
		cy.Replaces = states[0][0].Address
		result.Records = []store.Record{cy}
		heads, err := tx.ScopeHeads(t.Context(), []wire.Scope{"a"})
		require.NoError(t, err)
		require.Equal(t, "1", heads["a"])
		return tx.SetScopeHeads(t.Context(), result.ID, []wire.Scope{"a"}, nil)
	})
	require.Equal(t, "a/|2", db.Text(`SELECT scope, batch FROM tidings_store.tip`))
	require.Equal(t, [][]string{{string(ada.Data), string(cy.Data)}}, loadPages(t, site, everything))
	messages, _, err := site.Log().Outbound(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, message, string(messages[0].Body))
}
