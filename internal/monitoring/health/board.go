// Package health tracks the state of a running process: which roles it runs, and which of their steps are failing.
package health

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/internal/sleep"
	"github.com/tidings/tidings/internal/store"
)

// Hub is the role of a hub. A subscriber's role is its name.
const Hub = "hub"

// stallExpiry is how long a stall is shown after the step last failed. It must expire, because another process
// may have finished the step that failed here.
const stallExpiry = time.Minute

// localAddress matches a connection's local address, whose port would make each attempt's failure look like a new one.
var localAddress = regexp.MustCompile(`\b(tcp[46]?|udp[46]?) \S+:\d+->`)

// Board collects the roles and stalls of one site in this process, and posts them to the store for the status.
// It is safe for concurrent use.
type Board struct {
	Site string // for the log and the metrics; set it before the board is shared

	process string
	only    string
	changed chan struct{}

	mu         sync.Mutex
	roles      map[string]bool
	stalls     map[[2]string]Stall
	skipped    map[string]int
	figures    map[string]figures
	inspection Inspection
}

// NewBoard returns an empty board.
func NewBoard() *Board {
	host, _ := os.Hostname()
	return &Board{
		process: fmt.Sprintf("%s:%d", host, os.Getpid()), changed: make(chan struct{}, 1),
		roles: map[string]bool{}, stalls: map[[2]string]Stall{}, skipped: map[string]int{}, figures: map[string]figures{},
	}
}

// RunsOnly records that the process was started for one role, or with "" for all. Call it before the board is shared.
func (b *Board) RunsOnly(role string) { b.only = role }

// Runs records whether the process runs a role. A role that has stopped loses its stalls.
func (b *Board) Runs(role string, runs bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if runs {
		b.roles[role] = true
	} else {
		delete(b.roles, role)
		maps.DeleteFunc(b.stalls, func(_ [2]string, s Stall) bool { return s.Role == role })
	}
	b.notify()
}

// Note records the outcome of a step, and logs it when it differs from the last.
func (b *Board) Note(ctx context.Context, role, step string, err error) {
	if err != nil && ctx.Err() != nil {
		return // stopped, not stalled
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	key := [2]string{role, step}
	now := time.Now()
	stall, stalled := b.stalls[key]
	switch {
	case err != nil:
		reason := localAddress.ReplaceAllString(err.Error(), "$1 ")
		if stall.Reason != reason {
			b.logger().Warn("stalled; retrying", "role", role, "step", step, "reason", reason)
			b.markUnsaved(role) // with the time of the target's last answer
			b.notify()
		}
		b.stalls[key] = Stall{
			Role: role, Step: step, Service: serviceOf(step, err), Reason: reason, Since: cmp.Or(stall.Since, now), lastFailed: now,
		}
	case stalled:
		b.logger().Info("flowing again", "role", role, "step", step)
		delete(b.stalls, key)
		b.notify()
	}
}

func (b *Board) logger() *slog.Logger {
	if b.Site == "" {
		return slog.Default()
	}
	return slog.With("site", b.Site)
}

// Skip counts a malformed or foreign message.
func (b *Board) Skip(subscriber string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.skipped[subscriber]++
	b.notify()
}

// NoteInspection records the latest full check of the source.
func (b *Board) NoteInspection(i Inspection) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inspection = i
}

func (b *Board) notify() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// Report returns the process's state.
func (b *Board) Report() Report {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.stalls, func(_ [2]string, s Stall) bool { return time.Since(s.lastFailed) > stallExpiry })
	return Report{
		Process: b.process, PID: os.Getpid(), PIDSpace: pidSpace(), Only: b.only, Inspection: b.inspection,
		Roles: slices.Sorted(maps.Keys(b.roles)), Skipped: maps.Clone(b.skipped),
		Stalls: slices.SortedFunc(maps.Values(b.stalls), func(a, b Stall) int { return a.Since.Compare(b.Since) }),
	}
}

// Post saves the report, and the figures that have changed, in the store.
func (b *Board) Post(ctx context.Context, site store.Site) error {
	report, err := json.Marshal(b.Report(), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	if err := site.Processes().Report(ctx, b.process, report); err != nil {
		return err
	}
	return b.saveFigures(ctx, site)
}

// KeepPosted posts the report whenever it changes, and periodically as a heartbeat. It deletes the report when ctx ends.
func (b *Board) KeepPosted(ctx context.Context, site store.Site) {
	for ctx.Err() == nil {
		select {
		case <-b.changed:
			_ = sleep.For(ctx, 100*time.Millisecond) // lets a burst of changes share one post
		case <-time.After(sleep.UntilTick(store.PresenceInterval)): // all at once, as each write makes the server's sources look busy
		case <-ctx.Done():
		}
		_ = b.Post(ctx, site) // the roles report a store that is out of reach
	}
	last, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer stop()
	_ = site.Processes().Report(last, b.process, nil) // if this fails, the report expires by itself
	_ = b.saveFigures(last, site)                     // if this fails, earlier figures remain
}
