package config

// WithRules returns a validated file with these settings and the base definitions, in which a subscriber has other rules.
// Like Typed, it reads no variable.
func (s Settings) WithRules(base Definitions, subscriber string, rules []Rule) (*File, error) {
	changed := base.subscriber(subscriber)
	changed.Rules = rules
	f := s.With(base)
	f.Subscribers = replaced(base.Subscribers, changed, func(s Subscriber) bool { return s.Name == subscriber })
	return f.checked(nil)
}
