package console

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

var errPaused = newUserError(http.StatusConflict,
	phrase("This subscriber is paused, so nothing is written to its target. Resume it first."))

// parkedRecord is a record that one subscriber could not apply.
type parkedRecord struct {
	Subscriber string
	writer.Parked

	within wire.Scope // the subscriber's
}

// parkedQuery selects some of one subscriber's parked records.
type parkedQuery struct {
	key   wire.Key // if set, only the records with this key
	from  writer.Position
	limit int
}

// read asks a subscriber's target. next is nil if no record follows.
func (q parkedQuery) read(
	ctx context.Context, s *site.Site, def config.Subscriber,
) (records []parkedRecord, next *writer.Position, err error) {
	ctx, stop := context.WithTimeout(ctx, targetTimeout)
	defer stop()
	var found []writer.Parked
	err = s.With(def, func(e *writer.Engine) (err error) {
		if q.key != nil {
			found, err = e.FindParked(ctx, q.key)
			return err
		}
		found, next, err = e.ParkedPage(ctx, q.from, q.limit)
		return err
	})
	for _, p := range found {
		records = append(records, parkedRecord{Subscriber: def.Name, Parked: p, within: def.Scope})
	}
	return records, next, err
}

// parkedList is one page of the parked records of some subscribers.
type parkedList struct {
	Records     []parkedRecord
	Failures    []parkedFailure
	First, Next string // the addresses of other pages; empty if there is none
}

// parkedFailure is a subscriber whose target did not list its parked records.
type parkedFailure struct{ Subscriber, Reason string }

// listParked reads the page that the request asks for, going through the subscribers by name. It reads about pageRows
// records from at most parkedSubscribers targets.
func (req *request) listParked(defs []config.Subscriber) (parkedList, error) {
	var list parkedList
	slices.SortFunc(defs, func(a, b config.Subscriber) int { return cmp.Compare(a.Name, b.Name) })
	start := req.field("at")
	cursor, err := base64.RawURLEncoding.DecodeString(req.field("from"))
	if err != nil {
		return list, errBadForm
	}
	if start != "" {
		list.First = req.link("/errors", "subscriber", req.field("subscriber"), "key", req.field("key"))
	}
	defs = slices.DeleteFunc(defs, func(def config.Subscriber) bool { return def.Name < start })

	ctx, stop := context.WithTimeout(req.ctx, targetTimeout)
	defer stop()
	for asked, def := range defs {
		if asked == parkedSubscribers || len(list.Records) >= pageRows || ctx.Err() != nil {
			list.Next = req.parkedLink(def.Name, writer.Position{})
			break
		}
		query := parkedQuery{key: parseKey(req.field("key")), limit: pageRows - len(list.Records)}
		if def.Name == start {
			query.from = writer.Position{Namespace: int(req.number("list", 0)), From: string(cursor)}
		}
		records, next, err := query.read(ctx, req.current, def)
		if errors.Is(err, writer.ErrBadPosition) {
			return list, errBadForm
		}
		if err != nil {
			list.Failures = append(list.Failures, parkedFailure{Subscriber: def.Name, Reason: err.Error()})
		}
		list.Records = append(list.Records, records...)
		if next != nil {
			list.Next = req.parkedLink(def.Name, *next)
			break
		}
	}
	for i := range list.Records {
		req.redact(&list.Records[i].Refusal)
	}
	return list, nil
}

// parkedLink returns the address of the same search, from a position in one subscriber's list on.
func (req *request) parkedLink(subscriber string, at writer.Position) string {
	return req.link("/errors", "subscriber", req.field("subscriber"), "key", req.field("key"),
		"at", subscriber, "list", strconv.Itoa(at.Namespace), "from", base64.RawURLEncoding.EncodeToString([]byte(at.From)))
}

// parked returns a copy of a snapshot's parked records, for the subscribers in the user's scope.
func (req *request) parked(snap *snapshot) []parkedRecord {
	return slices.DeleteFunc(slices.Clone(snap.parked), func(p parkedRecord) bool { return !req.user.Scope.Contains(p.within) })
}

// redact removes a refusal's reason, which may quote a value, if the user may not see records' contents.
func (req *request) redact(refusal *writer.Refusal) {
	if !req.user.Contents {
		refusal.Reason = ""
	}
}

// retry applies a subscriber's parked records again.
func (req *request) retry() error {
	def, err := req.subscriber(req.r.PathValue("name"))
	if err != nil {
		return err
	}
	desired, err := req.current.Store.DesiredState(req.ctx)
	if err != nil {
		return err
	}
	if slices.Contains(desired.Paused, def.Name) {
		return errPaused
	}
	if err := req.audit("retry parked records", def.Name); err != nil {
		return err
	}
	return req.current.With(def, func(e *writer.Engine) error {
		before, left, err := e.RetryAll(req.ctx)
		if err != nil {
			return err
		}
		req.monitor.refresh(req.ctx)
		outcome := req.lang.say("%s: tried %s again; still parked: %s.", def.Name, formatCount(before), formatCount(left))
		if left > 0 {
			return req.warn(req.link("/errors"), outcome)
		}
		return req.redirect(req.link("/errors"), outcome)
	})
}
