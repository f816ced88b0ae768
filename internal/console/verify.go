package console

import (
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// faults are the values of writer.Fault, in the order of the page's columns.
var faults = []phrase{phrase("missing"), phrase("different"), phrase("parked"), phrase("extra"), phrase("foreign"), phrase("unusable")}

// attempt is a run of verify that this console started and that is running or has failed. The store has only finished runs.
type attempt struct {
	Subscriber string
	Repair     bool
	Since      time.Time
	Failure    string // empty while it runs
}

// verifyTracker keeps at most one verify and one repair for each subscriber. The subscriber runs them one after the other.
type verifyTracker struct {
	mu       sync.Mutex
	attempts []attempt
}

// begin records a new attempt. It returns false if one that does as much is running already.
func (t *verifyTracker) begin(name string, repair bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	covers := func(a attempt) bool { return a.Subscriber == name && a.Failure == "" && (a.Repair || !repair) }
	if slices.ContainsFunc(t.attempts, covers) {
		return false
	}
	t.attempts = slices.DeleteFunc(t.attempts, func(a attempt) bool { return a.Subscriber == name && a.Failure != "" })
	t.attempts = append(t.attempts, attempt{Subscriber: name, Repair: repair, Since: time.Now()})
	return true
}

func (t *verifyTracker) end(name string, repair bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.attempts, func(a attempt) bool { return a.Subscriber == name && a.Repair == repair })
	if err != nil {
		t.attempts[i].Failure = err.Error()
	} else {
		t.attempts = slices.Delete(t.attempts, i, i+1)
	}
}

func (t *verifyTracker) of(names []string) []attempt {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.attempts), func(a attempt) bool { return !slices.Contains(names, a.Subscriber) })
}

// verifyRun is a finished run.
type verifyRun struct {
	Run, Subscriber string
	At              time.Time
	writer.Findings
	Counts      []int // by fault
	ForeignRows int   // that are still there
}

func runOf(stored store.Verification) (verifyRun, error) {
	r := verifyRun{Run: stored.Run, Subscriber: stored.Subscriber, At: stored.At}
	err := json.Unmarshal(stored.Findings, &r.Findings)
	for _, fault := range faults {
		r.Counts = append(r.Counts, r.Found[writer.Fault(fault)])
	}
	r.ForeignRows = r.Left(writer.Foreign)
	return r, err
}

type verifyPage struct {
	Subscribers []string
	Chosen      string
	Attempts    []attempt
	Faults      []phrase
	Runs        []verifyRun
	Pager       pager
}

func (req *request) verifications() error {
	names := subscribersIn(req.current, req.user.Scope)
	p := verifyPage{Subscribers: names, Attempts: req.verifying.of(names), Faults: faults}
	p.Chosen = req.field("subscriber")
	if len(names) > 0 && !slices.Contains(names, p.Chosen) {
		p.Chosen = names[0]
	}
	stored, err := req.current.Store.Verifications().List(req.ctx, names, req.offset(), pageRows+1)
	if err != nil {
		return err
	}
	stored, p.Pager = paged(req, stored)
	p.Runs = make([]verifyRun, len(stored))
	for i := range stored {
		p.Runs[i], err = runOf(stored[i])
		if err != nil {
			return err
		}
	}
	return render(req, http.StatusOK, "verify", p)
}

type findingsPage struct {
	verifyRun
	Listed      int
	Differences []writer.Difference
	Pager       pager
}

func (req *request) verification() error {
	stored, err := req.current.Store.Verifications().Get(req.ctx, req.r.PathValue("run"))
	if err != nil {
		return err
	}
	if _, err := req.subscriber(stored.Subscriber); err != nil {
		return err
	}
	var p findingsPage
	p.verifyRun, err = runOf(stored)
	if err != nil {
		return err
	}
	p.Listed = len(p.Findings.Differences)
	p.Differences, p.Pager = pageOf(req, p.Findings.Differences)
	return render(req, http.StatusOK, "findings", p)
}

func (req *request) startVerify() error {
	def, err := req.subscriber(req.field("subscriber"))
	if err != nil {
		return err
	}
	options := writer.VerifyOptions{Repair: req.field("repair") == "true"}
	action := "verify"
	if options.Repair {
		action = "verify and repair"
	}
	page := req.link("/verify", "subscriber", def.Name)
	err = status.NeedRunning(req.ctx, req.current, def.Name)
	if errors.Is(err, status.ErrNotRunning) {
		return req.warn(page, req.lang.say("Nothing was started, because %s is not running.", def.Name))
	}
	if err != nil {
		return err
	}
	started := req.verifying.begin(def.Name, options.Repair)
	if !started {
		refusal := req.lang.say("Nothing was started, because %s is being verified already. Ask again when that has ended.", def.Name)
		return req.warn(page, refusal)
	}
	if err := req.audit(action, def.Name); err != nil {
		req.verifying.end(def.Name, options.Repair, err)
		return err
	}
	req.background.Go(func() {
		_, err := req.workflows.Verify(req.backgroundCtx, req.current, def.Name, options)
		req.verifying.end(def.Name, options.Repair, err)
	})
	return req.redirect(page, "")
}
