package elasticsearch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// gracePeriod is how long a bulk request outlives its caller's context, so that what it created can be undone.
const gracePeriod = 10 * time.Second

// action is one item of a bulk request. It fails unless the document is still the old one.
type action struct {
	id     string
	old    document
	source jsontext.Value // nil deletes

	// firstVersion makes an action on a missing document fail also where the cluster has a tombstone for it.
	// Such a delete removes nothing, and leaves a tombstone.
	firstVersion bool
}

func (a action) appendTo(body []byte) []byte {
	verb := "index"
	if a.source == nil {
		verb = "delete"
	} else if !a.old.Found && !a.firstVersion {
		verb = "create"
	}
	body, _ = jsontext.AppendQuote(append(body, `{"`+verb+`":{"_id":`...), a.id)
	if a.old.Found {
		body = fmt.Appendf(body, `,"if_seq_no":%d,"if_primary_term":%d`, a.old.SeqNo, a.old.Term)
	} else if a.firstVersion {
		body = append(body, `,"version":1,"version_type":"external"`...)
	}
	body = append(body, "}}\n"...)
	if a.source != nil {
		body = append(append(body, a.source...), '\n')
	}
	return body
}

func (a action) creates() bool { return !a.old.Found && a.source != nil }

// bulkUnderClaim sends actions if the claim is still valid. If the claim is lost meanwhile, it deletes the rows that
// it has created and nobody has written since: the winner rewrites each row that it wants. Notes stay,
// as the winner may have read them.
func (x *tx) bulkUnderClaim(ctx context.Context, index string, actions []action) ([]item, error) {
	if err := x.checkClaim(ctx); err != nil {
		return nil, err
	}
	if len(actions) == 0 {
		return nil, nil
	}
	ctx, cancel := withGracePeriod(ctx)
	defer cancel()
	items, err := x.target.bulk(ctx, index, actions...)
	if err != nil || index == ledgerIndex {
		return items, err
	}
	var undo []action
	for i, item := range items {
		if actions[i].creates() && item.Error == nil {
			undo = append(undo, action{id: actions[i].id, old: document{Found: true, SeqNo: item.SeqNo, Term: item.Term}})
		}
	}
	if len(undo) == 0 {
		return items, nil
	}
	if err := x.checkClaim(ctx); err != nil {
		_, undoErr := x.target.bulk(ctx, index, undo...)
		return nil, errors.Join(err, undoErr)
	}
	return items, nil
}

// withGracePeriod returns a context that ends gracePeriod after its parent.
func withGracePeriod(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(gracePeriod, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}
