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

// checkpoint is the source of a subscriber's checkpoint document.
type checkpoint struct {
	Format int    `json:"format"`
	Step   int64  `json:"step"`
	State  []byte `json:"state"`
}

// entry is the source of a ledger entry's document.
type entry struct {
	Namespace string `json:"book"` // prefixed by the subscriber
	Key       string `json:"key"`
	Value     []byte `json:"value"`
}

func checkpointID(subscriber string) string { return "checkpoint/" + subscriber }

func namespaceName(subscriber, namespace string) string { return subscriber + "/" + namespace }

// entryID is a hash, because a ledger entry's key may be longer than an id.
func entryID(subscriber, namespace, key string) string {
	sum := sha256.Sum256([]byte(subscriber + "\x00" + namespace + "\x00" + key))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

func parseEntry(d document) (n entry, err error) {
	if err := json.Unmarshal(d.Source, &n); err != nil {
		return n, fmt.Errorf("the document %s in %s is no note; delete it", d.ID, ledgerIndex)
	}
	return n, nil
}

// Checkpoint returns a subscriber's last committed checkpoint.
func (t *Target) Checkpoint(ctx context.Context, subscriber string) (target.Checkpoint, error) {
	c, _, err := t.checkpoint(ctx, subscriber)
	return target.Checkpoint{Step: c.Step, State: c.State}, t.wrapErr(err)
}

func (t *Target) checkpoint(ctx context.Context, subscriber string) (checkpoint, document, error) {
	c := checkpoint{Format: ledgerFormat}
	found, err := t.read(ctx, ledgerIndex, []string{checkpointID(subscriber)}, true)
	if err != nil {
		return c, document{}, err
	}
	if !found[0].Found {
		return c, found[0], nil
	}
	if err := json.Unmarshal(found[0].Source, &c); err != nil || c.Format != ledgerFormat {
		return c, found[0], fmt.Errorf("the index %s is not in a format that this version knows; upgrade tidings", ledgerIndex)
	}
	return c, found[0], nil
}

// checkpoint returns the checkpoint, unless it has moved on from the transaction's step.
func (x *tx) checkpoint(ctx context.Context) (checkpoint, document, error) {
	c, d, err := x.target.checkpoint(ctx, x.subscriber)
	if err != nil {
		return c, d, err
	}
	if c.Step != x.step {
		return c, d, target.ErrStale
	}
	return c, d, nil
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
	return x.swapCheckpoint(ctx, old, c)
}

func (x *tx) checkClaim(ctx context.Context) error {
	_, now, err := x.checkpoint(ctx)
	if err != nil {
		return err
	}
	if now.SeqNo != x.claim.SeqNo || now.Term != x.claim.Term {
		return target.ErrStale
	}
	return nil
}

// swapCheckpoint replaces the checkpoint if it is still the old document.
func (x *tx) swapCheckpoint(ctx context.Context, old document, c checkpoint) error {
	for try := 0; ; try++ {
		if err := backoff(ctx, try); err != nil {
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

func (x *tx) LedgerEntries(ctx context.Context, namespace string, keys []string) ([][]byte, error) {
	ids := make([]string, len(keys))
	documents := make([]document, len(keys))
	for i, key := range keys {
		ids[i] = entryID(x.subscriber, namespace, key)
	}
	err := inChunks(ctx, len(ids), func(int) int { return 0 }, func(ctx context.Context, from, to int) error {
		chunk, err := x.target.read(ctx, ledgerIndex, ids[from:to], true)
		copy(documents[from:to], chunk)
		return err
	})
	if err != nil {
		return nil, x.target.wrapErr(err)
	}
	values := make([][]byte, len(keys))
	for i, d := range documents {
		x.seen[ids[i]] = document{Found: d.Found, SeqNo: d.SeqNo, Term: d.Term}
		if !d.Found {
			continue
		}
		n, err := parseEntry(d)
		if err != nil {
			return nil, x.target.wrapErr(err)
		}
		values[i] = n.Value
	}
	return values, nil
}

// Commit moves the checkpoint last. After a crash some entries may be ahead of it, as rows may be.
func (x *tx) Commit(ctx context.Context, entries []target.LedgerEntry, state []byte) error {
	ids := make([]string, len(entries))
	for i, n := range entries {
		ids[i] = entryID(x.subscriber, n.Namespace, n.Key)
		if n.Value == nil && !x.seen[ids[i]].Found {
			delete(x.seen, ids[i]) // no action would be sent, so no conflict would show that it exists by now
		}
	}
	if err := x.takeClaim(ctx); err != nil {
		return x.target.wrapErr(err)
	}
	written := make([]document, len(ids))
	err := x.apply(ctx, change{
		index: ledgerIndex, ids: ids, seen: x.seen,
		size:    func(i int) int { return len(entries[i].Key) + len(entries[i].Value)*4/3 },
		written: func(i int, now document) { written[i] = now },
		failed:  func(_ int, f *failure) error { return f },
		next: func(i int, _ document) (jsontext.Value, error) {
			n := entries[i]
			if n.Value == nil {
				return nil, nil
			}
			return encode(entry{Namespace: namespaceName(x.subscriber, n.Namespace), Key: n.Key, Value: n.Value}), nil
		},
	})
	if err != nil {
		return x.target.wrapErr(err)
	}
	for i, id := range ids {
		x.seen[id] = written[i]
	}
	err = x.swapCheckpoint(ctx, x.claim, checkpoint{Format: ledgerFormat, Step: x.step + 1, State: state})
	return x.target.wrapErr(err)
}

// Continue implements target.Continuer. An entry that has changed meanwhile conflicts when it is written, and is read then.
func (x *tx) Continue(ctx context.Context) (target.Tx, error) {
	return x.target.begin(ctx, x.subscriber, x.step+1, x.seen)
}

// Rollback has nothing to undo and nothing to release: the next claim replaces this one.
func (x *tx) Rollback(context.Context) {}
