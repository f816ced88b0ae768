package config

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Webhook says how a webhook target calls its service.
type Webhook struct {
	Secret    Secret   `json:"secret,omitempty"`
	OldSecret Secret   `json:"old_secret,omitempty"` // signs too, while the service moves to the new one
	Rate      Rate     `json:"rate,omitempty"`
	Timeout   Duration `json:"timeout,omitzero"` // for one request
	Body      Body     `json:"body,omitempty"`

	// For a service that answers every request with 200.
	ErrorField string   `json:"error_field,omitempty"` // the member of the answer that is 0 for success
	RetryCodes []string `json:"retry_codes,omitempty"` // its values that mean "try again later"; any other is a refusal
}

// MaxWebhookTimeout bounds the transaction that a request keeps open in the store.
const MaxWebhookTimeout = Duration(time.Minute)

// Body is the form of a webhook's requests.
type Body string

// The forms. The default is BodyEnvelope.
const (
	BodyEnvelope Body = "envelope" // entity, op and key, with the columns as data
	BodyColumns  Body = "columns"  // the columns alone
)

// Rate is a number of requests in a unit of time: "50/s", "20/m" or "1000/h".
type Rate string

// Interval returns the time between two requests, which is zero for the empty rate.
func (r Rate) Interval() (interval time.Duration, ok bool) {
	count, unit, _ := strings.Cut(string(r), "/")
	n, err := strconv.Atoi(count)
	period := map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour}[unit]
	if err != nil || n < 1 || period == 0 {
		return 0, r == ""
	}
	return period / time.Duration(n), true
}

// SigningKey decodes a secret in the form of Standard Webhooks.
func (s Secret) SigningKey() (key []byte, ok bool) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(string(s), "whsec_"))
	return key, err == nil && len(key) >= 24 && len(key) <= 64
}

func (v *validator) webhook(path string, s Subscriber) {
	if s.Target.Scheme() != "webhook+http" && s.Target.Scheme() != "webhook+https" {
		v.require(s.Webhook == nil, path+".webhook", "has no use with this target; remove it, or start the target with webhook+https://")
		return
	}
	v.require(s.Verify == "" || s.Verify == Off, path+".verify",
		"a webhook cannot be read back, so there is nothing to verify; remove this key")
	w := s.Webhook
	if w == nil {
		return
	}
	path += ".webhook"
	v.signingSecret(path+".secret", w.Secret)
	v.signingSecret(path+".old_secret", w.OldSecret)
	v.require(w.OldSecret == "" || w.Secret != "", path+".old_secret", `has no use without "secret"; add the new secret`)
	_, ok := w.Rate.Interval()
	v.require(ok, path+".rate", "not a rate; write it as 50/s, 20/m or 1000/h")
	v.require(w.Timeout <= MaxWebhookTimeout, path+".timeout", "must be at most %s", MaxWebhookTimeout)
	v.require(slices.Contains([]Body{"", BodyEnvelope, BodyColumns}, w.Body), path+".body", "must be envelope or columns")
	v.require(len(w.RetryCodes) == 0 || w.ErrorField != "", path+".retry_codes",
		`has no use without "error_field"; name the member of the answer that holds the code`)
}

// signingSecret also refuses an empty secret, as an unset variable would otherwise turn signing off.
func (v *validator) signingSecret(path string, s Secret) {
	_, given := v.places[path]
	_, ok := s.SigningKey()
	v.require(ok || s == "" && !given, path,
		`must be whsec_ and the base64 of 24 to 64 random bytes; make one with: echo "whsec_$(openssl rand -base64 32)"`)
}
