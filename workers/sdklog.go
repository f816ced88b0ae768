package workers

import (
	"context"
	"log/slog"
	"slices"
	"strings"
)

// repeatedBySDK are the SDK's messages about an activity's failure, which the activity has logged already.
var repeatedBySDK = []string{"Activity error.", "LocalActivity completed after activity deadline."}

// sdkLog passes on the warnings and errors of Temporal's SDK. All else that it says is logged at the debug level.
type sdkLog struct{ slog.Handler }

func (h sdkLog) Handle(ctx context.Context, record slog.Record) error {
	if record.Level < slog.LevelWarn || slices.Contains(repeatedBySDK, record.Message) {
		record.Level = slog.LevelDebug
	}
	if isNondeterminism(record) {
		record = plainNondeterminism(record)
	}
	if !h.Enabled(ctx, record.Level) {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

// nondeterminismCode is Temporal's code for a history that does not fit the workflow's code.
const nondeterminismCode = "[TMPRL1100]"

func isNondeterminism(record slog.Record) bool {
	for attr := range record.Attrs {
		if attr.Key == "Error" && strings.Contains(attr.Value.String(), nondeterminismCode) {
			return true
		}
	}
	return false
}

// plainNondeterminism replaces the SDK's panic and stack trace with a warning, since an upgrade is expected to cause this.
func plainNondeterminism(record slog.Record) slog.Record {
	const message = "ending a workflow whose history does not fit this version, as after an upgrade; no change is lost"
	plain := slog.NewRecord(record.Time, slog.LevelWarn, message, record.PC)
	for attr := range record.Attrs {
		if attr.Key != "StackTrace" {
			plain.AddAttrs(attr)
		}
	}
	return plain
}

func (h sdkLog) WithAttrs(attrs []slog.Attr) slog.Handler { return sdkLog{h.Handler.WithAttrs(attrs)} }
