package writer

import (
	"time"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/store"
)

const maxListed = 1000

// Fault is a way in which a row or a table is not as the rules would have it.
type Fault string

// The faults.
const (
	Missing   Fault = "missing"
	Different Fault = "different"
	Refused   Fault = "parked"
	Extra     Fault = "extra"    // written by the subscriber, for a record that no longer produces it
	Foreign   Fault = "foreign"  // an extra row that the subscriber never wrote
	Unusable  Fault = "unusable" // a table that is absent or does not fit its rules, so its rows were not compared
)

// Difference is one finding.
type Difference struct {
	Fault   Fault    `json:"fault"`
	Table   string   `json:"table"`
	Key     wire.Key `json:"key"` // of the row; of the record, if that is parked
	Columns []string `json:"columns,omitempty"`
	Reason  string   `json:"reason,omitzero"` // why the table is unusable, with the remedy
	Mended  bool     `json:"mended,omitzero"` // Verify has repaired it, and has read the row back
}

// Tally counts what Verify found.
type Tally struct {
	Rows          int           `json:"rows"`
	Found         map[Fault]int `json:"found"`
	Mended        int           `json:"mended"`
	MendedByFault map[Fault]int `json:"mended_by_fault,omitempty"`
}

// Total counts the findings of all faults.
func (t Tally) Total() (n int) {
	for _, found := range t.Found {
		n += found
	}
	return n
}

// Left counts the findings of a fault that were not repaired.
func (t Tally) Left(fault Fault) int { return t.Found[fault] - t.MendedByFault[fault] }

// Unmended counts the findings that were not repaired, other than foreign rows.
func (t Tally) Unmended() int { return max(t.Total()-t.Mended-t.Left(Foreign), 0) }

// SourceCheck is what the hub's audit says of the records that the target was compared with.
type SourceCheck struct {
	At      time.Time `json:"at,omitzero"`      // they were equal to the source as of then; zero if that is not known
	Mended  int64     `json:"mended,omitzero"`  // records that differed from the source, and have been sent again
	Reason  string    `json:"reason,omitzero"`  // why the source was not read for this run; empty if it was
	Blocked bool      `json:"blocked,omitzero"` // an entity is stalled or paused at the hub, so its records may be out of date
}

// Findings is a tally with the first of its differences, and what the comparison covered.
type Findings struct {
	Tally
	Differences []Difference `json:"differences"`

	Source     SourceCheck `json:"source,omitzero"`
	ComparedAt time.Time   `json:"compared_at,omitzero"` // when the comparison with the target began
	Unsearched []string    `json:"unsearched,omitempty"` // tables that keep old rows on purpose, so extra ones were not looked for

	load string // the loadID that was verified
}

func (f *Findings) add(d Difference) {
	f.Found[d.Fault]++
	if d.Mended {
		f.Mended++
		f.MendedByFault[d.Fault]++
	}
	if len(f.Differences) < maxListed {
		f.Differences = append(f.Differences, d)
	}
}

// EqualAt returns the time as of which the run has proven the target equal to the source, foreign rows aside, or zero.
func (f Findings) EqualAt() time.Time {
	switch {
	case f.Unmended() > 0:
		return time.Time{}
	case f.Source.At.Before(f.ComparedAt):
		return f.Source.At
	}
	return f.ComparedAt
}

// Conclusive reports whether the run has compared every table, or has found differences in those that it could.
// Any other run says nothing of the target's rows, and must not replace an earlier proof.
func (t Tally) Conclusive() bool { return t.Left(Unusable) == 0 || t.differingRows() > 0 }

// differingRows leaves out parked records and unusable tables, which the subscriber reports for as long as they last.
func (t Tally) differingRows() int { return t.Unmended() - t.Left(Refused) - t.Left(Unusable) }

// Proof returns what the store keeps of a conclusive run for good.
func (f Findings) Proof(def config.Subscriber, run string) store.Proof {
	return store.Proof{
		Subscriber:  def.Name,
		Definition:  definitionID(def),
		Load:        f.load,
		Run:         run,
		EqualAt:     f.EqualAt(),
		Differences: f.differingRows(),
		Foreign:     f.Left(Foreign),
	}
}
