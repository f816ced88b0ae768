package mysql

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/source"
)

// markerWait bounds how long a Scan waits for its marker, which semi-synchronous replication may hold like any commit.
const markerWait = 2 * time.Second

// binlogFence identifies the last transaction of a chunk. Transactions become visible in the order of the binlog.
type binlogFence struct {
	Server string           `json:"server"`
	Offset source.LogOffset `json:"offset"` // inside the transaction or at its end
	GTIDs  string           `json:"gtids,omitzero"`
}

// visibleLog tells which transactions had become visible at one moment. It is measured before a snapshot is taken.
type visibleLog struct {
	server  logServer
	through source.LogOffset // 0 where the server's GTIDs tell
}

func (v *visibleLog) shows(fence binlogFence) bool {
	switch {
	case v == nil:
		return false
	case !v.server.logs:
		return true // it has been restarted since, which ends every commit
	case v.server.identity == fence.Server && (v.server.mariaDB || !v.server.gtids):
		return v.through >= fence.Offset
	case v.server.identity == fence.Server && fence.GTIDs == "":
		return true // MySQL turns gtid_mode on only when the transactions without one have ended
	}
	return v.server.hasExecuted(fence.GTIDs)
}

// measureVisible records what later snapshots show.
func (s *Source) measureVisible(ctx context.Context) error {
	server, err := describeLogServer(ctx, s.db)
	if err != nil {
		return err
	}
	visible := &visibleLog{server: server}
	switch {
	case server.logs && server.mariaDB:
		visible.through, err = s.mariaCommitted(ctx)
	case server.logs && !server.gtids:
		visible.through, err = s.awaitMarker(ctx)
	}
	if err != nil {
		return err
	}
	s.binlog.visible.Store(visible)
	return nil
}

// mariaCommitted returns the offset from which a consistent snapshot would begin now.
func (s *Source) mariaCommitted(ctx context.Context) (source.LogOffset, error) {
	var name, value string
	var point binlogPoint
	err := forEachRow(ctx, s.db, `SHOW STATUS LIKE 'Binlog_snapshot_%'`, []any{&name, &value}, func() error {
		if name == "Binlog_snapshot_file" {
			point.File = value
			return nil
		}
		_, err := fmt.Sscan(value, &point.Pos)
		return err
	})
	return point.offset(), err
}

// awaitMarker returns a visible offset, or 0 if commits are held up.
func (s *Source) awaitMarker(ctx context.Context) (source.LogOffset, error) {
	waiting, cancel := context.WithTimeout(ctx, markerWait)
	defer cancel()
	end, err := s.visibleEnd(waiting)
	if waiting.Err() != nil {
		return 0, ctx.Err()
	}
	return end.offset(), err
}

// visibleEnd returns the end of the binlog once all before it is visible, which a marker that commits behind it proves.
func (s *Source) visibleEnd(ctx context.Context) (binlogPoint, error) {
	end, err := binlogEnd(ctx, s.db)
	if err != nil {
		return binlogPoint{}, err
	}
	return end, s.NudgeLog(ctx)
}

// visibleBeforeScan returns what the snapshot that is taken next is sure to show. Trigger capture goes by an earlier measure,
// since it is asked only about the chunks that log capture left behind.
func (s *Source) visibleBeforeScan(ctx context.Context) (*visibleLog, error) {
	if !s.capturesLog() {
		return s.binlog.visible.Load(), nil
	}
	if err := s.measureVisible(ctx); err != nil {
		return nil, err
	}
	return s.binlog.visible.Load(), nil
}

var _ source.LogSnapshot = (*snapshot)(nil)

// LogEnd implements source.LogSnapshot.
func (s *snapshot) LogEnd(ctx context.Context) (source.LogOffset, error) {
	end, err := binlogEnd(ctx, s.tx)
	return end.offset(), err
}

// Shows implements source.LogSnapshot. A snapshot that went by an earlier measure, and is not sure, measures for the next one.
func (s *snapshot) Shows(ctx context.Context, encoded source.LogFence) (bool, error) {
	if len(encoded) == 0 {
		return true, nil
	}
	var fence binlogFence
	if err := json.Unmarshal(encoded, &fence); err != nil {
		return false, fmt.Errorf("reading a chunk's fence: %w", err)
	}
	shown := s.visible.shows(fence)
	if !shown && !s.measured {
		s.measured = true
		return false, s.source.measureVisible(ctx)
	}
	return shown, nil
}
