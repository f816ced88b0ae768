package status

import (
	"fmt"
	"strconv"
)

// Verdict says in a word or two where a record or an event is.
type Verdict string

// The verdicts at the hub. They also stand for each subscriber until the hub has published.
const (
	VerdictPublished     Verdict = "published"
	VerdictNotFound      Verdict = "not found"
	VerdictUnpublishable Verdict = "cannot be published"
	VerdictWaiting       Verdict = "waiting"
	VerdictMerged        Verdict = "merged"
	VerdictCancelled     Verdict = "cancelled"
	VerdictExpired       Verdict = "expired"
	VerdictOnItsWay      Verdict = "on its way"
	VerdictUnknown       Verdict = "unknown"
)

// The verdicts that only a subscriber or a consumer has.
const (
	VerdictWritten     Verdict = "written" // the target has the state that the source has now
	VerdictTaken       Verdict = "taken"   // said where there are no rows to look at: of an event, or a remote consumer
	VerdictRemoved     Verdict = "removed"
	VerdictFilteredOut Verdict = "filtered out"
	VerdictParked      Verdict = "parked"
	VerdictOutside     Verdict = "outside the scope"
	VerdictNotReceived Verdict = "not received"
	VerdictNeverSeen   Verdict = "never seen"
)

// Judgement is a verdict with its grounds.
type Judgement struct {
	Verdict Verdict  `json:"verdict,omitzero"`
	Note    Note     `json:"note,omitzero"`
	Reasons []Reason `json:"reasons,omitempty"` // what holds the record back, or puts the verdict in doubt
}

// Note is a sentence whose arguments are kept apart, so that the console can translate it. Its only formatting verb is %s.
type Note struct {
	Format string
	Args   []string
}

func note(format string, args ...string) Note { return Note{Format: format, Args: args} }

// String returns the sentence in English.
func (n Note) String() string {
	args := make([]any, len(n.Args))
	for i, arg := range n.Args {
		args[i] = arg
	}
	return fmt.Sprintf(n.Format, args...)
}

// MarshalText writes the sentence in English.
func (n Note) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

func judged(verdict Verdict, why Note, reasons ...Reason) Judgement {
	return Judgement{Verdict: verdict, Note: why, Reasons: reasons}
}

func batchText(batch int64) string { return strconv.FormatInt(batch, 10) }
