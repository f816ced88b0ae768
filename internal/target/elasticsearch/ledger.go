package elasticsearch

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/internal/target"
)

const (
	ledgerIndex  = "tidings-ledger"
	ledgerFormat = 1
)

var errNoLedger = errors.New("the index " + ledgerIndex + ` is not installed; run "tidings apply"`)

// checkpoint is the source of a subscriber's one document that is no note.
type checkpoint struct {
	Format int    `json:"format"`
	Step   int64  `json:"step"`
	State  []byte `json:"state"`
}

// note is the source of a note's document.
type note struct {
	Book  string `json:"book"` // with its subscriber
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

func checkpointID(subscriber string) string { return "checkpoint/" + subscriber }

func bookName(subscriber, book string) string { return subscriber + "/" + book }

// noteID is a hash, because a note's key may be longer than an id.
func noteID(subscriber, book, key string) string {
	sum := sha256.Sum256([]byte(subscriber + "\x00" + book + "\x00" + key))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

func parseNote(d document) (n note, err error) {
	if json.Unmarshal(d.Source, &n) != nil {
		err = fmt.Errorf("the document %s in %s is no note; delete it", d.ID, ledgerIndex)
	}
	return n, err
}

// Checkpoint returns a subscriber's last committed checkpoint.
func (t *Target) Checkpoint(ctx context.Context, subscriber string) (target.Checkpoint, error) {
	c, _, err := t.checkpoint(ctx, subscriber)
	return target.Checkpoint{Step: c.Step, State: c.State}, t.named(err)
}

func (t *Target) checkpoint(ctx context.Context, subscriber string) (checkpoint, document, error) {
	c := checkpoint{Format: ledgerFormat}
	found, err := t.read(ctx, ledgerIndex, []string{checkpointID(subscriber)}, true)
	if err != nil {
		return c, document{}, err
	}
	if found[0].Found && (json.Unmarshal(found[0].Source, &c) != nil || c.Format != ledgerFormat) {
		err = fmt.Errorf("the index %s is not in a format that this version knows; upgrade tidings", ledgerIndex)
	}
	return c, found[0], err
}

// checkpoint returns the checkpoint, unless it has moved on from the transaction's step.
func (x *tx) checkpoint(ctx context.Context) (checkpoint, document, error) {
	c, d, err := x.target.checkpoint(ctx, x.subscriber)
	if err == nil && c.Step != x.step {
		err = target.ErrStale
	}
	return c, d, err
}

// takeClaim rewrites the checkpoint as it is. The sequence number of that write is the claim.
func (x *tx) takeClaim(ctx context.Context) error {
	if x.claim.Found {
		return nil
	}
	c, old, err := x.checkpoint(ctx)
	if err != nil {
		return err
	}
	return x.swap(ctx, old, c)
}

func (x *tx) checkClaim(ctx context.Context) error {
	_, now, err := x.checkpoint(ctx)
	if err == nil && (now.SeqNo != x.claim.SeqNo || now.Term != x.claim.Term) {
		err = target.ErrStale
	}
	return err
}

// swap replaces the checkpoint if it is still the old document.
func (x *tx) swap(ctx context.Context, old document, c checkpoint) error {
	for try := 0; ; try++ {
		if err := pause(ctx, try); err != nil {
			return err
		}
		items, err := x.target.bulk(ctx, ledgerIndex, action{id: checkpointID(x.subscriber), old: old, source: encode(c)})
		switch {
		case err != nil:
			return err
		case items[0].Error == nil:
			x.claim = document{Found: true, SeqNo: items[0].SeqNo, Term: items[0].Term}
			return nil
		case items[0].Status == http.StatusConflict:
			return target.ErrStale
		case items[0].Status != http.StatusTooManyRequests || try == maxTries-1:
			return fmt.Errorf("writing the index %s: %w", ledgerIndex, items[0].Error)
		}
	}
}

func (x *tx) Notes(ctx context.Context, book string, keys []string) ([][]byte, error) {
	ids, documents, values := make([]string, len(keys)), make([]document, len(keys)), make([][]byte, len(keys))
	for i, key := range keys {
		ids[i] = noteID(x.subscriber, book, key)
	}
	err := inChunks(ctx, len(ids), func(int) int { return 0 }, func(ctx context.Context, from, to int) error {
		chunk, err := x.target.read(ctx, ledgerIndex, ids[from:to], true)
		copy(documents[from:to], chunk)
		return err
	})
	for i := 0; i < len(documents) && err == nil; i++ {
		d := documents[i]
		if x.seen[ids[i]] = (document{Found: d.Found, SeqNo: d.SeqNo, Term: d.Term}); d.Found {
			var n note
			n, err = parseNote(d)
			values[i] = n.Value
		}
	}
	return values, x.target.named(err)
}

// Commit moves the checkpoint last. After a crash some notes may be ahead of it, as rows may be.
func (x *tx) Commit(ctx context.Context, notes []target.Note, state []byte) error {
	ids := make([]string, len(notes))
	for i, n := range notes {
		if ids[i] = noteID(x.subscriber, n.Book, n.Key); n.Value == nil && !x.seen[ids[i]].Found {
			delete(x.seen, ids[i]) // no action would be sent, so no conflict would show that it exists by now
		}
	}
	err := x.takeClaim(ctx)
	if err == nil {
		err = x.apply(ctx, change{
			index: ledgerIndex, ids: ids, seen: x.seen,
			size:   func(i int) int { return len(notes[i].Key) + len(notes[i].Value)*4/3 },
			failed: func(_ int, f *failure) error { return f },
			next: func(i int, _ document) (jsontext.Value, error) {
				if notes[i].Value == nil {
					return nil, nil
				}
				return encode(note{bookName(x.subscriber, notes[i].Book), notes[i].Key, notes[i].Value}), nil
			},
		})
	}
	if err == nil {
		err = x.swap(ctx, x.claim, checkpoint{ledgerFormat, x.step + 1, state})
	}
	return x.target.named(err)
}

// Rollback has nothing to undo and nothing to release: the next claim replaces this one.
func (x *tx) Rollback(context.Context) {}
