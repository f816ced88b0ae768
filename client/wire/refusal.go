package wire

import (
	"errors"
	"net/http"
	"time"
)

// The answers of a feed that a consumer acts on.
var (
	ErrBadRequest   = errors.New("bad request")
	ErrUnauthorized = errors.New("the token is missing or unknown; use the token of one of the hub's grants")
	ErrForbidden    = errors.New("outside the grant")
	ErrNotFound     = errors.New("not found")
	ErrGone         = errors.New("the cursor belongs to another history or is too old; " +
		"ask again with reload=true, and drop what the new load does not mention")
	ErrBehind  = errors.New("the hub has not caught up with its source yet; ask again, or see tidings status at the hub")
	ErrTooMany = errors.New("too many requests for this grant; slow down, or have its rate raised at the hub")
)

var statuses = map[int]error{
	http.StatusBadRequest: ErrBadRequest, http.StatusUnauthorized: ErrUnauthorized, http.StatusForbidden: ErrForbidden,
	http.StatusNotFound: ErrNotFound, http.StatusGone: ErrGone, http.StatusGatewayTimeout: ErrBehind,
	http.StatusTooManyRequests: ErrTooMany,
}

// StatusOf returns the HTTP status that stands for an error, 503 for one that has none of its own.
func StatusOf(err error) int {
	for status, known := range statuses {
		if errors.Is(err, known) {
			return status
		}
	}
	return http.StatusServiceUnavailable
}

// Refusal is a feed's answer with a status other than 200. It wraps the error that the status stands for.
type Refusal struct {
	Status int    `json:"-"`
	Text   string `json:"error"`

	Stalled *StalledError `json:"stalled,omitzero"` // with 503, from a barrier

	RetryAfter time.Duration `json:"-"` // with ErrTooMany
}

func (r *Refusal) Error() string { return r.Text }

func (r *Refusal) Unwrap() error {
	if r.Stalled != nil {
		return r.Stalled
	}
	return statuses[r.Status]
}
