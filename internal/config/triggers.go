package config

// Triggers says whether a subscriber's writes fire the triggers of its target's tables.
type Triggers string

// The choices. The default is FireTriggers.
const (
	FireTriggers Triggers = "fire"
	SkipTriggers Triggers = "skip"
)

func (v *validator) triggers(path string, s Subscriber) {
	v.require(s.Triggers == "" || s.Triggers == FireTriggers || s.Triggers == SkipTriggers, path+".triggers", "must be fire or skip")
}
