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

// Recover implements source.EventKeeper. The positions of a running hub stay valid.
func (s *Source) Recover(ctx context.Context, entities []source.Entity, last source.Position) (source.Position, error) {
	var origin position
	err := s.transact(ctx, beginScan, func(tx pgx.Tx) (err error) {
		origin.Taken, _, err = s.issueToken(ctx, tx, &origin)
		if err != nil {
			return err
		}
		origin.PartitionTrees, err = partitionTrees(ctx, tx)
		return err
	})
	if err != nil {
		return nil, s.wrapError(err)
	}
	if err := s.transact(ctx, beginWrite, func(tx pgx.Tx) error { return requeueEvents(ctx, tx, entities, last) }); err != nil {
		return nil, s.wrapError(err)
	}
	return json.Marshal(origin)
}

// requeueEvents gives the events that the store may lack a new transaction id, which follows the origin.
//
// Transaction ids of different lineages cannot be compared. So when the lineage has changed, all other changes go to the
// archive, since the resync covers them, and archived events get transaction id 0, which every position has passed.
func requeueEvents(ctx context.Context, tx pgx.Tx, entities []source.Entity, last source.Position) error {
	var encoded []byte
	var lineageChanged bool
	row := tx.QueryRow(ctx, `SELECT notified::text, lineage <> tidings.lineage() FROM tidings.hub FOR UPDATE`)
	if err := row.Scan(&encoded, &lineageChanged); err != nil {
		return err
	}
	notified, _ := decodePosition(encoded) // without one, nothing is passed
	var args parameters
	var lost string
	if known, err := decodePosition(last); err == nil {
		lost = known.notPassed(&args)
	} else {
		lost = mayBeWaiting(&args, notified.At.Add(-source.LongestWait(entities)))
	}
	const emitted = `content -> 'data' IS NOT NULL`
	requeueLive := "(" + emitted + " AND (" + lost + " OR " + notified.notPassed(&args) + "))"
	requeueArchived := "(" + emitted + " AND " + lost + ")"
	isNewLineage := args.add(lineageChanged) + "::bool"
	_, err := tx.Exec(ctx, `
		WITH reset_hub AS (
			UPDATE tidings.hub SET lineage = tidings.lineage(), batch = NULL, notified = NULL WHERE `+isNewLineage+`
		), live AS (
			DELETE FROM tidings.change WHERE `+isNewLineage+` OR `+requeueLive+` RETURNING *, `+requeueLive+` AS requeue
		), archived AS (
			DELETE FROM tidings.change_archive WHERE `+isNewLineage+` AND xid <> '0' AND `+emitted+` OR `+requeueArchived+`
			RETURNING *, `+requeueArchived+` AS requeue
		), moved AS (
			TABLE live UNION ALL TABLE archived
		), kept AS (
			INSERT INTO tidings.change_archive (id, xid, made_at, type, entity, watched, cid, content)
			SELECT id, CASE WHEN `+emitted+` THEN '0' ELSE xid END, made_at, type, entity, watched, cid, content
			FROM moved WHERE NOT requeue
		)
		INSERT INTO tidings.change (id, made_at, type, entity, cid, content)
		SELECT id, made_at, type, entity, cid, content FROM moved WHERE requeue`, args...)
	return err
}

// parameters gathers the arguments of a statement.
type parameters []any

// add returns the value's placeholder.
func (p *parameters) add(value any) string {
	*p = append(*p, value)
	return "$" + strconv.Itoa(len(*p))
}

// notPassed returns an SQL condition for the changes that a position has not passed. It includes all changes made after the
// position, whatever their transaction ids, because a restored source uses the same ids again.
func (p position) notPassed(args *parameters) string {
	passedArgs := p.passedArgs()
	placeholders := make([]string, 0, 2*len(passedArgs))
	for i, value := range passedArgs {
		placeholders = append(placeholders, "$"+strconv.Itoa(i+1), args.add(value))
	}
	condition := "NOT " + strings.NewReplacer(placeholders...).Replace(passedCondition)
	if !p.At.IsZero() {
		condition += " OR made_at > " + args.add(p.At)
	}
	return "(" + condition + ")"
}

// mayBeWaiting returns an SQL condition for the scheduled and merged events that were not ready before a time.
func mayBeWaiting(args *parameters, since time.Time) string {
	return `(coalesce(content ->> 'deliver_at', content ->> 'merge_key') IS NOT NULL
		AND (made_at >= ` + args.add(since) + ` OR ` + dueAtOrAfter(args.add(source.DeliveryTime(since))) + `))`
}

// dueAtOrAfter returns an SQL condition for the events and cancellations whose deliver_at is not before a source.DeliveryTime.
func dueAtOrAfter(placeholder string) string {
	return `((content ->> 'deliver_at') COLLATE "C" >= ` + placeholder + `) IS TRUE`
}

// Cancel implements source.EventKeeper. The cancellation goes straight to the archive, which has an index on event ids.
func (s *Source) Cancel(ctx context.Context, e source.Entity, id string, due time.Time) error {
	return s.wrapError(s.transact(ctx, beginWrite+"; SET LOCAL synchronous_commit = on", func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `
			INSERT INTO tidings.change_archive (id, xid, made_at, type, entity, cid, content)
			VALUES ((date_part('epoch', now()) * 1000000)::bigint * 1000, pg_current_xact_id(), now(), $1, $2, $3, $4::text::json)`,
			source.Delete.Type(e.Code), e.Name, id, source.Cancellation(due))
		return err
	}))
}

// Cancelled implements source.EventKeeper.
func (s *Source) Cancelled(ctx context.Context, ids []string) (cancelled []string, err error) {
	err = s.transact(ctx, beginIndexScan, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `
			SELECT cid FROM tidings.change_archive
			WHERE left(cid, 100) COLLATE "C" = ANY ($1::text[]) AND content -> 'cancelled' IS NOT NULL`, ids)
		cancelled, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return cancelled, s.wrapError(err)
}
