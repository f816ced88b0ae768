package wire

// StalledError is a barrier's answer while an entity of its view is stalled at the hub, so that the feed
// cannot get all that was committed. A later barrier succeeds once the cause is gone.
type StalledError struct {
	Entity string `json:"entity"`
	Reason string `json:"reason"` // the cause and the remedy
}

func (e *StalledError) Error() string {
	return "entity " + e.Entity + " is stalled at the hub: " + e.Reason
}
