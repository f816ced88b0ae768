package console

import (
	"net/http"
	"sync"

	"github.com/tidings/tidings/internal/store"
)

// taskLine is one task in the list of tasks.
type taskLine struct {
	taskLink
	Description string
	Source      string // its engine

	Known       bool // its state has been read lately; otherwise Condition is unknown
	Condition   condition
	Reason      string
	Subscribers summary
}

// Tone is grey while the state is still being read.
func (l taskLine) Tone() string {
	if !l.Known && l.Reason == "" {
		return "idle"
	}
	return l.Condition.Tone()
}

type tasksPage struct {
	Tasks  []taskLine
	Drafts []unfinishedTask
}

// taskList shows what each task's monitor last read, so it waits for no source or target.
func (req *request) taskList() error {
	lines := make([]taskLine, len(req.visible))
	var readers sync.WaitGroup
	for i, s := range req.visible {
		readers.Go(func() { lines[i] = req.taskLine(s) })
	}
	readers.Wait()
	drafts, err := req.unfinishedTasks()
	if err != nil {
		return err
	}
	return render(req, http.StatusOK, "tasks", tasksPage{Tasks: lines, Drafts: drafts})
}

func (req *request) taskLine(s store.Site) taskLine {
	line := taskLine{taskLink: taskLink{Name: s.Name, Root: taskRoot(s.Name)}, Condition: unknown}
	inside := *req
	if err := inside.enter(s.Name); err != nil {
		line.Reason = err.Error()
		return line
	}
	hub := inside.current.Revision.Hub
	line.Source = req.lang.say("another hub")
	if hub != nil {
		line.Description = hub.Description
	}
	if hub != nil && hub.Follow == nil {
		line.Source = hub.Source.Scheme()
	}
	snap := inside.monitor.glance(req.ctx)
	if snap.Stale() {
		line.Reason = snap.Failure
		return line
	}
	alerts := inside.alerts(snap)
	line.Known = true
	line.Subscribers = summarize(snap.within(req.user.Scope))
	line.Condition = mostUrgent(snap, line.Subscribers, alerts)
	if len(alerts) > 0 {
		line.Reason = alerts[0].Who + ": " + alerts[0].Reason
	}
	return line
}
