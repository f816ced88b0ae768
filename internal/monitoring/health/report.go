package health

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/store"
)

// Process is the role of the steps that belong to no hub or subscriber.
const Process = "process"

// Stall is why one step of a role is failing.
type Stall struct {
	Role    string    `json:"role"`
	Step    string    `json:"step"`
	Service Service   `json:"service,omitzero"` // set when a service is the cause
	Reason  string    `json:"reason"`
	Since   time.Time `json:"since"`

	lastFailed time.Time
}

// Inspection is the outcome of a full check of the source, which is too heavy to repeat for each reading of the status.
type Inspection struct {
	Revision int              `json:"revision"`
	Catalog  string           `json:"catalog"` // store.Entities.CatalogDigest, as read before the check
	Findings []source.Finding `json:"findings"`
	Seconds  float64          `json:"seconds"` // how long it took
}

// Report is one process's state, as the store keeps it for the status.
type Report struct {
	Process    string         `json:"process"`
	PID        int            `json:"pid"`
	PIDSpace   string         `json:"pid_space"`     // equal for processes that see each other's PIDs; empty if not known
	Only       string         `json:"only,omitzero"` // the one role that it was started for; empty for all
	Roles      []string       `json:"roles"`
	Stalls     []Stall        `json:"stalls"`
	Skipped    map[string]int `json:"skipped"` // malformed and foreign messages, by subscriber
	Inspection Inspection     `json:"inspection,omitzero"`
}

// Accepts reports whether the process runs a role whenever the role is not paused.
func (r Report) Accepts(role string) bool { return r.Only == "" || r.Only == role }

// Reports returns the reports of a site's running processes. That of a killed process is left out at once
// on its own Linux machine, and elsewhere when it expires.
func Reports(ctx context.Context, site store.Site) ([]Report, error) {
	bodies, err := site.Processes().Reports(ctx)
	if err != nil {
		return nil, err
	}
	var reports []Report
	for _, body := range bodies {
		var r Report
		if err := json.Unmarshal(body, &r); err != nil {
			return nil, err
		}
		if !r.knownDead() {
			reports = append(reports, r)
		}
	}
	return reports, nil
}

func (r Report) knownDead() bool {
	if r.PIDSpace == "" || r.PIDSpace != pidSpace() {
		return false
	}
	process, err := os.FindProcess(r.PID)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone) // signal 0 is not delivered
}

// pidSpace names this boot of the kernel and this PID namespace. A host name would not do, as containers may share one.
var pidSpace = sync.OnceValue(func() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	namespace, err := os.Readlink("/proc/self/ns/pid")
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(boot)) + " " + namespace
})
