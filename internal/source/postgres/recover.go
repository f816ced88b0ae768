package postgres

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tidings/tidings/internal/source"
)

var _ source.EventKeeper = (*Source)(nil)

// Origin implements source.Source.
func (s *Source) Origin(ctx context.Context) (source.Position, error) {
	return s.Recover(ctx, nil, nil)
}

// Recover implements source.EventKeeper. It leaves the positions of a running hub good.
func (s *Source) Recover(ctx context.Context, entities []source.Entity, last source.Position) (source.Position, error) {
	var origin position
	err := s.transact(ctx, marking, func(tx pgx.Tx) (err error) {
		origin.Taken, _, err = s.mark(ctx, tx, &origin)
		if err != nil {
			return err
		}
		origin.Trees, err = trees(ctx, tx)
		return err
	})
	if err != nil {
		return nil, s.failed(err)
	}
	if err := s.transact(ctx, writing, func(tx pgx.Tx) error { return requeueEvents(ctx, tx, entities, last) }); err != nil {
		return nil, s.failed(err)
	}
	return json.Marshal(origin)
}

// requeueEvents gives the events that the store may lack a new transaction id, which follows the origin.
//
// Transaction ids of another lineage cannot be placed. So when that has changed, all other changes go
// to the archive, since the resync covers them, and the archived events get the id 0, which every position has passed.
func requeueEvents(ctx context.Context, tx pgx.Tx, entities []source.Entity, last source.Position) error {
	var encoded []byte
	var renewed bool
	err := tx.QueryRow(ctx, `SELECT notified::text, lineage <> tidings.lineage() FROM tidings.hub FOR UPDATE`).Scan(&encoded, &renewed)
	if err != nil {
		return err
	}
	notified, _ := decodePosition(encoded) // without one, nothing is passed
	var args parameters
	var lost string
	if known, err := decodePosition(last); err == nil {
		lost = known.missed(&args)
	} else {
		lost = mayWait(&args, notified.At.Add(-source.LongestWait(entities)))
	}
	const emitted = `content -> 'data' IS NOT NULL`
	owedLive := "(" + emitted + " AND (" + lost + " OR " + notified.missed(&args) + "))"
	owedArchived := "(" + emitted + " AND " + lost + ")"
	isRenewed := args.add(renewed) + "::bool"
	_, err = tx.Exec(ctx, `
		WITH renewed AS (
			UPDATE tidings.hub SET lineage = tidings.lineage(), batch = NULL, notified = NULL WHERE `+isRenewed+`
		), live AS (
			DELETE FROM tidings.change WHERE `+isRenewed+` OR `+owedLive+` RETURNING *, `+owedLive+` AS owed
		), archived AS (
			DELETE FROM tidings.change_archive WHERE `+isRenewed+` AND xid <> '0' AND `+emitted+` OR `+owedArchived+`
			RETURNING *, `+owedArchived+` AS owed
		), moved AS (
			TABLE live UNION ALL TABLE archived
		), kept AS (
			INSERT INTO tidings.change_archive (id, xid, made_at, type, entity, watched, cid, content)
			SELECT id, CASE WHEN `+emitted+` THEN '0' ELSE xid END, made_at, type, entity, watched, cid, content FROM moved WHERE NOT owed
		)
		INSERT INTO tidings.change (id, made_at, type, entity, cid, content)
		SELECT id, made_at, type, entity, cid, content FROM moved WHERE owed`, args...)
	return err
}

// parameters gathers the arguments of a statement.
type parameters []any

// add returns the value's placeholder.
func (p *parameters) add(value any) string {
	*p = append(*p, value)
	return "$" + strconv.Itoa(len(*p))
}

// missed is true of the changes that a position has not passed. Those made later are among them whatever
// their transaction ids, which a restored source draws a second time.
func (p position) missed(args *parameters) string {
	passed := p.passed()
	placeholders := make([]string, 0, 2*len(passed))
	for i, value := range passed {
		placeholders = append(placeholders, "$"+strconv.Itoa(i+1), args.add(value))
	}
	condition := "NOT " + strings.NewReplacer(placeholders...).Replace(behind)
	if !p.At.IsZero() {
		condition += " OR made_at > " + args.add(p.At)
	}
	return "(" + condition + ")"
}

// mayWait is true of the scheduled and merged events that were not ready before a time.
func mayWait(args *parameters, since time.Time) string {
	return `(coalesce(content ->> 'deliver_at', content ->> 'merge_key') IS NOT NULL
		AND (made_at >= ` + args.add(since) + ` OR ` + dueFrom(args.add(source.DeliveryTime(since))) + `))`
}

// dueFrom is true of the events and cancellations whose deliver_at is not before a source.DeliveryTime.
func dueFrom(placeholder string) string {
	return `((content ->> 'deliver_at') COLLATE "C" >= ` + placeholder + `) IS TRUE`
}

// Cancel implements source.EventKeeper. Its note goes straight to the archive, which has an index on ids.
func (s *Source) Cancel(ctx context.Context, e source.Entity, id string, due time.Time) error {
	return s.failed(s.transact(ctx, writing+"; SET LOCAL synchronous_commit = on", func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `
			INSERT INTO tidings.change_archive (id, xid, made_at, type, entity, cid, content)
			VALUES ((date_part('epoch', now()) * 1000000)::bigint * 1000, pg_current_xact_id(), now(), $1, $2, $3, $4::text::json)`,
			source.Delete.Type(e.Code), e.Name, id, source.Cancellation(due))
		return err
	}))
}

// Cancelled implements source.EventKeeper.
func (s *Source) Cancelled(ctx context.Context, ids []string) (cancelled []string, err error) {
	err = s.transact(ctx, stepping, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `
			SELECT cid FROM tidings.change_archive
			WHERE left(cid, 100) COLLATE "C" = ANY ($1::text[]) AND content -> 'cancelled' IS NOT NULL`, ids)
		cancelled, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return cancelled, s.failed(err)
}
