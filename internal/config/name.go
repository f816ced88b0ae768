package config

// IsName reports whether text may name a hub, an entity, a grant or a subscriber.
func IsName(text string) bool { return !badName(text) }
