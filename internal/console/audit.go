package console

import (
	"cmp"
	"log/slog"
	"math"
	"net"
	"net/http"
	"time"

	"github.com/tidings/tidings/internal/store"
)

// auditedBytes limits what a refused request can put in the audit trail.
const auditedBytes = 200

// repeatPeriod is how long one entry of recordOnce stands for its repetitions.
const repeatPeriod = 15 * time.Minute

// audit records what the user is about to do, in the request's task if it has one.
func (req *request) audit(action, object string) error {
	return req.auditTask(req.taskName(), action, object)
}

func (req *request) auditTask(task, action, object string) error {
	return req.record(store.AuditEntry{Task: task, Action: action, Object: object})
}

// record adds an entry to the audit trail in the user's name.
func (req *request) record(entry store.AuditEntry) error {
	entry.Actor = req.user.Name
	entry.Task = cmp.Or(entry.Task, req.taskName())
	return req.auth.Record(req.ctx, entry)
}

// recordOnce is record for what a page repeats by itself, as it redraws or refreshes.
func (req *request) recordOnce(entry store.AuditEntry) error {
	entry.Actor = req.user.Name
	entry.Address, _, _ = net.SplitHostPort(req.r.RemoteAddr)
	entry.Task = cmp.Or(entry.Task, req.taskName())
	return req.in.Store.AuditTrail().AppendUnlessRecent(req.ctx, entry, repeatPeriod)
}

// auditForbidden records a request that the user had no right to make. It leaves out the query, which may hold a record's key.
func (req *request) auditForbidden() {
	err := req.recordOnce(store.AuditEntry{
		Task:    truncate(req.r.PathValue("task"), auditedBytes),
		Action:  string(phrase("request")),
		Object:  truncate(req.r.Method+" "+req.r.URL.Path, auditedBytes),
		Refused: true,
	})
	if err != nil {
		slog.Warn("the console cannot record a refusal", "path", req.r.URL.Path, "error", err)
	}
}

type auditPage struct {
	Entries []store.AuditEntry
	Pager   pager
}

func (req *request) auditTrail() error {
	acts, err := req.in.Store.AuditTrail().List(req.ctx, req.number("before", math.MaxInt64), pageRows+1)
	if err != nil {
		return err
	}
	var p auditPage
	p.Entries, p.Pager = pagedByNumber(req, acts, func(a store.AuditEntry) int64 { return a.ID })
	return render(req, http.StatusOK, "audit", p)
}
