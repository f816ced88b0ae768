package wire

// Topics names a hub's MQTT topics.
type Topics struct {
	Prefix string `json:"prefix"`
	Hub    string `json:"hub"`
}

// Messages returns the topic of an entity's messages in a scope.
func (t Topics) Messages(entity string, scope Scope) string { return t.under(entity, scope) }

// Marker returns the topic of a scope's retained marker.
func (t Topics) Marker(scope Scope) string { return t.under("_tidings/"+t.Hub+"/marker", scope) }

func (t Topics) under(root string, scope Scope) string {
	if scope == "" {
		return t.Prefix + root
	}
	return t.Prefix + root + "/" + string(scope)
}
