package mysql

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

// markerWait bounds how long a Scan waits for its marker, which semi-synchronous replication may hold like any commit.
const markerWait = time.Second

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
		visible.through, err = s.awaitMarker(ctx, server)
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

// awaitMarker returns a visible offset, or 0 if commits are held up. Scans share a marker that is under way, so that a long
// wait ties up one of the server's connections.
func (s *Source) awaitMarker(ctx context.Context, server logServer) (source.LogOffset, error) {
	marker := s.binlog.markers.DoChan(server.identity, func() (any, error) { return s.visibleEnd(context.WithoutCancel(ctx), server) })
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-time.After(markerWait):
		return 0, nil
	case result := <-marker:
		end, _ := result.Val.(binlogPoint) // it has no other type
		return end.offset(), result.Err
	}
}

// visibleEnd returns the end of the binlog once all before it is visible, which a marker that commits behind it proves.
func (s *Source) visibleEnd(ctx context.Context, server logServer) (binlogPoint, error) {
	end, err := server.end(ctx, s.db)
	if err != nil {
		return binlogPoint{}, err
	}
	return end, s.NudgeLog(ctx)
}

// visibleBeforeScan returns what the snapshot that is taken next is sure to show. Trigger capture measures only when it is
// asked about a chunk that log capture left behind.
func (s *Source) visibleBeforeScan(ctx context.Context) (*visibleLog, error) {
	if s.capture != config.CaptureLog {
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
	if s.visible == nil {
		return s.source.LogEnd(ctx)
	}
	end, err := s.visible.server.end(ctx, s.tx)
	return end.offset(), err
}

// Shows implements source.LogSnapshot.
func (s *snapshot) Shows(ctx context.Context, encoded source.LogFence) (bool, error) {
	if len(encoded) == 0 {
		return true, nil
	}
	var fence binlogFence
	if err := json.Unmarshal(encoded, &fence); err != nil {
		return false, fmt.Errorf("reading a chunk's fence: %w", err)
	}
	shown := s.visible.shows(fence)
	if !shown && s.source.capture != config.CaptureLog {
		return false, s.source.measureVisible(ctx)
	}
	return shown, nil
}
