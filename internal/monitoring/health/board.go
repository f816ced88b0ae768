// Package health keeps what a running process has to say of itself: what it runs, and what stalls it.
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

	"github.com/tidings/tidings/internal/store"
)

// Hub is the role of a hub. A subscriber's role is its name.
const Hub = "hub"

// forgotten is how long a stall is shown after its last sighting. Another process may have finished
// the step that failed here.
const forgotten = time.Minute

// ownEnd is a connection's local address, whose port would make each try's failure look like a new one.
var ownEnd = regexp.MustCompile(`\b(tcp[46]?|udp[46]?) \S+:\d+->`)

// Stall is why one step of a role is failing.
type Stall struct {
	Role   string    `json:"role"`
	Step   string    `json:"step"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`

	seen time.Time
}

// Report is one process's state, as the store keeps it for the status.
type Report struct {
	Process string         `json:"process"`
	Roles   []string       `json:"roles"`
	Stalls  []Stall        `json:"stalls"`
	Skipped map[string]int `json:"skipped"` // malformed and foreign messages, by subscriber
}

// Board is safe for concurrent use.
type Board struct {
	process string
	changed chan struct{}

	mu      sync.Mutex
	roles   map[string]bool
	stalls  map[[2]string]Stall
	skipped map[string]int
}

// NewBoard returns the board of this process.
func NewBoard() *Board {
	host, _ := os.Hostname()
	return &Board{
		process: fmt.Sprintf("%s:%d", host, os.Getpid()), changed: make(chan struct{}, 1),
		roles: map[string]bool{}, stalls: map[[2]string]Stall{}, skipped: map[string]int{},
	}
}

// Runs says whether the process runs a role.
func (b *Board) Runs(role string, runs bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.roles[role] = true; !runs {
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
	key, now := [2]string{role, step}, time.Now()
	stall, stalled := b.stalls[key]
	switch {
	case err != nil:
		reason := ownEnd.ReplaceAllString(err.Error(), "$1 ")
		if stall.Reason != reason {
			slog.Warn("stalled; retrying", "role", role, "step", step, "reason", reason)
			b.notify()
		}
		b.stalls[key] = Stall{role, step, reason, cmp.Or(stall.Since, now), now}
	case stalled:
		slog.Info("flowing again", "role", role, "step", step)
		delete(b.stalls, key)
		b.notify()
	}
}

// Skip counts a malformed or foreign message.
func (b *Board) Skip(subscriber string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.skipped[subscriber]++
	b.notify()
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
	maps.DeleteFunc(b.stalls, func(_ [2]string, s Stall) bool { return time.Since(s.seen) > forgotten })
	return Report{
		Process: b.process, Roles: slices.Sorted(maps.Keys(b.roles)), Skipped: maps.Clone(b.skipped),
		Stalls: slices.SortedFunc(maps.Values(b.stalls), func(a, b Stall) int { return a.Since.Compare(b.Since) }),
	}
}

// Post saves the report in the store.
func (b *Board) Post(ctx context.Context, site store.Site) error {
	report, err := json.Marshal(b.Report(), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return site.Processes().Report(ctx, b.process, report)
}

// KeepPosted posts the report whenever it changes and as a sign of life, and withdraws it at the end.
func (b *Board) KeepPosted(ctx context.Context, site store.Site) {
	for ctx.Err() == nil {
		select {
		case <-b.changed:
			time.Sleep(100 * time.Millisecond) // lets a burst of changes share one post
		case <-time.After(store.PresenceInterval):
		case <-ctx.Done():
		}
		_ = b.Post(ctx, site) // the roles report a store that is out of reach
	}
	last, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer stop()
	_ = site.Processes().Report(last, b.process, nil) // or else it expires
}

// Reports returns the reports of a site's running processes.
func Reports(ctx context.Context, site store.Site) ([]Report, error) {
	bodies, err := site.Processes().Reports(ctx)
	reports := make([]Report, len(bodies))
	for i := 0; i < len(bodies) && err == nil; i++ {
		err = json.Unmarshal(bodies[i], &reports[i])
	}
	return reports, err
}
