package wire

import "time"

// AuditQuery asks a hub to compare its records of a view's entities with its source, and to mend those that differ.
type AuditQuery struct {
	View
	Latest bool // start no audit, and answer at once with what the last ones proved
}

// Audit says as of when a hub's records were proven equal to the source. What the audit mended is in the feed by then.
type Audit struct {
	At     time.Time `json:"at,omitzero"`     // the earliest among the view's entities; zero if one has never been audited
	Fresh  bool      `json:"fresh"`           // the audit began after the question
	Reason string    `json:"reason,omitzero"` // why it is not fresh
	Mended int64     `json:"mended"`          // the view's records that audits have mended since the question

	// Running is set only over HTTP, when the audit has outlasted the request. It is the time of the question,
	// which the next request sends as since.
	Running time.Time `json:"running,omitzero"`
}
