package health

import "errors"

// Service is a server that all of a process's roles share, so that its outage is shown once and under its own name.
// A step that does nothing but reach a service has the service's name.
type Service string

// The services.
const (
	Temporal Service = "temporal"
	Broker   Service = "broker"
)

// serviceError is a failure that a service caused.
type serviceError struct {
	service Service
	error
}

func (e serviceError) Unwrap() error { return e.error }

// Failed marks an error as the service's, without changing its text. It returns nil for nil.
func (s Service) Failed(err error) error {
	if err == nil {
		return nil
	}
	return serviceError{service: s, error: err}
}

// serviceOf returns the service that made a step fail, or "".
func serviceOf(step string, err error) Service {
	if marked, ok := errors.AsType[serviceError](err); ok {
		return marked.service
	}
	if s := Service(step); s == Temporal || s == Broker {
		return s
	}
	return ""
}
