package hub

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// keyTally tells, without a lookup for each key, whether the source has exactly the keys that a pass has compared.
type keyTally struct {
	Balance  uint64   `json:"balance,omitzero"`  // the sum of the compared keys' hashes, less that of the source's keys up to Source
	Source   wire.Key `json:"source,omitzero"`   // the last of the source's keys that was counted
	Complete bool     `json:"complete,omitzero"` // all of the source's keys are counted
}

func keyHash(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:])
}

// nextAuditKeys returns a pass's next keys as suspects. A pass compares the published keys, and then tallies the source's.
// Only if those differ does it search the source for the keys that are not published.
func (sc *scanner) nextAuditKeys(ctx context.Context, e *Entity, p *auditProgress) (keys []source.Change, finished bool, err error) {
	published := newChangedRecords(e, sc.capacity.deferred)
	if err := sc.nextPublishedKeys(ctx, published, &p.At); err != nil {
		return nil, false, err
	}
	for _, r := range published.list {
		keys = append(keys, suspect(r.Key))
		p.Tally.Balance += keyHash(r.name)
	}
	if !p.At.InSource {
		return keys, false, nil
	}
	if err := sc.tallySourceKeys(ctx, e, &p.Tally); err != nil {
		return nil, false, err
	}
	if !p.Tally.Complete || p.Tally.Balance == 0 {
		return keys, p.Tally.Complete, nil
	}
	unpublished, finished, err := sc.nextUnpublishedKeys(ctx, e, &p.At)
	return append(keys, unpublished...), finished, err
}

// tallySourceKeys counts the source's next keys. It finds no suspects, so it takes none of the page's room.
func (sc *scanner) tallySourceKeys(ctx context.Context, e *Entity, tally *keyTally) error {
	limit := sc.capacity.deferred
	if tally.Complete || limit <= 0 {
		return nil
	}
	keys, err := sc.snapshot.Keys(ctx, e.Entity, tally.Source, limit)
	if err != nil {
		return err
	}
	for _, key := range keys {
		tally.Balance -= keyHash(key.String())
		tally.Source = key
	}
	tally.Complete = len(keys) < limit
	return nil
}

// nextUnpublishedKeys returns the source's next keys as suspects. It leaves out the published ones,
// whose records the pass has compared already or a batch has read since it began.
func (sc *scanner) nextUnpublishedKeys(
	ctx context.Context, e *Entity, at *resyncProgress,
) (keys []source.Change, finished bool, err error) {
	changed := newChangedRecords(e, sc.capacity.deferred)
	_, finished, err = sc.nextKeys(ctx, changed, at)
	if err != nil {
		return nil, false, err
	}
	published, _, err := sc.hub.site.Records().States(ctx, e.ID, changed.names())
	if err != nil {
		return nil, false, err
	}
	for i, r := range changed.list {
		if !slices.ContainsFunc(published[i], func(state store.RecordState) bool { return state.Digest != nil }) {
			keys = append(keys, suspect(r.Key))
		}
	}
	return keys, finished, nil
}

func (rs *changedRecords) names() []string {
	names := make([]string, len(rs.list))
	for i, r := range rs.list {
		names[i] = r.name
	}
	return names
}
