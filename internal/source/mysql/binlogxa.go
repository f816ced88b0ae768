package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
)

const (
	// preparedBytes bounds the changes that are held for all prepared transactions. One that would pass it has its tables reread.
	preparedBytes  = 64 << 20
	changeOverhead = 200

	xaCommitWait = time.Second
)

// preparedLog is what a position keeps of an XA transaction that is logged but not committed. If the reader restarts before the
// commit, the entities of these tables are read again.
type preparedLog struct {
	Tables   []logTable `json:"tables,omitempty"`  // captured or not, since an entity may be added meanwhile
	Anything bool       `json:"anything,omitzero"` // it logged statements
}

// preparedXA is the first half of an XA transaction. Its rows are logged at XA PREPARE, and become visible at XA COMMIT.
type preparedXA struct {
	preparedLog
	changes []source.Change
	bytes   int
	partial bool // changes are not all of them
}

func (xa *preparedXA) touch(table logTable) {
	if !slices.Contains(xa.Tables, table) {
		xa.Tables = append(xa.Tables, table)
	}
}

// preparedSet holds the prepared transactions by xid, as the binlog spells it.
type preparedSet struct {
	byXID map[string]*preparedXA
	bytes int
}

func restorePrepared(logs map[string]preparedLog) preparedSet {
	set := preparedSet{byXID: map[string]*preparedXA{}}
	for xid, log := range logs {
		set.byXID[xid] = &preparedXA{preparedLog: log, partial: true}
	}
	return set
}

func (s *preparedSet) logs() map[string]preparedLog {
	logs := make(map[string]preparedLog, len(s.byXID))
	for xid, xa := range s.byXID {
		logs[xid] = xa.preparedLog
	}
	return logs
}

// hold adds changes to a transaction that is not yet in the set.
func (s *preparedSet) hold(xa *preparedXA, changes []source.Change) {
	if xa.partial {
		return
	}
	xa.changes = append(xa.changes, changes...)
	for _, c := range changes {
		xa.bytes += changeSize(c) + changeOverhead
	}
	if s.bytes+xa.bytes > preparedBytes {
		xa.changes, xa.bytes, xa.partial = nil, 0, true
	}
}

// update adds a transaction, or removes it if xa is nil.
func (s *preparedSet) update(xid string, xa *preparedXA) {
	if old := s.byXID[xid]; old != nil {
		s.bytes -= old.bytes
		delete(s.byXID, xid)
	}
	if xa != nil {
		s.bytes += xa.bytes
		s.byXID[xid] = xa
	}
}

// queryXA handles "XA verb xid".
func (r *binlogReader) queryXA(ctx context.Context, text string) error {
	verb, xid, _ := strings.Cut(strings.TrimPrefix(text, "XA "), " ")
	r.tx.xid = xid
	switch verb {
	case "START":
		r.tx.open = true
		r.tx.xa = &preparedXA{}
	case "COMMIT":
		if err := r.commitXA(ctx, r.prepared.byXID[xid]); err != nil {
			return err
		}
		r.end()
	case "ROLLBACK":
		r.end()
	}
	return nil
}

// prepareXA ends the first half. MySQL logs XA COMMIT ... ONE PHASE as the same event, with a flag.
func (r *binlogReader) prepareXA(ctx context.Context, body []byte) error {
	onePhase := len(body) > 0 && body[0] != 0
	if onePhase && r.tx.xa != nil {
		if err := r.commitXA(ctx, r.tx.xa); err != nil {
			return err
		}
		r.tx.xa = nil
	}
	r.end()
	return nil
}

// commitXA emits a transaction's changes. xa is nil if it was prepared before the origin.
func (r *binlogReader) commitXA(ctx context.Context, xa *preparedXA) error {
	var changes []source.Change
	switch {
	case xa == nil || xa.partial && xa.Anything:
		changes = r.decoder.rereadAll()
	case xa.partial:
		for _, table := range xa.Tables {
			changes = append(changes, r.decoder.reread(table.Database, table.Name)...)
		}
	default:
		changes = xa.changes
	}
	if len(changes) > 0 && r.server.mariaDB {
		r.committing = append(r.committing, r.tx.xid)
	}
	return r.emit(ctx, changes)
}

// awaitXACommits returns an offset that no snapshot reaches before it shows the chunk's XA transactions, or 0 if there are none.
// MariaDB moves its snapshot position past an XA COMMIT just before the engine commits, and lists the xid until it has.
func (r *binlogReader) awaitXACommits(ctx context.Context) (source.LogOffset, error) {
	if len(r.committing) == 0 {
		return 0, nil
	}
	// The wait is bounded because an application may have prepared the same xid again.
	for deadline := time.Now().Add(xaCommitWait); time.Now().Before(deadline); {
		listed, err := r.listsCommitting(ctx)
		if err != nil {
			return 0, err
		}
		if !listed {
			break
		}
		if err := sleep.For(ctx, 2*time.Millisecond); err != nil {
			return 0, err
		}
	}
	r.committing = nil
	end, err := r.source.visibleEnd(ctx)
	return end.offset() + 1, err // the marker follows the end
}

func (r *binlogReader) listsCommitting(ctx context.Context) (listed bool, err error) {
	var format int64
	var globalLength, branchLength int
	var data []byte
	err = forEachRow(ctx, r.source.db, "XA RECOVER", []any{&format, &globalLength, &branchLength, &data}, func() error {
		xid := fmt.Sprintf("X'%x',X'%x',%d", data[:globalLength], data[globalLength:], format)
		listed = listed || slices.Contains(r.committing, xid)
		return nil
	})
	return listed, err
}
