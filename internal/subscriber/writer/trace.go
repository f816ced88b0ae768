package writer

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Trail is what a subscriber knows of one record.
type Trail struct {
	Version int64   `json:"version"` // zero if the record has never come
	Removed bool    `json:"removed"`
	Rows    []Row   `json:"rows"`
	Parked  *Parked `json:"parked,omitzero"`

	UnsavedVersion int64 `json:"-"` // as in State

	// An event has no ledger entry unless it is parked, so all that is known is what the subscriber has read, and how far.
	Event      bool       `json:"event,omitzero"`
	EventViews EventViews `json:"-"`
	Reached    int64      `json:"reached"`
	Loading    bool       `json:"loading,omitzero"` // a load is under way, so Reached proves nothing
	Stalled    string     `json:"-"`                // why the target cannot take the entity
}

// CorrectVersion raises Version to the hub's version of the record, if the subscriber has applied that without saving it.
func (t *Trail) CorrectVersion(published int64) {
	live := t.Version > 0 && !t.Removed && t.Parked == nil
	if live && t.Version < published && published <= min(t.UnsavedVersion, t.Reached) {
		t.Version = published
	}
}

// Row names a row of the target.
type Row struct {
	Table string `json:"table"`
	Key   string `json:"key"`
}

// Trace looks a record up in the ledger.
func (e *Engine) Trace(ctx context.Context, entity string, key wire.Key) (Trail, error) {
	p, err := e.currentPlan(ctx)
	if err != nil {
		return Trail{}, err
	}
	trail := Trail{Event: p.events[entity]}
	rec := &record{entity: entity, keyText: key.String()}
	err = e.inspect(ctx, func(s State, tx target.Tx) error {
		trail.Reached = s.BatchOf(entity)
		aside := s.Aside[entity]
		trail.Loading = s.Loading || aside.Loading
		trail.Stalled = aside.Reason
		trail.UnsavedVersion = s.UnsavedVersion
		trail.EventViews = s.EventViews
		if err := readRecordStates(ctx, tx, []*record{rec}); err != nil || rec.stored.parkedIn == notParked {
			return err
		}
		entries, err := tx.LedgerEntries(ctx, rec.stored.parkedIn.String(), []string{entity + rec.keyText})
		if err != nil {
			return err
		}
		return json.Unmarshal(entries[0], &trail.Parked)
	})
	trail.Version = rec.stored.version
	trail.Removed = rec.stored.removed
	for _, o := range rec.stored.ownedRows {
		if t := p.tables[o.table]; t != nil {
			trail.Rows = append(trail.Rows, Row{Table: t.Name, Key: rec.rowKeyText(o)})
		}
	}
	return trail, err
}

// Trial is what the rules would make of one record.
type Trial struct {
	Entity  string     `json:"entity"`
	Key     wire.Key   `json:"key"`
	Rows    []TrialRow `json:"rows"`
	Refusal *Refusal   `json:"refusal,omitzero"`
}

// TrialRow is a row that would be written. A nil value is NULL.
type TrialRow struct {
	Table   string    `json:"table"`
	Columns []string  `json:"columns"`
	Values  []*string `json:"values"`
}

// Try runs the rules on messages of a hub. It changes nothing, and creates no table.
func (e *Engine) Try(ctx context.Context, hub wire.Hub, messages []wire.Message) ([]Trial, error) {
	p, _, err := e.compile(ctx, hub)
	if err != nil {
		return nil, err
	}
	var records recordSet
	records.addMessages(p, 0, messages)
	if err := e.applyRules(ctx, p, records.list); err != nil {
		return nil, err
	}
	trials := make([]Trial, len(records.list))
	for i, rec := range records.list {
		trials[i] = Trial{Entity: rec.entity, Key: rec.key, Refusal: rec.refusal}
		for _, r := range rec.rows {
			tried := TrialRow{Table: r.table.Name, Columns: sqltarget.Names(r.rule.Columns), Values: make([]*string, len(r.values))}
			for j, value := range r.values {
				if value.Valid {
					tried.Values[j] = &value.Text
				}
			}
			trials[i].Rows = append(trials[i].Rows, tried)
		}
	}
	return trials, nil
}
