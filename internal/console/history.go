package console

import (
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const (
	briefBytes = 160
	shownBytes = 8 << 10 // of one record's data in a list
)

// The results that an entry can have.
const (
	published = phrase("published")
	waiting   = phrase("waiting for the broker")
	refused   = phrase("parked")
)

// contents is a record's data, cut to what a list can show.
type contents struct{ Brief, Whole string }

// contents returns nil if there is no data, or the user may not see it.
func (v *visit) contents(data []byte) *contents {
	if !v.user.Contents || len(data) == 0 {
		return nil
	}
	whole := jsontext.Value(slices.Clone(data))
	if len(whole) <= shownBytes {
		_ = whole.Indent(jsontext.WithIndent("  ")) // what is not JSON stays as it is
	}
	return &contents{cut(string(data), briefBytes), cut(string(whole), shownBytes)}
}

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// parseKey takes a key as the console and the commands print it, or the bare value of a key of one column.
func parseKey(text string) wire.Key {
	if key, err := wire.ParseKey(text); err == nil && len(key) > 0 || text == "" {
		return key
	}
	return wire.Key{text}
}

// keyText reverses parseKey.
func keyText(key wire.Key) string {
	if len(key) == 1 && key[0] == strings.TrimSpace(key[0]) && slices.Equal(parseKey(key[0]), key) {
		return key[0]
	}
	return key.String()
}

type historyRow struct {
	found
	Result   phrase
	Contents *contents
}

type historyPage struct {
	Form                map[string]string
	Entities            []string
	Operations, Results []phrase
	Problem             string
	Rows                []historyRow
	Further             string // the address at which the search goes on
	Reached             int64
}

// entryName tells an entry from every other in the log, but for its scope.
type entryName struct {
	entity, key string
	version     int64
}

func (v *visit) history() error {
	p := historyPage{Form: map[string]string{}, Entities: v.entityNames(), Operations: operations, Results: []phrase{published, waiting, refused}}
	for _, name := range []string{"entity", "key", "scope", "since", "until", "op", "result", "batch"} {
		p.Form[name] = v.field(name)
	}
	parked := map[entryName]bool{}
	for _, record := range v.parked(v.monitor.reading(v.ctx)) {
		parked[entryName{record.Entity, record.Key.String(), record.Version}] = true
	}
	resultOf := func(f found) phrase {
		switch {
		case parked[entryName{f.Entity, f.Key.String(), f.Version}]:
			return refused
		case !f.Published:
			return waiting
		}
		return published
	}
	s, err := v.search(parked, resultOf)
	if r, bad := explain(err); bad {
		p.Problem = v.lang.say(r.phrase)
		return render(v, r.status, "history", p)
	}
	if err == nil {
		err = v.now.Store.View(v.ctx, func(view *store.View) error { return s.run(v.ctx, view) })
	}
	if err != nil {
		return err
	}
	for _, f := range s.found {
		p.Rows = append(p.Rows, historyRow{f, resultOf(f), v.contents(f.Data)})
	}
	if !s.finished {
		p.Reached, p.Further = s.from.Batch, v.here("from", strconv.FormatInt(s.from.Batch, 10)+" "+strconv.Itoa(s.from.Part)+" "+string(s.from.Scope))
	}
	return render(v, http.StatusOK, "history", p)
}

// search prepares the search that the request asks for.
func (v *visit) search(parked map[entryName]bool, resultOf func(found) phrase) (_ *search, err error) {
	key, op, result := parseKey(v.field("key")), wire.Op(v.field("op")), phrase(v.field("result"))
	s := &search{sieve: store.Sieve{Entity: v.field("entity"), Holds: string(op)}, indexed: math.MaxInt64, from: v.spot()}
	s.chooses = func(f found) bool {
		return (key == nil || slices.Equal(f.Key, key)) && (op == "" || f.Op == op) && (result == "" || resultOf(f) == result)
	}
	if s.sieve.Scope, err = v.scope(); err != nil {
		return nil, err
	}
	if s.since, err = v.instant("since"); err != nil {
		return nil, err
	}
	if s.until, err = v.instant("until"); err != nil {
		return nil, err
	}
	if s.first = v.number("batch", 0); s.first > 0 && s.first < s.from.Batch {
		s.from = store.Spot{Batch: s.first}
	}
	switch {
	case key != nil:
		s.sieve.Holds = key.String()
		return s, v.narrow(s, key)
	case result == refused:
		s.indexed = 0
		for name := range parked {
			s.likely = append(s.likely, name.version)
		}
	case result == waiting:
		oldest, err := v.now.Store.Log().Unpublished(v.ctx, math.MaxInt64, 1)
		if len(oldest) == 0 {
			s.indexed = 0
			return s, err
		}
		s.first = max(s.first, oldest[0].Number)
	}
	return s, nil
}

// narrow asks the record table where to look for a key. Events are not in it.
func (v *visit) narrow(s *search, key wire.Key) error {
	_, catalog, err := v.now.Hub.Current(v.ctx)
	if err != nil {
		return err
	}
	var all []store.Publication
	for _, def := range catalog.Entities {
		if e, err := catalog.Entity(def.Name); err == nil && (s.sieve.Entity == "" || s.sieve.Entity == def.Name) {
			places, err := v.now.Store.Records().Publications(v.ctx, e.ID, key)
			if err != nil {
				return err
			}
			all = append(all, places...)
		}
	}
	ofEvents := slices.ContainsFunc(catalog.Entities, func(e source.Entity) bool {
		return e.Schema.Events && (s.sieve.Entity == "" || s.sieve.Entity == e.Name)
	})
	if len(all) > 0 || !ofEvents {
		s.narrow(all)
	}
	return nil
}

// spot returns where an earlier page left the search, or the end of the log.
func (v *visit) spot() store.Spot {
	parts := append(strings.SplitN(v.r.Form.Get("from"), " ", 3), "", "")
	batch, err := strconv.ParseInt(parts[0], 10, 64)
	if err != nil {
		return store.Spot{Batch: math.MaxInt64}
	}
	part, _ := strconv.ParseInt(parts[1], 10, 32) // zero means the whole batch
	return store.Spot{Batch: batch, Part: int(part), Scope: wire.Scope(parts[2])}
}

func (v *visit) instant(field string) (time.Time, error) {
	if v.field(field) == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05"} {
		if t, err := time.ParseInLocation(layout, v.field(field), zoneOf(v.now)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, refusal{http.StatusBadRequest, phrase("That is not a time. Write it as 2026-03-05T08:00.")}
}

// entityNames names the hub's entities or, without a hub, those that the subscribers read.
func (v *visit) entityNames() (names []string) {
	for _, e := range v.now.Revision.Entities {
		names = append(names, e.Name)
	}
	if v.now.Hub == nil {
		for _, def := range v.now.Revision.Subscribers {
			for _, r := range def.Rules {
				names = append(names, r.Entity)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
