package wire

// MaxHops is how many hubs upstream the search for an entity's origins may go.
const MaxHops = 8

// Origin is an entity of which another is a copy, made by a subscriber or a relay.
type Origin struct {
	Hub    string `json:"hub"`   // empty if it is unreachable
	Grant  string `json:"grant"` // a short hash of the token that it is read with
	Entity string `json:"entity"`
	Scope  Scope  `json:"scope"`
}
