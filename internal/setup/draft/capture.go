package draft

import (
	"context"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/source"
)

// logObstacles returns what keeps a hub from reading the source's log. A draft uses triggers, so a failure to tell is no error.
func logObstacles(ctx context.Context, engines site.Engines, url config.URL) []string {
	src, err := engines.Source(source.Options{URL: url, Hub: hubName(url), Capture: config.CaptureLog})
	if err != nil {
		return []string{err.Error()}
	}
	defer src.Close()
	obstacles, err := source.Obstacles(ctx, src, nil)
	if err != nil {
		return []string{err.Error()}
	}
	return obstacles
}

// capture offers the source's log in place of triggers, or lists what it lacks.
func (w *writer) capture(obstacles []string) {
	if len(obstacles) == 0 {
		w.note("Triggers capture the changes. The source's log is available too, and slows writes less: uncomment capture: log.")
		w.line("  # capture: log # read the source's log in place of triggers")
		return
	}
	w.note("Triggers capture the changes. The source's log is not available; the comment on capture says what it lacks.")
	w.line("  # capture: log # reads the source's log in place of triggers, once this is mended:")
	for _, text := range obstacles {
		w.line("  #   - %s", printable(text))
	}
}
