package workers

import (
	"context"
	"log/slog"
	"slices"
)

// repeatedBySDK are the SDK's messages about an activity's failure, which the activity has logged already.
var repeatedBySDK = []string{"Activity error.", "LocalActivity completed after activity deadline."}

// sdkLog passes on the warnings and errors of Temporal's SDK. All else that it says is logged at the debug level.
type sdkLog struct{ slog.Handler }

func (h sdkLog) Handle(ctx context.Context, record slog.Record) error {
	if record.Level < slog.LevelWarn || slices.Contains(repeatedBySDK, record.Message) {
		record.Level = slog.LevelDebug
	}
	if !h.Enabled(ctx, record.Level) {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

func (h sdkLog) WithAttrs(attrs []slog.Attr) slog.Handler { return sdkLog{h.Handler.WithAttrs(attrs)} }
