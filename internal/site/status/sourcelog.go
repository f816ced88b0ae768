package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidings/tidings/internal/monitoring/health"
	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

const (
	maxHealthyRetained = 1 << 30 // bytes; the alert TidingsSourceLogRetained has the same limit

	maxReaderSilence = time.Minute     // while there is log to read
	nudgeTimeout     = 2 * time.Second // for a silent reader to show that it lives
	nudgePoll        = 50 * time.Millisecond
)

// Reading is the state of a reader of the source's log that is neither Behind nor Stopped.
const Reading State = "reading"

// SourceLogStatus is the state of log capture.
type SourceLogStatus struct {
	Reader        State     `json:"reader"` // Reading, Behind or Stopped
	RetainedBytes int64     `json:"retained_bytes"`
	SavedAt       time.Time `json:"saved_at"` // when the reader last saved its position
}

// Retained returns RetainedBytes with a unit.
func (s SourceLogStatus) Retained() string {
	if s.RetainedBytes < 1<<30 {
		return fmt.Sprintf("%.1f MB", float64(s.RetainedBytes)/(1<<20))
	}
	return fmt.Sprintf("%.1f GB", float64(s.RetainedBytes)/(1<<30))
}

// readSourceLog adds the state of log capture, if the hub uses it.
func (r *reading) readSourceLog(ctx context.Context, h *HubStatus, e *evidence) error {
	log, ok := r.site.Source.(source.LogReader)
	if !ok || !r.site.Revision.ReadsLog() {
		return nil
	}
	reader, err := r.site.Store.Spool().Reader(ctx)
	if err != nil {
		return err
	}
	state := SourceLogStatus{Reader: Stopped, SavedAt: reader.SavedAt.UTC()}
	if reader.Lost {
		h.SourceLog = &state
		e.addReason(Reason{Part: PartSource, Text: "the position in the source's log is lost; a running hub starts anew and resyncs"})
		return nil
	}
	state.RetainedBytes, err = log.RetainedLog(ctx, reader.Position)
	if err != nil {
		return err
	}
	h.SourceLog = &state
	if !e.Running || r.readerFails() { // the evidence has the reason
		return nil
	}
	stuck, err := r.readerIsStuck(ctx, log, reader)
	switch {
	case err != nil:
		return err
	case stuck:
		text := "the reader of the source's log does not advance; restart the hub's processes, and check their connection to the source"
		e.addStall(Reason{Part: PartSource, Text: text, Since: reader.SavedAt})
	case state.RetainedBytes > maxHealthyRetained:
		state.Reader = Behind
		text := "the source retains " + state.Retained() + " of its log for the hub; unless that falls, look for a long transaction there"
		e.addReason(Reason{Part: PartSource, Text: text})
	default:
		state.Reader = Reading
	}
	return nil
}

// readerFails reports whether every process that runs the hub fails to read the source's log.
func (r *reading) readerFails() bool {
	for _, report := range r.reports {
		fails := slices.ContainsFunc(report.Stalls, func(s health.Stall) bool { return s.Role == health.Hub && s.Step == "log" })
		if slices.Contains(report.Roles, health.Hub) && !fails {
			return false
		}
	}
	return true
}

// readerIsStuck finds a reader that hangs without an error. One on a quiet source is silent too, but answers a nudge.
func (r *reading) readerIsStuck(ctx context.Context, log source.LogReader, reader store.LogReader) (bool, error) {
	if time.Since(reader.SavedAt) < maxReaderSilence {
		return false, nil
	}
	end, err := log.LogEnd(ctx)
	if err != nil || end <= reader.Position.Offset {
		return false, err
	}
	if err := log.NudgeLog(ctx); err != nil {
		return false, err
	}
	for range nudgeTimeout / nudgePoll {
		if err := sleep.For(ctx, nudgePoll); err != nil {
			return false, err
		}
		now, err := r.site.Store.Spool().Reader(ctx)
		if err != nil || now.SavedAt.After(reader.SavedAt) {
			return false, err
		}
	}
	return true, nil
}
