package postgres

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/source"
)

// position covers the changes of every transaction that has ended in Taken and, while a span too
// large for one batch is being paged through, those that have ended in Paging up to (XID, ID).
type position struct {
	Taken  xidSnapshot `json:"taken"`
	Paging xidSnapshot `json:"paging,omitzero"`
	XID    uint64      `json:"xid,omitzero"`
	ID     int64       `json:"id,omitzero"`

	// These tie the position to one history of one database: see isCurrent. A dump and restore changes the lineage.
	Lineage string `json:"lineage"`
	TokenID int64  `json:"mark"`
	Token   string `json:"token"`

	At time.Time `json:"at,omitzero"` // by the source's clock, just after its last snapshot

	PartitionTrees []partitionTree `json:"trees,omitempty"`
}

func decodePosition(encoded source.Position) (position, error) {
	var p position
	if json.Unmarshal(encoded, &p) != nil || p.Token == "" {
		return p, source.ErrRewound // another engine wrote it
	}
	return p, nil
}

// xidSnapshot is a pg_snapshot: every transaction below End has ended, except those in Open.
type xidSnapshot struct {
	End  uint64   `json:"end"`
	Open []uint64 `json:"open,omitempty"` // ascending
}

// Scan reads the text of a pg_snapshot.
func (x *xidSnapshot) Scan(value any) error {
	text, _ := value.(string)
	var ids []uint64
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ':' || r == ',' }) {
		id, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return err
		}
		ids = append(ids, id)
	}
	if len(ids) < 2 {
		return fmt.Errorf("%q is not a snapshot", text)
	}
	*x = xidSnapshot{End: ids[1], Open: ids[2:]}
	return nil
}

func (x xidSnapshot) equal(y xidSnapshot) bool { return x.End == y.End && slices.Equal(x.Open, y.Open) }

func (x xidSnapshot) ended(xid uint64) bool {
	_, open := slices.BinarySearch(x.Open, xid)
	return xid < x.End && !open
}

// span is a set of changes in index order. It covers the transactions from each firsts[i] up to, but not including,
// ends[i]. Of the very first transaction it covers only the changes after afterID.
type span struct {
	firsts, ends []uint64
	afterID      int64
}

// between returns the transactions that have ended in to but not in from, starting at (xid, id). It
// leaves out open ones, so that their rows are not visited however many they are.
func between(from, to xidSnapshot, xid uint64, id int64) span {
	var s span
	add := func(first, end uint64) {
		first = max(first, xid)
		if first < end {
			s.firsts = append(s.firsts, first)
			s.ends = append(s.ends, end)
		}
	}
	for _, open := range from.Open {
		if to.ended(open) {
			add(open, open+1)
		}
	}
	next := from.End
	for _, open := range to.Open {
		if open >= next {
			add(next, open)
			next = open + 1
		}
	}
	add(next, to.End)
	if len(s.firsts) > 0 && s.firsts[0] == xid {
		s.afterID = id
	}
	return s
}

// next returns the span that follows p, and the snapshot that ends it.
func (p position) next(now xidSnapshot) (span, xidSnapshot) {
	if p.paging() {
		return between(p.Taken, p.Paging, p.XID, p.ID), p.Paging
	}
	return between(p.Taken, now, 0, 0), now
}

func (p position) paging() bool { return p.Paging.End != 0 }

// finish moves p to the end of a span.
func (p *position) finish(end xidSnapshot) {
	p.Taken = end
	p.Paging = xidSnapshot{}
	p.XID = 0
	p.ID = 0
}
