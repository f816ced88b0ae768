package wire

import "time"

// MaxReasons is how many reasons a hub keeps of one Condition.
const MaxReasons = 5

// Condition is what a consumer tells the hub of itself, apart from its position. It holds until the next one.
// The hub shows it, and acts on nothing in it.
type Condition struct {
	Consumer    string    `json:"consumer"` // as in Report
	Scope       Scope     `json:"scope,omitzero"`
	Paused      bool      `json:"paused,omitzero"`
	Reasons     []Reason  `json:"reasons,omitempty"`    // why it is stalled
	Parked      int       `json:"parked,omitzero"`      // the records that it could not apply
	Differences int       `json:"differences,omitzero"` // what its last comparison with the hub left unmended
	VerifiedAt  time.Time `json:"verified_at,omitzero"` // when it was last proven equal to the source
}

// Reason is a failure that stalls a consumer.
type Reason struct {
	Entity string    `json:"entity,omitzero"` // empty when it affects every entity
	Text   string    `json:"text"`            // for the hub's operator: it must have no row and no secret
	Since  time.Time `json:"since,omitzero"`
}

// Clipped returns the condition with at most MaxReasons reasons, and with its texts clipped.
func (c Condition) Clipped() Condition {
	var reasons []Reason
	for _, r := range c.Reasons[:min(len(c.Reasons), MaxReasons)] {
		reasons = append(reasons, Reason{Entity: Clip(r.Entity), Text: Clip(r.Text), Since: r.Since})
	}
	c.Reasons = reasons
	return c
}
