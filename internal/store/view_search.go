package store

import (
	"bytes"
	"context"
	"time"

	"github.com/tidings/tidings/client/wire"
)

// LogPosition is a place in the log, for reading it backwards. It is just before a message or, if Part is 0, after a whole batch.
type LogPosition struct {
	Batch int64
	Scope wire.Scope
	Part  int
}

// MessageFilter chooses messages.
type MessageFilter struct {
	Scope    wire.Scope
	Entity   string // or any, if empty
	Contains string // text that the body must contain
}

// SearchedMessage is a message that a search has examined.
type SearchedMessage struct {
	LogPosition
	LoggedAt  time.Time
	Published bool
	Body      []byte // nil unless the message matches the filter
}

// SearchMessages returns the next messages of some batches within the filter's scope, going back from a position.
// It also returns those that do not match, without their bodies, so that the limit bounds the work.
func (v *View) SearchMessages(
	ctx context.Context, batches []int64, from LogPosition, filter MessageFilter, limit int,
) ([]SearchedMessage, error) {
	if from.Part == 0 {
		from.Batch++ // which is not among the batches
	}
	messages, err := queryAll[SearchedMessage](ctx, v.tx, `
		SELECT number, rtrim(scope, '/'), part, logged_at, published_at IS NOT NULL,
			CASE WHEN $8 IN ('', entity) THEN (SELECT body FROM tidings_store.message WHERE ctid = address) END
		FROM (
			SELECT b.number, b.logged_at, b.published_at, m.* FROM (
				SELECT number, logged_at, published_at FROM tidings_store.batch WHERE hub = $1 AND number = ANY ($2)
				ORDER BY number DESC OFFSET 0
			) b CROSS JOIN LATERAL (
				SELECT scope, part, entity, ctid AS address FROM tidings_store.message
				WHERE hub = $1 AND batch = b.number AND scope >= $6 AND scope < $7
					AND (scope, part) < (CASE b.number WHEN $3 THEN $4::text ELSE $7 END, $5)
				ORDER BY scope DESC, part DESC LIMIT $9
			) m ORDER BY b.number DESC, m.scope DESC, m.part DESC LIMIT $9
		) m ORDER BY number DESC, scope DESC, part DESC`,
		v.Head.Hub, batches, from.Batch, encodeScope(from.Scope), from.Part,
		encodeScope(filter.Scope), scopeEnd(filter.Scope), filter.Entity, limit)
	if err != nil {
		return nil, err
	}
	for i, m := range messages {
		body, err := decompress(m.Body)
		if err != nil {
			return nil, err
		}
		if !bytes.Contains(body, []byte(filter.Contains)) {
			body = nil
		}
		messages[i].Body = body
	}
	return messages, nil
}
