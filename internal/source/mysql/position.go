package mysql

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// position identifies one scan. Scans form a chain: each position has a random token and names its parent's. The source
// stores the token of the last scan whose changes it has recorded as taken. So it accepts two positions, that one and a
// child of it. Any other comes from before a restore, or from another database.
type position struct {
	Epoch  string `json:"epoch"` // random, and new with each origin
	Token  string `json:"token"`
	Parent string `json:"parent"`
	Scan   int64  `json:"scan"` // the scan's sequence number
	IDs    []byte `json:"ids"`  // the packed spans that this scan took
}

func (p position) encode() (source.Position, error) { return json.Marshal(p) }

func decodePosition(encoded source.Position) (position, error) {
	var p position
	if json.Unmarshal(encoded, &p) != nil || p.Token == "" {
		return p, source.ErrRewound // it is another engine's
	}
	return p, nil
}

// span is a range of consecutive change ids. It has no gap, so no slow transaction can later commit an id inside it.
type span struct{ first, last int64 }

type spans []span

// add appends an id, which must be higher than all before it.
func (s spans) add(id int64) spans {
	if n := len(s); n > 0 && s[n-1].last+1 == id {
		s[n-1].last = id
		return s
	}
	return append(s, span{first: id, last: id})
}

// pack encodes each span as two varints: its distance from the previous span, and its length.
func (s spans) pack() (packed []byte) {
	var previous int64
	for _, r := range s {
		packed = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(r.first-previous)), uint64(r.last-r.first))
		previous = r.last
	}
	return packed
}

func unpack(packed []byte) (s spans, err error) {
	var previous int64
	for len(packed) > 0 {
		gap, n := binary.Uvarint(packed)
		length, m := binary.Uvarint(packed[max(n, 0):])
		if n <= 0 || m <= 0 {
			return nil, source.ErrRewound
		}
		first := previous + int64(gap)
		previous = first + int64(length)
		s = append(s, span{first: first, last: previous})
		packed = packed[n+m:]
	}
	return s, nil
}

// captureFormat rises with any change to the capture objects that an older program must not undo.
const captureFormat = 1

// state is the row of tidings_capture.
type state struct {
	epoch, token string // of the last confirmed position
	taken        int64  // the number of that position's scan
	notified     int64  // the number of the last scan that is marked notified
}

var errNotInstalled = errors.New("capture is not installed in this database; run tidings apply")

// state reads tidings_capture. It refuses a database that another hub, or a later release, captures.
// lock is empty or a locking clause.
func (s *Source) state(ctx context.Context, q mysqldb.Querier, lock string) (state, error) {
	var st state
	var hub string
	var format int
	err := forEachRow(ctx, q, "SELECT format, hub, epoch, token, taken, notified FROM tidings_capture "+lock,
		[]any{&format, &hub, &st.epoch, &st.token, &st.taken, &st.notified}, func() error { return nil })
	switch {
	case format > captureFormat:
		return st, fmt.Errorf("database %s: %w", s.database, source.ErrTooNew)
	case mysqldb.Code(err) == errNoTable:
		return st, errNotInstalled
	case err != nil:
		return st, err
	case st.token == "":
		return st, errNotInstalled
	case hub != s.hub:
		return st, fmt.Errorf("database %s is captured by hub %q, and can have only one; "+
			"add the entities to that hub, or run tidings uninstall with its config", s.database, hub)
	}
	return st, nil
}

// child returns the position of the next scan, which took these changes.
func (st state) child(taken spans) position {
	return position{Epoch: st.epoch, Token: rand.Text(), Parent: st.token, Scan: st.taken + 1, IDs: taken.pack()}
}

// confirmPosition records a position's changes as taken, unless that is done already. It is called when the hub passes the position
// back in, which proves that the store has saved it.
func (s *Source) confirmPosition(ctx context.Context, p position) error {
	if st, err := s.state(ctx, s.db, ""); err != nil || st.token == p.Token {
		return err
	}
	taken, err := unpack(p.IDs)
	if err != nil {
		return err
	}
	return s.write(ctx, func(tx *sql.Tx) error {
		st, err := s.state(ctx, tx, "FOR UPDATE")
		if err != nil || st.token == p.Token {
			return err
		}
		if st.token != p.Parent {
			return source.ErrRewound
		}
		for chunk := range slices.Chunk(taken, 100) {
			if err := recordTaken(ctx, tx, chunk, p.Scan); err != nil {
				return err
			}
		}
		_, err = tx.ExecContext(ctx, "UPDATE tidings_capture SET epoch = ?, token = ?, taken = ?", p.Epoch, p.Token, p.Scan)
		return err
	})
}

// recordTaken sets the scan's number on its changes. It uses the primary key, on which READ COMMITTED skips an uncommitted
// neighbouring row without waiting. Ids are never reused, so a missing one means that the source has lost a commit.
func recordTaken(ctx context.Context, tx *sql.Tx, taken spans, scan int64) error {
	ranges := make([]string, len(taken))
	expected := 0
	for i, r := range taken {
		ranges[i] = fmt.Sprintf("id BETWEEN %d AND %d", r.first, r.last)
		expected += int(r.last-r.first) + 1
	}
	update := "UPDATE tidings_change FORCE INDEX (PRIMARY) SET taken = ? WHERE " + strings.Join(ranges, " OR ")
	n, err := affected(tx.ExecContext(ctx, update, scan))
	if err != nil {
		return err
	}
	if n != expected {
		return source.ErrRewound
	}
	return nil
}

// MarkNotified implements source.Source. It advances the scan number up to which Archive may move changes.
func (s *Source) MarkNotified(ctx context.Context, batch int64, upTo source.Position) error {
	p, err := decodePosition(upTo)
	if err != nil {
		return nil //nolint:nilerr // it is from before a rewind
	}
	// ErrRewound may only mean that later scans have passed the position. The UPDATE ignores one of another epoch.
	if err := s.confirmPosition(ctx, p); err != nil && !errors.Is(err, source.ErrRewound) {
		return err
	}
	_, err = s.db.ExecContext(ctx, `UPDATE tidings_capture SET notified = ?, notified_batch = ?
		WHERE epoch = ? AND notified < ? AND taken >= ?`, p.Scan, batch, p.Epoch, p.Scan, p.Scan)
	return err
}
