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

// position is a link in a chain of scans. The source remembers the last link whose changes it has
// marked, so it knows two positions: that one and its child. Any other is from another history.
type position struct {
	Epoch  string `json:"epoch"`
	Token  string `json:"token"`
	Parent string `json:"parent"`
	Scan   int64  `json:"scan"`
	IDs    []byte `json:"ids"` // the packed spans that this scan took
}

func (p position) encode() (source.Position, error) { return json.Marshal(p) }

func decodePosition(encoded source.Position) (position, error) {
	var p position
	if json.Unmarshal(encoded, &p) != nil || p.Token == "" {
		return p, source.ErrRewound // it is another engine's
	}
	return p, nil
}

// span is a run of ids without a hole, so that no slow transaction can commit inside it.
type span struct{ first, last int64 }

type spans []span

// add takes ids in rising order.
func (s spans) add(id int64) spans {
	if n := len(s); n > 0 && s[n-1].last+1 == id {
		s[n-1].last = id
		return s
	}
	return append(s, span{id, id})
}

func (s spans) pack() (packed []byte) {
	var previous int64
	for _, r := range s {
		packed = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(r.first-previous)), uint64(r.last-r.first))
		previous = r.last
	}
	return packed
}

func unpack(packed []byte) (s spans, err error) {
	for previous := int64(0); len(packed) > 0; previous = s[len(s)-1].last {
		gap, n := binary.Uvarint(packed)
		length, m := binary.Uvarint(packed[max(n, 0):])
		if n <= 0 || m <= 0 {
			return nil, source.ErrRewound
		}
		first := previous + int64(gap)
		s, packed = append(s, span{first, first + int64(length)}), packed[n+m:]
	}
	return s, nil
}

// captureFormat rises with any change to the capture objects that an older program must not undo.
const captureFormat = 1

// state is the row of tidings_capture.
type state struct {
	epoch, token    string
	taken, notified int64
}

var errNotInstalled = errors.New("capture is not installed in this database; run tidings apply")

// state refuses a database that another hub, or a later release, captures. lock is empty or a locking clause.
func (s *Source) state(ctx context.Context, q mysqldb.Querier, lock string) (state, error) {
	var st state
	var hub string
	var found int
	err := each(ctx, q, "SELECT format, hub, epoch, token, taken, notified FROM tidings_capture "+lock,
		[]any{&found, &hub, &st.epoch, &st.token, &st.taken, &st.notified}, func() error { return nil })
	switch {
	case found > captureFormat:
		return st, fmt.Errorf("database %s: %w", s.database, source.ErrTooNew)
	case mysqldb.Code(err) == errNoTable, err == nil && st.token == "":
		return st, errNotInstalled
	case err == nil && hub != s.hub:
		return st, fmt.Errorf("database %s is captured by hub %q, and can have only one; add the entities to that hub, or run tidings uninstall with its config", s.database, hub)
	}
	return st, err
}

func (st state) child(taken spans) position {
	return position{Epoch: st.epoch, Token: rand.Text(), Parent: st.token, Scan: st.taken + 1, IDs: taken.pack()}
}

// settle marks the changes of a position that has come back, unless that is done.
func (s *Source) settle(ctx context.Context, p position) error {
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
			if err := mark(ctx, tx, chunk, p.Scan); err != nil {
				return err
			}
		}
		_, err = tx.ExecContext(ctx, "UPDATE tidings_capture SET epoch = ?, token = ?, taken = ?", p.Epoch, p.Token, p.Scan)
		return err
	})
}

// mark goes by the primary key, where READ COMMITTED passes over an uncommitted neighbour without
// waiting. Ids are never drawn twice, so a missing one means that the source has lost a commit.
func mark(ctx context.Context, tx *sql.Tx, taken spans, scan int64) error {
	ranges, expected := make([]string, len(taken)), 0
	for i, r := range taken {
		ranges[i], expected = fmt.Sprintf("id BETWEEN %d AND %d", r.first, r.last), expected+int(r.last-r.first)+1
	}
	n, err := affected(tx.ExecContext(ctx, "UPDATE tidings_change FORCE INDEX (PRIMARY) SET taken = ? WHERE "+strings.Join(ranges, " OR "), scan))
	if err == nil && n != expected {
		return source.ErrRewound
	}
	return err
}

// MarkNotified moves the line up to which Archive may take changes.
func (s *Source) MarkNotified(ctx context.Context, batch int64, upTo source.Position) error {
	p, err := decodePosition(upTo)
	if err == nil {
		err = s.settle(ctx, p)
	}
	if err != nil && !errors.Is(err, source.ErrRewound) { // later scans may have passed it
		return err
	}
	_, err = s.db.ExecContext(ctx, "UPDATE tidings_capture SET notified = ?, notified_batch = ? WHERE epoch = ? AND notified < ? AND taken >= ?",
		p.Scan, batch, p.Epoch, p.Scan, p.Scan)
	return err
}
