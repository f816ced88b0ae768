package config

// Webhook says how a webhook target calls its service.
type Webhook struct {
	Secret Secret `json:"secret,omitempty"`
}

func (v *validator) webhook(path string, s Subscriber) {
	v.require(s.Webhook == nil || s.Target.Scheme() == "webhook+http" || s.Target.Scheme() == "webhook+https",
		path+".webhook", "has no use with this target; remove it, or start the target with webhook+https://")
}
