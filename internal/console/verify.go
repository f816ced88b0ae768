package console

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// faults are the values of writer.Fault, in the order of the page's columns.
var faults = []phrase{phrase("missing"), phrase("different"), phrase("parked"), phrase("extra"), phrase("foreign")}

// attempt is a run of verify that this console started and that is running or has failed. The store has only finished runs.
type attempt struct {
	Subscriber string
	Since      time.Time
	Failure    string // empty while it runs
}

// verifyTracker keeps at most one attempt for each subscriber.
type verifyTracker struct {
	mu       sync.Mutex
	attempts []attempt
}

// begin records a new attempt. It returns false if the subscriber is being verified already.
func (t *verifyTracker) begin(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.ContainsFunc(t.attempts, func(a attempt) bool { return a.Subscriber == name && a.Failure == "" }) {
		return false
	}
	t.attempts = slices.DeleteFunc(t.attempts, func(a attempt) bool { return a.Subscriber == name })
	t.attempts = append(t.attempts, attempt{Subscriber: name, Since: time.Now()})
	return true
}

func (t *verifyTracker) end(name string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.attempts, func(a attempt) bool { return a.Subscriber == name })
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
	writer.Tally
	Counts []int // by fault
	Total  int
}

func runOf(stored store.Verification) (verifyRun, error) {
	r := verifyRun{Run: stored.Run, Subscriber: stored.Subscriber, At: stored.At}
	err := json.Unmarshal(stored.Findings, &r.Tally)
	for _, fault := range faults {
		n := r.Found[writer.Fault(fault)]
		r.Counts = append(r.Counts, n)
		r.Total += n
	}
	return r, err
}

type verifyPage struct {
	Subscribers []string
	Attempts    []attempt
	Faults      []phrase
	Runs        []verifyRun
	Pager       pager
}

func (req *request) verifications() error {
	names := subscribersIn(req.current, req.user.Scope)
	p := verifyPage{Subscribers: names, Attempts: req.verifying.of(names), Faults: faults}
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
	var findings writer.Findings
	if err := json.Unmarshal(stored.Findings, &findings); err != nil {
		return err
	}
	p.Listed = len(findings.Differences)
	p.Differences, p.Pager = pageOf(req, findings.Differences)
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
	if err := req.audit(action, def.Name); err != nil {
		return err
	}
	c := req.Console
	started := c.verifying.begin(def.Name)
	if started {
		c.background.Go(func() {
			_, err := c.workflows.Verify(c.backgroundCtx, req.current, def.Name, options)
			c.verifying.end(def.Name, err)
		})
	}
	return req.redirect("/verify", "")
}
