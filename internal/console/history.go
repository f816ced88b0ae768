package console

import (
	"fmt"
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
	resultPublished = phrase("published")
	resultWaiting   = phrase("waiting for the broker")
	resultParked    = phrase("parked")
)

// contents is a record's data, cut to what a list can show.
type contents struct{ Brief, Whole string }

// contents returns nil if there is no data, or the user may not see it.
func (req *request) contents(data []byte) *contents {
	if !req.user.Contents || len(data) == 0 {
		return nil
	}
	whole := jsontext.Value(slices.Clone(data))
	if len(whole) <= shownBytes {
		_ = whole.Indent(jsontext.WithIndent("  ")) // what is not JSON stays as it is
	}
	return &contents{Brief: truncate(string(data), briefBytes), Whole: truncate(string(whole), shownBytes)}
}

func truncate(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// parseKey takes a key as the console and the commands print it, or the bare value of a key of one column.
func parseKey(text string) wire.Key {
	key, err := wire.ParseKey(text)
	if text != "" && (err != nil || len(key) == 0) {
		return wire.Key{text}
	}
	return key
}

// keyText reverses parseKey.
func keyText(key wire.Key) string {
	if len(key) == 1 && key[0] == strings.TrimSpace(key[0]) && slices.Equal(parseKey(key[0]), key) {
		return key[0]
	}
	return key.String()
}

type historyRow struct {
	logEntry
	Result   phrase
	Contents *contents
}

type historyPage struct {
	Form                map[string]string
	Entities            []string
	Operations, Results []phrase
	Problem             string
	Rows                []historyRow
	Further             string    // the address at which the search continues
	Reached             int64     // the batch at which it stopped
	LogStart            time.Time // set if the search asks about a time of which the log tells nothing
}

// entryID identifies an entry of the log, apart from its scope.
type entryID struct {
	entity, key string
	version     int64
}

func (req *request) history() error {
	p := historyPage{
		Form:       map[string]string{},
		Entities:   req.entityNames(),
		Operations: operations,
		Results:    []phrase{resultPublished, resultWaiting, resultParked},
	}
	for _, name := range []string{"entity", "key", "scope", "since", "until", "op", "result", "batch"} {
		p.Form[name] = req.field(name)
	}
	parked := map[entryID]bool{}
	for _, record := range req.parked(req.monitor.snapshot(req.ctx)) {
		parked[entryID{entity: record.Entity, key: record.Key.String(), version: record.Version}] = true
	}
	resultOf := func(e logEntry) phrase {
		switch {
		case parked[entryID{entity: e.Entity, key: e.Key.String(), version: e.Version}]:
			return resultParked
		case !e.Published:
			return resultWaiting
		}
		return resultPublished
	}
	s, err := req.search(parked, resultOf)
	if shown, ok := asUserError(err); ok {
		p.Problem = req.lang.say(shown.message)
		return render(req, shown.status, "history", p)
	}
	if err != nil {
		return err
	}
	err = req.current.Store.View(req.ctx, func(view *store.View) error { return s.run(req.ctx, view) })
	if err != nil {
		return err
	}
	for _, e := range s.found {
		p.Rows = append(p.Rows, historyRow{logEntry: e, Result: resultOf(e), Contents: req.contents(e.Data)})
	}
	asksEarlier := s.pruned || !s.since.IsZero() || !s.until.IsZero()
	if s.finished && asksEarlier {
		p.LogStart = s.logStart
	}
	if !s.finished {
		p.Reached = s.from.Batch
		p.Further = req.urlWith("from", fmt.Sprintf("%d %d %s", s.from.Batch, s.from.Part, string(s.from.Scope)))
	}
	return render(req, http.StatusOK, "history", p)
}

// search prepares the search that the request asks for.
func (req *request) search(parked map[entryID]bool, resultOf func(logEntry) phrase) (_ *search, err error) {
	key := parseKey(req.field("key"))
	op := wire.Op(req.field("op"))
	result := phrase(req.field("result"))
	filter := store.MessageFilter{Entity: req.field("entity"), Contains: string(op)}
	s := &search{filter: filter, indexedFrom: math.MaxInt64, from: req.startPosition()}
	s.matches = func(e logEntry) bool {
		return (key == nil || slices.Equal(e.Key, key)) && (op == "" || e.Op == op) && (result == "" || resultOf(e) == result)
	}
	s.filter.Scope, err = req.scope()
	if err != nil {
		return nil, err
	}
	s.since, _, err = req.timeField("since")
	if err != nil {
		return nil, err
	}
	_, s.until, err = req.timeField("until")
	if err != nil {
		return nil, err
	}
	s.first = req.number("batch", 0)
	if s.first > 0 && s.first < s.from.Batch {
		s.from = store.LogPosition{Batch: s.first}
	}
	switch {
	case key != nil:
		s.filter.Contains = key.String()
		return s, req.narrow(s, key)
	case result == resultParked:
		s.indexedFrom = 0
		for name := range parked {
			s.candidates = append(s.candidates, name.version)
		}
	case result == resultWaiting:
		oldest, err := req.current.Store.Log().Unpublished(req.ctx, math.MaxInt64, 1)
		if len(oldest) == 0 {
			s.indexedFrom = 0
			return s, err
		}
		s.first = max(s.first, oldest[0].Number)
	}
	return s, nil
}

// narrow asks the record table where to look for a key. Events are not in it.
func (req *request) narrow(s *search, key wire.Key) error {
	_, catalog, err := req.current.Hub.Current(req.ctx)
	if err != nil {
		return err
	}
	var all []store.Publication
	for _, def := range catalog.Entities {
		if s.filter.Entity != "" && s.filter.Entity != def.Name {
			continue
		}
		e, err := catalog.Entity(def.Name)
		if err != nil {
			continue // an entity that the catalog cannot resolve has no records to look up
		}
		places, err := req.current.Store.Records().Publications(req.ctx, e.ID, key)
		if err != nil {
			return err
		}
		all = append(all, places...)
	}
	ofEvents := slices.ContainsFunc(catalog.Entities, func(e source.Entity) bool {
		return e.Schema.Events && (s.filter.Entity == "" || s.filter.Entity == e.Name)
	})
	if len(all) > 0 || !ofEvents {
		s.narrow(all)
	}
	return nil
}

// startPosition returns where an earlier page left the search, or the end of the log.
func (req *request) startPosition() store.LogPosition {
	parts := append(strings.SplitN(req.r.Form.Get("from"), " ", 3), "", "")
	batch, err := strconv.ParseInt(parts[0], 10, 64)
	if err != nil {
		return store.LogPosition{Batch: math.MaxInt64}
	}
	part, _ := strconv.ParseInt(parts[1], 10, 32) // zero means the whole batch
	return store.LogPosition{Batch: batch, Part: int(part), Scope: wire.Scope(parts[2])}
}

// timeField parses a form field as a day, a minute or a second in the site's zone, and returns its start and the
// start of the next. An empty field gives zero times.
func (req *request) timeField(field string) (start, end time.Time, err error) {
	text := strings.Replace(req.field(field), " ", "T", 1)
	if text == "" {
		return start, end, nil
	}
	for layout, next := range map[string]func(time.Time) time.Time{
		time.DateOnly:         func(t time.Time) time.Time { return t.AddDate(0, 0, 1) },
		"2006-01-02T15:04":    func(t time.Time) time.Time { return t.Add(time.Minute) },
		"2006-01-02T15:04:05": func(t time.Time) time.Time { return t.Add(time.Second) },
	} {
		if t, err := time.ParseInLocation(layout, text, zoneOf(req.current)); err == nil {
			return t, next(t), nil
		}
	}
	return start, end, newUserError(http.StatusBadRequest, phrase("That is not a time. Write it as 2026-03-05T08:00."))
}

// entityNames names the hub's entities or, without a hub, those that the subscribers read.
func (req *request) entityNames() (names []string) {
	for _, e := range req.current.Revision.Entities {
		names = append(names, e.Name)
	}
	if req.current.Hub == nil {
		for _, def := range req.current.Revision.Subscribers {
			for _, r := range def.Rules {
				if !r.IsWildcard() {
					names = append(names, r.Entity)
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
