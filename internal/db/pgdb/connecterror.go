package pgdb

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidings/tidings/internal/config"
)

// urlError says why the driver refused a URL. It leaves out the driver's own text, which may quote a password.
func urlError(url config.URL, err error) error {
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("the URL names a file that cannot be read: %w", unreadable)
	}
	const text = "the URL is not one that PostgreSQL clients accept; check its parameters"
	if strings.Contains(string(url), "sslrootcert=") || strings.Contains(string(url), "sslcert=") {
		return errors.New(text + ", and that the files which it names are PEM, without a byte order mark")
	}
	return errors.New(text)
}

// connectError is the driver's error with fewer words.
type connectError struct {
	cause *pgconn.ConnectError
	text  string
}

func (e connectError) Error() string { return e.text }
func (e connectError) Unwrap() error { return e.cause }

// briefly shortens a failure to connect, and returns any other error as it is. The driver tries each address with TLS and
// without, and lists every attempt. If the server has given its reason, a refusal of TLS before that only misleads.
func briefly(err error) error {
	failure, ok := errors.AsType[*pgconn.ConnectError](err)
	if !ok {
		return err
	}
	attempts, ok := failure.Unwrap().(interface{ Unwrap() []error })
	if !ok {
		return err
	}
	answered := Code(err) != ""
	var reasons []string
	for _, attempt := range attempts.Unwrap() {
		if !answered || Code(attempt) != "" {
			reasons = append(reasons, attempt.Error())
		}
	}
	text := fmt.Sprintf("failed to connect to `user=%s database=%s`: %s",
		failure.Config.User, failure.Config.Database, strings.Join(slices.Compact(reasons), "; "))
	return connectError{cause: failure, text: text}
}

// unsentBatch is the results of a batch that got no connection. Each has err in place of the driver's error.
type unsentBatch struct {
	pgx.BatchResults
	err error
}

func (b unsentBatch) Exec() (pgconn.CommandTag, error) { return pgconn.CommandTag{}, b.err }

func (b unsentBatch) Query() (pgx.Rows, error) {
	rows, _ := b.BatchResults.Query()
	return unsentRows{Rows: rows, err: b.err}, b.err
}

func (b unsentBatch) QueryRow() pgx.Row { return unsentRows{err: b.err} }

func (b unsentBatch) Close() error {
	_ = b.BatchResults.Close() // it would repeat the driver's error
	return b.err
}

type unsentRows struct {
	pgx.Rows
	err error
}

func (r unsentRows) Err() error        { return r.err }
func (r unsentRows) Scan(...any) error { return r.err }
