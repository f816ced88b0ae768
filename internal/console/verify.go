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

// faults are those of package apply.
var faults = []phrase{phrase("missing"), phrase("different"), phrase("parked"), phrase("extra"), phrase("foreign")}

// attempt is a run of verify that this console started, and that has left no findings in the store.
type attempt struct {
	Subscriber string
	Since      time.Time
	Failure    string // empty while it runs
}

// verifying holds at most one attempt for each subscriber.
type verifying struct {
	mu       sync.Mutex
	attempts []attempt
}

// begin reports false if the subscriber is being verified already.
func (vs *verifying) begin(name string) bool {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if slices.ContainsFunc(vs.attempts, func(a attempt) bool { return a.Subscriber == name && a.Failure == "" }) {
		return false
	}
	vs.attempts = append(slices.DeleteFunc(vs.attempts, func(a attempt) bool { return a.Subscriber == name }), attempt{Subscriber: name, Since: time.Now()})
	return true
}

func (vs *verifying) end(name string, err error) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	i := slices.IndexFunc(vs.attempts, func(a attempt) bool { return a.Subscriber == name })
	if err != nil {
		vs.attempts[i].Failure = err.Error()
	} else {
		vs.attempts = slices.Delete(vs.attempts, i, i+1)
	}
}

func (vs *verifying) of(names []string) []attempt {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(vs.attempts), func(a attempt) bool { return !slices.Contains(names, a.Subscriber) })
}

// verifyRun is a finished run.
type verifyRun struct {
	Run, Subscriber string
	At              time.Time
	writer.Tally
	Counts []int // by fault
	Total  int
}

func runOf(kept store.Verification) (verifyRun, error) {
	r := verifyRun{Run: kept.Run, Subscriber: kept.Subscriber, At: kept.At}
	err := json.Unmarshal(kept.Findings, &r.Tally)
	for _, fault := range faults {
		n := r.Found[writer.Fault(fault)]
		r.Counts, r.Total = append(r.Counts, n), r.Total+n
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

func (v *visit) verifications() error {
	names := subscribersIn(v.now, v.user.Scope)
	p := verifyPage{Subscribers: names, Attempts: v.verifying.of(names), Faults: faults}
	kept, err := v.now.Store.Verifications().List(v.ctx, names, v.skipped(), pageRows+1)
	if err != nil {
		return err
	}
	kept, p.Pager = paged(v, kept)
	p.Runs = make([]verifyRun, len(kept))
	for i := range kept {
		if p.Runs[i], err = runOf(kept[i]); err != nil {
			return err
		}
	}
	return render(v, http.StatusOK, "verify", p)
}

type findingsPage struct {
	verifyRun
	Listed      int
	Differences []writer.Difference
	Pager       pager
}

func (v *visit) verification() error {
	kept, err := v.now.Store.Verifications().Get(v.ctx, v.r.PathValue("run"))
	if err != nil {
		return err
	}
	if _, err := v.subscriber(kept.Subscriber); err != nil {
		return err
	}
	var p findingsPage
	var findings writer.Findings
	if p.verifyRun, err = runOf(kept); err == nil {
		err = json.Unmarshal(kept.Findings, &findings)
	}
	if err != nil {
		return err
	}
	p.Listed = len(findings.Differences)
	p.Differences, p.Pager = pageOf(v, findings.Differences)
	return render(v, http.StatusOK, "findings", p)
}

func (v *visit) startVerify() error {
	def, err := v.subscriber(v.field("subscriber"))
	if err != nil {
		return err
	}
	how, action := writer.VerifyOptions{Repair: v.field("repair") == "true"}, "verify"
	if how.Repair {
		action = "verify and repair"
	}
	if err := v.audit(action, def.Name); err != nil {
		return err
	}
	if c, now := v.Console, v.now; c.verifying.begin(def.Name) {
		c.background.Go(func() {
			_, err := c.workflows.Verify(c.life, now, def.Name, how)
			c.verifying.end(def.Name, err)
		})
	}
	return v.done("/verify", "")
}
